"""Tests on a full or read-only tmpfs. `test_small_disk` runs them in a mount namespace."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from app.catalogue.backups import list_backups
from app.cli import main
from app.errors import DISK_FULL_MESSAGE
from app.log import log_unexpected_error
from app.workflows.annotation.label_import import import_labels
from app.workflows.annotation.species import add_species
from app.workflows.project.lifecycle import (
    CATALOGUE_FILENAME,
    create_project,
    locate_catalogue,
    open_project,
)
from tests.support.factories.projects import (
    FAST_CPU_OPTIONS,
    create_labeled_images,
    create_legacy_project,
    get_schema_revision,
    is_valid_database,
    list_temporary_files,
    read_annotation_rows,
)
from tests.support.helpers import assert_single_line_message, read_csv, snapshot_directory

pytestmark = pytest.mark.skipif(
    "MOUNTS_ARE_PRIVATE" not in os.environ, reason="requires a private mount namespace"
)
IMAGE_COUNT = 4


class TmpfsDisk:
    def __init__(self, path):
        self.path = path

    @contextmanager
    def fill_disk(self, free_bytes=0):
        """Leave only `free_bytes` free inside this context."""
        filler_path = self.path / "filler"
        with filler_path.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.path).free - free_bytes)
        yield
        filler_path.unlink()

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,bind,ro", self.path], check=True)


@pytest.fixture
def disk(tmp_path):
    path = tmp_path / "disk"
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", path], check=True)
    yield TmpfsDisk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.fixture(scope="module")
def scanned_project_directory(tmp_path_factory, cpu_runtime):
    from app.workflows.scanning.scan import scan_directories

    directory = tmp_path_factory.mktemp("scanned")
    project = create_project(directory / "project")
    image_directory = directory / "card"
    import_labels(project, create_labeled_images(image_directory, IMAGE_COUNT), image_directory)
    scan_directories(project, [image_directory], cpu_runtime.to_fp32(), architecture="orefsdet")
    return project.directory


@pytest.fixture
def project_directory(scanned_project_directory, disk):
    return shutil.copytree(scanned_project_directory, disk.path / "project")


@pytest.fixture
def retry_with_more_space(disk, monkeypatch):
    """Retry a command with `step_bytes` more free space each time. Yield after each failure."""

    def run_attempts(step_bytes, *arguments):
        monkeypatch.setattr(sys, "argv", ["rarecam", *map(str, arguments)])
        for free_bytes in range(0, 50 * step_bytes, step_bytes):
            with disk.fill_disk(free_bytes), pytest.raises(SystemExit) as exit_info:
                main()
            assert not list_temporary_files(disk.path)
            if exit_info.value.code == 0:
                assert free_bytes, "the command succeeded with free_bytes=0"
                return
            assert "full" in assert_single_line_message(exit_info.value.code)
            assert is_valid_database(arguments[1] / CATALOGUE_FILENAME)
            yield
        pytest.fail(f"the command still failed with free_bytes={free_bytes}")

    return run_attempts


def test_scan_resumes_after_disk_full(run_cli, retry_with_more_space, project_directory, tmp_path):
    before = read_annotation_rows(project_directory)
    image_directory = tmp_path / "card"
    create_labeled_images(image_directory, IMAGE_COUNT + 2)
    reference_directory = shutil.copytree(project_directory, tmp_path / "reference")
    for _ in retry_with_more_space(
        200_000, "scan", project_directory, image_directory, *FAST_CPU_OPTIONS
    ):
        assert read_annotation_rows(project_directory) == before
    run_cli("scan", reference_directory, image_directory, *FAST_CPU_OPTIONS)
    for directory in (project_directory, reference_directory):
        run_cli("export", directory, tmp_path / f"{directory.name}.csv")
    assert read_csv(tmp_path / "project.csv") == read_csv(tmp_path / "reference.csv")


def test_train_leaves_no_partial_model_on_full_disk(retry_with_more_space, project_directory):
    before = (project_directory / CATALOGUE_FILENAME).read_bytes()
    for _ in retry_with_more_space(40_000_000, "train", project_directory, *FAST_CPU_OPTIONS):
        assert (project_directory / CATALOGUE_FILENAME).read_bytes() == before
        assert not [*project_directory.glob("models/*")]
    assert len([*project_directory.glob("models/*")]) == 2  # the model and its survey fit


def test_import_is_atomic_on_full_disk(retry_with_more_space, disk, tmp_path):
    project_directory = create_project(disk.path / "project").directory
    image_directory = tmp_path / "card"
    before = snapshot_directory(project_directory)
    for _ in retry_with_more_space(
        12_288,
        "import",
        project_directory,
        create_labeled_images(image_directory, 2),
        "--images",
        image_directory,
    ):
        assert snapshot_directory(project_directory) == before
    assert [*map(len, read_annotation_rows(project_directory))] == [2, 2, 2, 0]


def test_mark_is_atomic_on_full_disk(
    retry_with_more_space, project_directory, scanned_project_directory
):
    before = snapshot_directory(project_directory)
    for _ in retry_with_more_space(
        24_576,
        "mark",
        project_directory,
        scanned_project_directory.with_name("card") / "3.jpg",
        "--blank",
    ):
        assert snapshot_directory(project_directory) == before
    assert len(read_annotation_rows(project_directory)[-1]) == 1


@pytest.mark.parametrize("name", ["results.csv", "results.json"])
def test_failed_export_preserves_existing_file(
    run_cli, retry_with_more_space, disk, tmp_path, name
):
    project_directory = create_legacy_project(tmp_path / "old", 100)
    output_path = disk.path / name
    output_path.write_bytes(b"earlier")
    for _ in retry_with_more_space(16_384, "export", project_directory, output_path, "--overwrite"):
        assert output_path.read_bytes() == b"earlier"
    run_cli("export", project_directory, tmp_path / name)
    assert output_path.stat().st_size == (tmp_path / name).stat().st_size


def test_migration_rolls_back_on_full_disk(retry_with_more_space, disk):
    project_directory = create_legacy_project(disk.path / "old", 1500)
    catalogue_path = project_directory / CATALOGUE_FILENAME
    labels = read_annotation_rows(project_directory)
    size = catalogue_path.stat().st_size
    for _ in retry_with_more_space(size // 3, "cameras", project_directory):
        assert (get_schema_revision(catalogue_path), read_annotation_rows(project_directory)) == (
            "0002",
            labels,
        )
    assert get_schema_revision(catalogue_path) != "0002"
    assert read_annotation_rows(project_directory) == labels
    # The retries share one pre-upgrade backup.
    assert (
        sum(
            backup.is_before_upgrade for backup in list_backups(locate_catalogue(project_directory))
        )
        == 1
    )


def test_export_to_other_disk_succeeds_when_backup_fails(
    run_cli, disk, project_directory, tmp_path, monkeypatch
):
    warnings = []
    monkeypatch.setattr("app.commands.common.print_warning", warnings.append)
    run_cli("cameras", project_directory)
    backups_before = snapshot_directory(project_directory / "backups")
    add_species(open_project(project_directory), "duiker")
    with disk.fill_disk():
        assert f"Exported {IMAGE_COUNT} photos" in run_cli(
            "export", project_directory, tmp_path / "results.csv"
        )
    assert ["backup was not made. The disk is too full" in warning for warning in warnings] == [
        True
    ]
    assert snapshot_directory(project_directory / "backups") == backups_before


def test_inode_exhaustion_is_reported_as_disk_full(run_cli, disk, project_directory, tmp_path):
    (project_directory / ".in-use").unlink()
    stats = os.statvfs(disk.path)
    mount_options = f"remount,nr_inodes={stats.f_files - stats.f_ffree}"
    subprocess.run(["mount", "--options-mode=ignore", "-o", mount_options, disk.path], check=True)
    with pytest.raises(OSError, match="No space"):
        (project_directory / "new").touch()
    assert run_cli("train", project_directory, *FAST_CPU_OPTIONS, fails=True) == DISK_FULL_MESSAGE
    assert "Exported" in run_cli("export", project_directory, tmp_path / "results.csv")


def test_log_unexpected_error_returns_details_if_log_is_unwritable(disk, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(disk.path))
    with disk.fill_disk():
        message = log_unexpected_error(KeyError("okapi"))
    assert "could not be written" in message
    assert "KeyError('okapi')" in message


def test_window_saves_box_only_after_space_is_freed(driver, disk, project_directory):
    before = read_annotation_rows(project_directory)
    with disk.fill_disk():
        driver.show_project(open_project(project_directory), "Label")
        assert "backup was not made" in driver.get_visible_text()
        driver.draw_box((10, 200, 60, 30))
        assert driver.get_messages() == [DISK_FULL_MESSAGE]
        driver.click_button("OK")
        assert read_annotation_rows(project_directory) == before
    driver.draw_box((10, 200, 60, 30))
    assert len(read_annotation_rows(project_directory)[2]) == len(before[2]) + 1


def test_window_jobs_report_disk_full(driver, disk, project_directory, tmp_path):
    image_directory = tmp_path / "card"
    labels = create_labeled_images(image_directory, IMAGE_COUNT + 1)
    driver.show_project(open_project(project_directory), "Review")
    before = snapshot_directory(disk.path)
    with disk.fill_disk():
        for start_job in (
            lambda: driver.select_menu_item("Export", "Results as CSV", disk.path / "results"),
            lambda: driver.drop_path(labels, image_directory),
            lambda: (driver.drop_path(image_directory), driver.start_scan("Fast")),
            lambda: driver.drop_path(image_directory / f"{IMAGE_COUNT}.jpg"),
        ):
            start_job()
            driver.wait_for_job()
            assert driver.get_messages() == [DISK_FULL_MESSAGE]
            driver.click_button("OK")
    assert snapshot_directory(disk.path) == before


def test_read_only_project_allows_export_and_rejects_writes(
    run_cli, disk, project_directory, tmp_path
):
    image_directory = tmp_path / "card"
    labels = create_labeled_images(image_directory, 2)
    disk.make_read_only()
    assert f"Exported {IMAGE_COUNT} photos" in run_cli(
        "export", project_directory, tmp_path / "results.csv"
    )
    assert "Exported 2 boxes" in run_cli("export-boxes", project_directory, tmp_path / "boxes.json")
    assert "read-only disk" in run_cli(
        "export", project_directory, project_directory / "results.csv", fails=True
    )
    for command, *arguments in (
        ("scan", image_directory),
        ("train",),
        ("import", labels, "--images", image_directory),
        ("mark", image_directory / "0.jpg", "--blank"),
        ("restore",),
    ):
        assert "is read-only. Copy the project" in run_cli(
            command, project_directory, *arguments, fails=True
        )


def test_read_only_project_exports_right_after_migration(run_cli, disk, tmp_path):
    project_directory = open_project(create_legacy_project(disk.path / "old", 10)).directory
    disk.make_read_only()
    assert "Exported 10 photos" in run_cli("export", project_directory, tmp_path / "results.csv")


def test_read_only_project_rejects_migration(run_cli, disk):
    project_directory = create_legacy_project(disk.path / "old", 10)
    disk.make_read_only()
    assert "is read-only. Copy the project" in run_cli("cameras", project_directory, fails=True)


def test_window_opens_and_exports_read_only_project(driver, disk, project_directory, tmp_path):
    disk.make_read_only()
    driver.click_button("Open project", project_directory)
    assert ["you can only look and export" in message for message in driver.get_messages()] == [
        True
    ]
    driver.click_button("OK")
    driver.open_page("Label")
    driver.draw_box((10, 200, 60, 30))
    (message,) = driver.get_messages()
    assert "is read-only. Copy the project" in message
    driver.click_button("OK")
    driver.select_menu_item("Export", "Results as CSV", tmp_path / "results")
    driver.wait_for_job()
    assert len({row["file"] for row in read_csv(tmp_path / "results.csv")}) == IMAGE_COUNT
