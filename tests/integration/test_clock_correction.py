"""Camera clock corrections, through both frontends."""

import shutil
import time
from datetime import datetime

import pytest
from PySide6.QtWidgets import QApplication

from tests.support.factories.camera_files import build_exif
from tests.support.factories.surveys import SurveyBuilder
from tests.support.gui_pages import open_frames
from tests.support.helpers import write_random_image

CAMERA_TIME = datetime(2000, 1, 1, 0, 30)
# This local time does not exist in Central Europe, where daylight saving time starts then.
TRUE_TIME = datetime(2026, 3, 29, 2, 30)


@pytest.fixture(autouse=True)
def central_european_time_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def scan_root(tmp_path):
    directory = tmp_path / "cards"
    for seed, station in enumerate(("ridge", "river")):
        path = directory / station / "DCIM" / "100RECNX" / "a.jpg"
        write_random_image(path, seed, exif=build_exif("2000:01:01 00:30:00"))
    write_random_image(directory / "ridge" / "undated.jpg", 2)
    return directory


def export_timestamps(frontend):
    return sorted((row["station"], row["timestamp"]) for row in frontend.export_image_rows())


def test_clock_correction_shifts_one_camera_until_reset(frontend, scan_root):
    frontend.scan_directory(scan_root)
    original = export_timestamps(frontend)
    assert "+9,584 days 2:00:00" in frontend.correct_clock("ridge", CAMERA_TIME, TRUE_TIME)
    expected = [("ridge", ""), ("ridge", TRUE_TIME.isoformat()), original[2]]
    assert export_timestamps(frontend) == expected
    coco_timestamps = {image.get("datetime") for image in frontend.export_coco_document()["images"]}
    assert coco_timestamps == {None, str(TRUE_TIME), str(CAMERA_TIME)}
    assert [row[4] for row in frontend.list_cameras()] == [str(TRUE_TIME), str(CAMERA_TIME)]
    assert "own times" in frontend.reset_clock("ridge")
    assert export_timestamps(frontend) == original


def test_review_page_reflects_clock_correction_undo_and_redo(gui_frontend, scan_root):
    (scan_root / "ridge" / "undated.jpg").unlink()
    gui_frontend.scan_directory(scan_root / "ridge")
    driver = gui_frontend.driver
    driver.open_page("Review")
    open_frames(driver)
    gui_frontend.correct_clock("ridge", CAMERA_TIME, TRUE_TIME)
    assert str(TRUE_TIME) in driver.get_visible_text()
    driver.press_keys("Ctrl+Z")
    assert str(CAMERA_TIME) in driver.get_visible_text()
    driver.press_keys("Ctrl+Y")
    assert str(TRUE_TIME) in driver.get_visible_text()


def test_subdirectory_scanned_later_inherits_station_and_clock_correction(frontend, scan_root):
    frontend.scan_directory(scan_root)
    frontend.correct_clock("ridge", CAMERA_TIME, TRUE_TIME)
    subdirectory = scan_root / "ridge" / "DCIM" / "101RECNX"
    write_random_image(subdirectory / "a.jpg", 3, exif=build_exif("2000:01:02 00:30:00"))
    frontend.scan_directory(subdirectory)
    assert ("ridge", "2026-03-30T02:30:00") in export_timestamps(frontend)
    image_counts = [(row[0], row[2]) for row in frontend.list_cameras()]
    assert image_counts == [("ridge", "3"), ("river", "1")]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["ridge"], "needs two times"),
        (["ridge", "--showed", CAMERA_TIME, "--reset"], "needs two times"),
        (["lake", "--reset"], "No station or camera"),
        (["ridge", "--showed", CAMERA_TIME, "--true", "9026-01-01 00:00"], "200 years"),
    ],
)
def test_clock_command_rejects_invalid_arguments(
    run_cli, project, survey_builder, arguments, expected
):
    survey_builder.add_image(time=CAMERA_TIME)
    assert expected in run_cli("clock", project.directory, *arguments, fails=True)


def test_deployments_dialog_corrects_only_dated_cameras(gui_frontend, project, tmp_path):
    driver = gui_frontend.driver
    survey_builder = SurveyBuilder(project, tmp_path / "cards")
    survey_builder.add_image(station="dated", time=CAMERA_TIME)
    survey_builder.add_image(station="undated")
    driver.press_keys("Ctrl+D")
    dialog = QApplication.activeModalWidget()
    for row_index, expected_title in ((1, "Deployments"), (0, "Correct a clock")):
        driver.click_row(dialog.table, row_index)
        driver.click_button("Correct the clock")
        assert QApplication.activeModalWidget().windowTitle() == expected_title


def test_clock_correction_survives_archiving_and_reuse_of_source_directory(
    cli_frontend, scan_root, tmp_path
):
    cli_frontend.scan_directory(scan_root)
    cli_frontend.correct_clock("ridge", CAMERA_TIME, TRUE_TIME)
    cli_frontend.scan_directory(shutil.copytree(scan_root / "ridge", tmp_path / "archive"))
    write_random_image(scan_root / "ridge" / "DCIM" / "100RECNX" / "a.jpg", 9)
    cli_frontend.scan_directory(scan_root)
    assert ("ridge", TRUE_TIME.isoformat()) in export_timestamps(cli_frontend)
