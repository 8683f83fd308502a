"""Clock jumps, corrections of file ranges, and times for undated images."""

import shlex
from datetime import datetime

import pytest
from PySide6.QtWidgets import QApplication

from app.catalogue.queries.deployments import membership
from app.gui.sources.times_dialog import TimesDialog
from app.reporting.clocks import format_survey_jump_warning
from app.workflows.scanning.pending import close_listing
from app.workflows.survey import deployment_edits, deployment_table
from app.workflows.survey.deployments import count_mistimed_images, list_deployments
from tests.support.factories.timed_files import add_card, analyze_project, list_times

MARCH = ["2026-03-02T10:00", "2026-03-07T10:00"]
RESET = ["2000-01-01T00:05", "2000-01-02T00:05"]
CORRECTED = ["2026-03-04T09:00", "2026-03-05T09:00"]
TIMES = "--showed", RESET[0], "--true", CORRECTED[0]
NAMES = ["PICT_20260302_100000.JPG", "PICT_20260307_100000.JPG", "other.JPG"]


@pytest.fixture
def run_clock(project, run_cli):
    return lambda *options, **keywords: run_cli(
        "clock", project.directory, "ridge", *options, **keywords
    )


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--first-file", "ridge/IMG_0001.JPG"),
        ("--last-file", "img_0002.jpg"),
        ("--first-file", "ridge\\IMG_0001.JPG", "--last-file", "IMG_0002.JPG"),
    ],
)
def test_correction_of_a_jump_leaves_the_other_images(survey_builder, project, run_clock, options):
    original = [MARCH[0], *RESET, MARCH[1]]
    add_card(survey_builder, original)
    assert "2 photos from ridge/IMG_0001.JPG" in run_clock(*TIMES, *options)
    assert list_times(project) == [MARCH[0], *CORRECTED, MARCH[1]]
    assert len(analyze_project(project).events.start_times) == 4
    project.history.undo()
    assert list_times(project) == original


def test_corrections_of_the_jump_and_of_the_rest_are_independent(
    survey_builder, project, run_clock
):
    add_card(survey_builder, [MARCH[0], *RESET])
    run_clock(*TIMES)
    run_clock("--showed", MARCH[0], "--true", "2026-03-02T11:00")
    assert list_times(project) == ["2026-03-02T11:00", *CORRECTED]
    run_clock("--reset", "--first-file", "IMG_0002.JPG")
    assert list_times(project) == ["2026-03-02T11:00", CORRECTED[0], RESET[1]]
    run_clock("--reset")
    assert list_times(project) == [MARCH[0], *RESET]


def test_results_offer_a_command_for_each_reset(survey_builder, project, run_cli, run_clock):
    add_card(survey_builder, [MARCH[0], *RESET, RESET[0]])
    assert "more than once" in run_clock(*TIMES, fails=True)
    output = run_cli("results", project.directory)
    assert "3 photos in a clock jump" in output
    commands = [line for line in output.splitlines() if line.startswith("  rarecam clock")]
    for command, true_time in zip(commands, (CORRECTED[0], MARCH[1]), strict=True):
        run_cli(*shlex.split(command)[1:-1], true_time)
    assert list_times(project) == [MARCH[0], *CORRECTED, MARCH[1]]
    assert "clock jump" not in run_cli("results", project.directory)


@pytest.mark.parametrize(
    "names",
    [
        ["IMG_9998.JPG", "IMG_9999.JPG", "IMG_0001.JPG"],
        ["100RECNX/IMG_0001.JPG", "100RECNX/IMG_9999.JPG", "101RECNX/IMG_0001.JPG"],
    ],
)
def test_range_follows_wrapped_counters_and_overflow(survey_builder, project, run_clock, names):
    add_card(survey_builder, [MARCH[0], "2026-03-03T09:00", "2026-03-04T09:00"], names=names)
    run_clock("--showed", "2026-03-03T09:00", "--true", CORRECTED[0], "--first-file", names[1])
    assert list_times(project) == [MARCH[0], *CORRECTED]


def test_bad_range_changes_nothing(survey_builder, project, run_clock):
    add_card(survey_builder, MARCH, names=["100RECNX/a.JPG", "101RECNX/a.JPG"])
    for options, expected in (
        (["--first-file", "b.JPG"], "has no file"),
        (["--first-file", "a.JPG"], "2 files called"),
        (["--first-file", "101RECNX/a.JPG", "--last-file", "100RECNX/a.JPG"], "Swap"),
    ):
        assert expected in run_clock(*TIMES, *options, fails=True)
    assert list_times(project) == MARCH


def test_corrections_follow_files_through_merge_and_split(survey_builder, project, run_clock):
    add_card(survey_builder, RESET)
    add_card(survey_builder, MARCH, station="river")
    run_clock(*TIMES)
    deployment_edits.merge_rows(project, deployment_table.list_deployment_rows(project))
    assert list_times(project) == [*CORRECTED, *MARCH]
    (row,) = deployment_table.list_deployment_rows(project)
    deployment_edits.split_row(project, row, datetime(2026, 3, 5))
    assert list_times(project) == [*CORRECTED, *MARCH]


def test_redated_file_is_not_corrected_twice(survey_builder, project, run_clock):
    add_card(survey_builder, RESET)
    run_clock(*TIMES)
    with project.history.record_edit("Redate") as session:
        membership.redate_image(session, 1, datetime.fromisoformat(MARCH[0]))
    assert list_times(project) == [MARCH[0], CORRECTED[1]]


def test_later_files_inherit_a_correction_until_the_clock_is_set(
    survey_builder, project, run_clock
):
    add_card(survey_builder, [MARCH[0], RESET[0]])
    run_clock(*TIMES, "--first-file", "IMG_0001.JPG")
    add_card(survey_builder, [RESET[1], MARCH[1]], names=["IMG_0002.JPG", "IMG_0003.JPG"])
    close_listing(project)
    assert list_times(project) == [MARCH[0], *CORRECTED, MARCH[1]]


def test_undated_images_get_times_from_names_or_typed_in(
    survey_builder, project, run_cli, run_clock
):
    add_card(survey_builder, [None] * 3, names=NAMES)
    command = "set-times", project.directory, "ridge"
    assert "a time to 2 of 3 photos" in run_cli(*command)
    assert "Choose those" in run_cli(*command, "--time", CORRECTED[0], fails=True)
    assert "matches none" in run_cli(*command, "--pattern", "%d.%m.%Y %H%M", fails=True)
    assert list_times(project) == [None] * 3
    run_cli(*command, "--time", CORRECTED[0], "--file", NAMES[2])
    run_cli(*command, "--pattern", "%Y%m%d_%H%M%S")
    assert list_times(project) == [*MARCH, CORRECTED[0]]
    run_clock("--showed", MARCH[0], "--true", "2026-03-02T11:00")
    assert list_times(project) == ["2026-03-02T11:00", "2026-03-07T11:00", CORRECTED[0]]
    run_cli(*command, "--reset")
    assert list_times(project) == [None] * 3
    project.history.undo()
    assert None not in list_times(project)


def test_window_corrects_a_jump_from_the_results_page(survey_builder, project, driver):
    add_card(survey_builder, [MARCH[0], *RESET, MARCH[1]])
    driver.show_project(project, "Results")
    driver.click_button("2 photos in a clock jump")
    dialog = QApplication.activeModalWidget()
    assert dialog.picker.get_selected_rows() == range(1, 3)
    dialog.true_time_edit.set_timestamp(datetime.fromisoformat(CORRECTED[0]))
    driver.click_button("Save")
    driver.wait_until_idle()
    assert list_times(project) == [MARCH[0], *CORRECTED, MARCH[1]]
    assert driver.page.label_table.rows[0][:2] == ("okapi", "4")


def test_window_previews_and_saves_times(survey_builder, project, driver):
    add_card(survey_builder, [None] * 3, names=NAMES)
    (deployment,) = list_deployments(project)
    driver.show_project(project, "Results")
    dialog = TimesDialog(driver.view.workspace, deployment, driver.view)
    dialog.open()
    driver.wait_until_idle()
    assert [dialog.picker.table.rows[row][1] for row in (0, 1)] == [
        "no match",
        "2026-03-02 10:00:00",
    ]
    dialog.pattern_edit.setText("%Y")
    driver.wait_until_idle()
    assert "needs exactly one month" in dialog.status_label.text()
    dialog.typed_button.click()
    dialog.time_edit.set_timestamp(datetime.fromisoformat(CORRECTED[0]))
    driver.wait_until_idle()
    driver.click_button("Save")
    assert list_times(project) == [None, None, CORRECTED[0]]


def test_scan_status_names_a_jump_until_it_is_corrected(survey_builder, project, run_clock):
    add_card(survey_builder, [*MARCH, *RESET])
    warning = format_survey_jump_warning(count_mistimed_images(project))
    assert "ridge jumped, which leaves 2 photos" in warning
    run_clock(*TIMES)
    assert not format_survey_jump_warning(count_mistimed_images(project))
