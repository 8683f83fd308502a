"""Scan roots that are overwritten, disconnected, unreadable, copied or mounted elsewhere."""

import os
import shutil
from pathlib import Path

import pytest
from sqlalchemy import update

from app.catalogue.tables.files import ScanRoot
from app.domain.records import SkipReason
from app.media.images import read_image_bytes
from app.workflows.project.images import load_image
from app.workflows.project.lifecycle import open_project
from app.workflows.scanning.listing import get_root_availability
from app.workflows.scanning.scan import scan_directories
from tests.support.factories.examples import list_results
from tests.support.factories.projects import execute_sql
from tests.support.helpers import build_coco_document, write_json, write_random_image


def write_station_images(directory, first_seed=0):
    for seed, station in enumerate(("ridge", "river"), start=first_seed):
        write_random_image(directory / station / "IMG_0001.JPG", seed)
    return directory


@pytest.fixture
def scan_root(tmp_path):
    """A survey directory whose parent stands for the drive `E:`."""
    return write_station_images(tmp_path / "E" / "survey")


def replace_root_path(rows, directory):
    return [row | {"folder": str(directory)} for row in rows]


def export_root_paths(frontend):
    return {row["folder"] for row in frontend.export_image_rows()}


def assert_all_images_load(frontend):
    project = open_project(frontend.project_directory)
    results = [result for result in list_results(project) if not result.failure]
    assert all(load_image(project, result.image_id).width for result in results)


def test_labels_stay_with_original_image_when_its_path_is_overwritten(
    frontend, scan_root, tmp_path
):
    document = build_coco_document([("ridge/IMG_0001.JPG", "okapi", (10, 20, 30, 40))])
    frontend.scan_directory(scan_root)
    frontend.import_labels(write_json(tmp_path / "boxes.json", document), scan_root)
    (original_row,) = (row for row in frontend.export_csv_rows() if row["label"] == "okapi")
    frontend.scan_directory(write_station_images(scan_root, 2))
    assert len(frontend.export_image_rows()) == 4
    assert [row for row in frontend.export_csv_rows() if row["label"] == "okapi"] == [original_row]


def test_scan_fails_when_drive_disconnects_and_resumes_later(frontend, tmp_path, monkeypatch):
    mount_point, disconnected_path = tmp_path / "mount", tmp_path / "disconnected"
    for index in range(3):
        write_random_image(mount_point / f"{index}.jpg", index)

    def disconnect_before_last_read(path):
        if path.name == "2.jpg":
            mount_point.rename(disconnected_path)
            mount_point.mkdir()
        return read_image_bytes(path)

    with monkeypatch.context() as patch:
        patch.setattr("detector.runtime.devices.Runtime.worker_count", 1)
        patch.setattr(
            "app.workflows.scanning.pipeline.read_image_bytes", disconnect_before_last_read
        )
        assert "reconnect its drive" in frontend.scan_directory(mount_point, fails=True).lower()
    outcomes = [(row["file"], row["failure"]) for row in frontend.export_image_rows()]
    assert outcomes == [("0.jpg", ""), ("1.jpg", "")]
    disconnected_path.replace(mount_point)
    summary = frontend.scan_directory(mount_point)
    assert "Scanned 1 photo, 1 with no date. 2 had been scanned already." in summary


def test_scan_rejects_empty_mount_point(cli_frontend, tmp_path):
    (tmp_path / "mount").mkdir()
    message = cli_frontend.scan_directory(tmp_path / "mount", fails=True)
    assert "check that its drive is connected" in message.lower()


def test_scan_reports_unlistable_directory_after_scanning_the_rest(
    frontend, scan_root, monkeypatch
):
    original_scandir = os.scandir
    unlistable_path = scan_root / "ridge"

    def scandir_with_permission_error(path):
        if path == unlistable_path:
            raise PermissionError(13, "Permission denied")
        return original_scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir_with_permission_error)
        message = frontend.scan_directory(scan_root, fails=True)
    assert f"{unlistable_path} cannot be listed" in message
    assert [row["station"] for row in frontend.export_image_rows()] == ["river"]
    expected = [("skipped", SkipReason.UNLISTED, str(unlistable_path))]
    assert frontend.list_unscanned_files() == expected
    assert "Scanned 1 photo" in frontend.retry_unscanned_files()
    assert frontend.list_unscanned_files() == []


def test_retry_scans_failed_file_once_it_is_replaced(frontend, scan_root):
    (scan_root / "empty.jpg").touch()
    frontend.scan_directory(scan_root)
    assert "1 file could not be read." in frontend.retry_unscanned_files()
    write_random_image(scan_root / "empty.jpg", 9)
    assert "Scanned 1 photo" in frontend.retry_unscanned_files()
    assert frontend.list_unscanned_files() == []
    assert [row["failure"] for row in frontend.export_image_rows()] == ["", "", ""]


def test_retry_fails_if_drive_is_disconnected(frontend, scan_root):
    (scan_root / "empty.jpg").touch()
    frontend.scan_directory(scan_root)
    shutil.rmtree(scan_root)
    assert "reconnect its drive" in frontend.retry_unscanned_files(fails=True).lower()


def test_non_utf8_scan_root_supports_retry_export_and_relink(cli_frontend, tmp_path):
    directory = write_station_images(tmp_path / os.fsdecode(b"caf\xe9"))
    (directory / "empty.jpg").touch()
    cli_frontend.scan_directory(directory)
    write_random_image(directory / "empty.jpg", 9)
    assert "Scanned 1 photo" in cli_frontend.retry_unscanned_files()
    cli_frontend.export_results(directory / "results.csv", "CSV")
    renamed_directory = directory.rename(tmp_path / os.fsdecode(b"th\xe9"))
    assert "is now at" in cli_frontend.relink_directory(renamed_directory)
    assert_all_images_load(cli_frontend)


def test_relink_preserves_results_when_drive_letter_changes(frontend, scan_root, tmp_path):
    (scan_root / "empty.jpg").touch()
    frontend.scan_directory(scan_root)
    original_rows = frontend.export_csv_rows()
    new_drive = scan_root.parent.rename(tmp_path / "F")
    unrelated_directory = write_station_images(tmp_path / "other", 5)
    assert "holds none of" in frontend.relink_directory(unrelated_directory, fails=True)
    assert f"{scan_root} is now at {new_drive / 'survey'}." in frontend.relink_directory(new_drive)
    assert "linked already" in frontend.relink_directory(new_drive)
    assert frontend.export_csv_rows() == replace_root_path(original_rows, new_drive / "survey")
    assert_all_images_load(frontend)


def test_scan_relinks_renamed_scan_root(frontend, scan_root, tmp_path):
    frontend.scan_directory(scan_root)
    original_rows = frontend.export_csv_rows()
    renamed_root = scan_root.rename(tmp_path / "renamed")
    summary = frontend.scan_directory(renamed_root)
    assert "Scanned 0 photos. Recognised 1 folder that had moved." in summary
    assert frontend.export_csv_rows() == replace_root_path(original_rows, renamed_root)


def test_opening_project_relinks_scan_root_that_moved_with_it(
    frontend, project, cpu_runtime, scan_root, tmp_path
):
    scan_directories(project, [scan_root], cpu_runtime, architecture="orefsdet")
    new_parent = tmp_path / "disk"
    shutil.copytree(project.directory, new_parent / "project")
    scan_root.parent.rename(new_parent / "E")
    frontend.open_project(new_parent / "project")
    assert export_root_paths(frontend) == {str(new_parent / "E" / "survey")}


@pytest.mark.parametrize("operation", ["scan_directory", "relink_directory"])
def test_drives_that_swapped_letters_are_both_relinked(frontend, scan_root, tmp_path, operation):
    other_root = write_station_images(tmp_path / "F" / "survey", 2)
    frontend.scan_directory(scan_root)
    frontend.scan_directory(other_root)
    swapped_paths = {str(scan_root): str(other_root), str(other_root): str(scan_root)}
    expected = {row["sha256"]: swapped_paths[row["folder"]] for row in frontend.export_image_rows()}
    temporary_path = scan_root.rename(tmp_path / "temporary")
    other_root.rename(scan_root)
    temporary_path.rename(other_root)
    getattr(frontend, operation)(scan_root)
    assert {row["sha256"]: row["folder"] for row in frontend.export_image_rows()} == expected
    assert_all_images_load(frontend)


def test_images_scanned_under_another_drives_letter_stay_with_their_drive(
    cli_frontend, project, scan_root, tmp_path
):
    other_root = write_station_images(tmp_path / "F" / "survey", 2)
    cli_frontend.scan_directory(scan_root)
    cli_frontend.scan_directory(other_root)
    disconnected_path = scan_root.rename(tmp_path / "disconnected")
    other_root.rename(scan_root)
    write_random_image(scan_root / "ridge" / "IMG_0002.JPG", 7)
    cli_frontend.scan_directory(scan_root)
    scan_root.rename(other_root)
    disconnected_path.rename(scan_root)
    cli_frontend.relink_directory(other_root)
    assert len(list_results(project)) == 5
    assert_all_images_load(cli_frontend)


def test_relink_replaces_windows_root_path(frontend, project, scan_root):
    windows_path = "E:\\Field work\\survey"
    frontend.scan_directory(scan_root)
    with project.catalogue.begin_write() as session:
        session.execute(update(ScanRoot).values(path=windows_path, from_project=None))
    assert f"{windows_path} is now at {scan_root}." in frontend.relink_directory(scan_root.parent)
    assert_all_images_load(frontend)


def test_scan_of_copy_does_not_relink_connected_original(
    cli_frontend, project, scan_root, tmp_path
):
    cli_frontend.scan_directory(scan_root)
    copied_root = shutil.copytree(scan_root, tmp_path / "copy")
    assert "moved" not in cli_frontend.scan_directory(copied_root)
    assert list(map(Path, get_root_availability(project))) == [scan_root, copied_root]
    assert export_root_paths(cli_frontend) == {str(scan_root)}


def test_scan_of_copy_does_not_replace_temporarily_disconnected_original(
    cli_frontend, scan_root, tmp_path
):
    cli_frontend.scan_directory(scan_root)
    copied_root = shutil.copytree(scan_root, tmp_path / "survey")
    disconnected_path = scan_root.parent.rename(tmp_path / "disconnected")
    assert export_root_paths(cli_frontend) == {str(scan_root)}
    cli_frontend.scan_directory(copied_root)
    disconnected_path.rename(scan_root.parent)
    write_random_image(scan_root / "ridge" / "IMG_0002.JPG", 7)
    cli_frontend.scan_directory(scan_root)
    assert [row[:3] for row in cli_frontend.list_cameras()] == [
        ("ridge", str(scan_root / "ridge"), "2"),
        ("river", str(scan_root / "river"), "1"),
    ]


def test_scan_of_archive_does_not_relink_reused_scan_root(cli_frontend, scan_root, tmp_path):
    cli_frontend.scan_directory(scan_root)
    archive_directory = scan_root.rename(tmp_path / "archive")
    write_random_image(scan_root / "ridge" / "IMG_0003.JPG", 7)
    cli_frontend.scan_directory(scan_root)
    output = cli_frontend.scan_directory(archive_directory)
    assert "folder that had moved" not in output
    assert "Followed 1 file that had moved" in output
    assert_all_images_load(cli_frontend)


def test_failed_scan_still_creates_backup(cli_frontend, scan_root, monkeypatch):
    def raise_io_error(*args, **kwargs):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr("app.workflows.scanning.scan.identify_species", raise_io_error)
    cli_frontend.scan_directory(scan_root, fails=True)
    (backup_path,) = (cli_frontend.project_directory / "backups").iterdir()
    assert execute_sql(backup_path, "SELECT count(*) FROM images") == [(2,)]


def test_scan_assigns_directories_to_stations_of_earlier_field_sheet(
    cli_frontend, run_cli, scan_root, tmp_path
):
    field_sheet_path = tmp_path / "field_sheet.csv"
    field_sheet_path.write_text("Station,Latitude,Longitude\nRid ge,1.4,28.5\n")
    run_cli("field-sheet", cli_frontend.project_directory, field_sheet_path)
    cli_frontend.scan_directory(scan_root)
    assert [row["station"] for row in cli_frontend.export_image_rows()] == ["Rid ge", "river"]
