"""A zero needs a camera that worked and files that were scanned. Anything else is NA."""

from types import SimpleNamespace

import pytest

from app.domain.records import SkipReason
from app.media.discovery import ListedFile, SkippedFile
from app.reporting.tables import format_station_note
from app.workflows.scanning.pending import close_listing, record_listing
from tests.support.factories.small_survey import (
    CAMTRAP_DP_OPTIONS,
    add_failure,
    import_field_sheet_rows,
    parse_march_time,
)
from tests.support.factories.timed_files import add_card, analyze_project
from tests.support.helpers import read_csv

MARCH = ["2026-03-02T12:00", "2026-03-04T12:00"]
SHEET_ROWS = "ridge,,1,2,2026-03-01,2026-03-06,,", "river,,1,3,2026-03-01,2026-03-06,,"


def record_entries(survey_builder, entries):
    """Record `entries` as the listing of a scan that then reads none of them."""
    store = SimpleNamespace(project=survey_builder.project, displaced_root_ids=[])
    record_listing(store, survey_builder.directory, entries)


def list_efforts(project):
    return [
        (station.name, round(station.trap_nights, 2), format_station_note(station))
        for station in analyze_project(project).stations
    ]


@pytest.mark.parametrize(
    ("add_river_files", "expected_reason"),
    [
        (lambda builder: None, "no scanned photo within the dates of 1 row"),
        (lambda builder: add_failure(builder, "river"), "1 unreadable file"),
        (lambda builder: add_card(builder, [None], "river"), "1 undated photo"),
        (lambda builder: add_card(builder, ["2000-01-01"], "river"), "1 photo in a clock jump"),
        (SkippedFile("River/DCIM/100MEDIA/a.AVI", SkipReason.VIDEO), "1 skipped video"),
        (SkippedFile("river/cam1/a.CR2", SkipReason.FORMAT), "1 skipped raw or HEIC file"),
        (SkippedFile("river", SkipReason.UNLISTED), "1 folder that could not be listed"),
        (ListedFile("river/a.JPG", 1, 1), "1 photo not scanned"),
    ],
)
def test_unscanned_station_is_na_everywhere(
    survey_builder, project, run_cli, tmp_path, add_river_files, expected_reason
):
    add_card(survey_builder, MARCH)
    if callable(add_river_files):
        add_river_files(survey_builder)
    else:
        record_entries(survey_builder, [add_river_files])
    import_field_sheet_rows(run_cli, project, *SHEET_ROWS)
    output = run_cli("results", project.directory)
    assert "5.0 trap nights at 1 of 2 stations" in output
    assert "40.00" in output
    run_cli("export", project.directory, tmp_path / "r", "--format", "camtrapr")
    ridge, river = ([*row.values()][1:] for row in read_csv(tmp_path / "r/histories/okapi.csv"))
    assert (ridge, river) == (list("010100"), ["NA"] * 6)
    run_cli("export", project.directory, tmp_path / "report.html")
    options = "--format", "camtrap-dp", *CAMTRAP_DP_OPTIONS
    run_cli("export", project.directory, tmp_path / "dp", *options)
    assert expected_reason in (tmp_path / "dp/datapackage.json").read_text()
    for name in ("report.html", "r/notes.csv", "r/cameraTable.csv", "r/README.txt"):
        assert expected_reason in (tmp_path / name).read_text(encoding="utf-8")
    assert expected_reason in output


def test_interrupted_scan_leaves_out_the_rest_of_the_card(survey_builder, project, run_cli):
    names = [f"IMG_{index:04}.JPG" for index in range(5)]
    record_entries(survey_builder, [ListedFile(f"ridge/{name}", 1, 1) for name in names])
    add_card(survey_builder, MARCH)
    import_field_sheet_rows(run_cli, project, SHEET_ROWS[0])
    assert list_efforts(project) == [("ridge", 3, "2.0 nights left out: 3 photos not scanned")]
    add_card(survey_builder, ["2026-03-05T12:00"] * 3, names=names[2:])
    close_listing(project)
    assert list_efforts(project) == [("ridge", 5, "")]


def test_one_bad_file_and_raw_twins_cost_no_effort(survey_builder, project, run_cli):
    add_card(survey_builder, MARCH)
    add_failure(survey_builder)
    twins = [SkippedFile(f"ridge/IMG_{index:04}.CR2", SkipReason.FORMAT) for index in range(2)]
    record_entries(survey_builder, twins)
    import_field_sheet_rows(run_cli, project, SHEET_ROWS[0])
    assert list_efforts(project) == [("ridge", 5, "")]


def test_unscanned_row_between_two_scanned_ones_adds_no_effort(survey_builder, project, run_cli):
    add_card(survey_builder, [*MARCH, "2026-03-06T09:00", "2026-03-18T12:00"])
    rows = "ridge,,1,2,2026-03-06,2026-03-16,,", "ridge,,1,2,2026-03-16,2026-03-20,,"
    import_field_sheet_rows(run_cli, project, SHEET_ROWS[0], *rows)
    assert list_efforts(project)[0][1] == 9


def test_images_long_after_retrieval_bring_estimated_effort(survey_builder, project, run_cli):
    add_card(survey_builder, [*MARCH, "2026-04-01T12:00", "2026-04-11T12:00"])
    import_field_sheet_rows(run_cli, project, SHEET_ROWS[0])
    assert list_efforts(project) == [("ridge", 15, "")]


def test_gap_between_seasons_is_not_effort(survey_builder, project, run_cli):
    add_card(survey_builder, [*MARCH, "2026-09-01T12:00", "2026-10-01T12:00"])
    assert list_efforts(project) == [("ridge", 32, "")]
    # A season that the field sheet lacks is estimated, or its events would inflate the rate.
    import_field_sheet_rows(run_cli, project, SHEET_ROWS[0])
    assert list_efforts(project) == [("ridge", 35, "")]


def test_clock_jump_is_in_no_date_range(survey_builder, project, run_cli, tmp_path):
    add_card(survey_builder, [*MARCH, "2000-01-01T00:00:05", "2000-01-02", "2000-01-03"])
    import_field_sheet_rows(run_cli, project, SHEET_ROWS[0])
    note = "2.0 nights left out: 3 photos in a clock jump"
    assert list_efforts(project) == [("ridge", 3, note)]
    run_cli("export", project.directory, tmp_path / "r", "--format", "camtrapr")
    run_cli("export", project.directory, tmp_path / "report.html")
    options = "--format", "camtrap-dp", *CAMTRAP_DP_OPTIONS
    run_cli("export", project.directory, tmp_path / "dp", *options)
    for path in [*tmp_path.glob("r/*.csv"), *tmp_path.glob("dp/*.*"), tmp_path / "report.html"]:
        assert "2000-0" not in path.read_text(encoding="utf-8"), path
    (deployment,) = read_csv(tmp_path / "dp/deployments.csv")
    assert (deployment["timestampIssues"], deployment["deploymentComments"]) == ("true", note)


def test_species_only_in_undated_images_is_not_absent(survey_builder, project, run_cli, tmp_path):
    for time in ("02 12:00", "04 12:00"):
        survey_builder.add_image(time=parse_march_time(time))
    add_card(survey_builder, [None, None])
    assert "okapi  NA (2 photos)" in run_cli("results", project.directory)
    run_cli("export", project.directory, tmp_path / "r", "--format", "camtrapr")
    for label, expected in (("okapi", "NA"), ("bongo", "0")):
        (row,) = read_csv(tmp_path / f"r/histories/{label}.csv")
        assert [*row.values()][1:] == [expected] * 3
