"""The expected values are derived from the data in `small_survey`, without running RareCam."""

import re

import pytest

from tests.support.factories.small_survey import (
    FIELD_SHEET_ROWS,
    OKAPI,
    add_failure,
    import_field_sheet_rows,
    parse_march_time,
    populate_survey,
)
from tests.support.helpers import read_csv

OUTSIDE_NOTE = "1 event outside the trap nights (in no RAI)"


@pytest.fixture
def surveyed_project(survey_builder, run_cli):
    return populate_survey(survey_builder, run_cli)


@pytest.fixture
def export_camtrapr(project, run_cli, tmp_path):
    """A function that runs the camtrapR export and returns a reader for its tables' rows."""

    def run_export(*options):
        run_cli("export", project.directory, tmp_path / "r", "--format", "camtrapr", *options)
        return lambda name, *columns: [
            ",".join(row[column] for column in columns or row)
            for row in read_csv(tmp_path / "r" / f"{name}.csv")
        ]

    return run_export


def parse_tables(output):
    """Return the rows of each table in `output`: the totals under "", then stations by label.

    The totals omit the columns of completeness.
    """
    totals, *station_tables = (block.splitlines() for block in output.split("\n\n")[:-1])
    width = totals[0].index("Unverified")
    bodies = {"": [row[:width].rstrip() for row in totals[1:]]}
    bodies |= {lines[0]: lines[2:] for lines in station_tables}
    return {name: [re.sub(" {2,}", "|", row) for row in rows] for name, rows in bodies.items()}


def test_results_command_prints_events_effort_and_abundance(surveyed_project, run_cli):
    output = run_cli("results", surveyed_project.directory)
    assert parse_tables(output)[""] == [
        "okapi|5|≈40.00|2|2",
        "bongo|3|≈20.00|0|1",
        "animal|1|≈10.00|0|1",
        "person|1|≈10.00|0|1",
    ]
    assert parse_tables(output)["okapi"] == [
        f"ridge|4.0|3|50.00|1|2|{OUTSIDE_NOTE}",
        "river|4.0|1|25.00|1|1",
        "swamp|≈2.0|1|≈50.00|0|1",
    ]
    assert "Unfound (90% interval)" in output
    assert not re.search(r"\(\d+%\)", output)
    assert "≈10.0 trap nights at 3 stations." in output
    assert "2 photos outside the sheet's dates (counted)." in output
    assert "1 photo with no date (in no event)." in output


@pytest.mark.parametrize(
    ("options", "expected_row"),
    [
        # Events start at 23:50, at 00:39:59, exactly 30 minutes later, and in the downtime.
        (["--rule", "last-independent"], f"ridge|4.0|4|75.00|1|2|{OUTSIDE_NOTE}"),
        (["--minutes", "31"], f"ridge|4.0|2|25.00|1|2|{OUTSIDE_NOTE}"),
        (["--minutes", "0"], f"ridge|4.0|6|125.00|2|2|{OUTSIDE_NOTE}"),
        (["--confirmed"], "ridge|4.0|1|25.00|1|1"),
        (["--from", "2026-03-02", "--to", "2026-03-03"], "ridge|2.0|2|100.00|1|1"),
        (["--to", "2026-03-01"], "ridge|0.5|1|200.00|1|2"),
        (
            ["--from", "2026-03-06"],
            "ridge|1.5|NA (1 photo)|NA|Seen only in 1 photo with no usable time",
        ),
    ],
)
def test_results_command_applies_independence_and_filter_options(
    surveyed_project, run_cli, options, expected_row
):
    assert (
        parse_tables(run_cli("results", surveyed_project.directory, *options))["okapi"][0]
        == expected_row
    )


def test_record_table_has_one_row_per_event(surveyed_project, export_camtrapr):
    columns = "Station", "Species", "DateTimeOriginal", "delta.time.secs", "FileName"
    assert export_camtrapr()("recordTable", *columns, "n_images", "Count", "Outside_dates") == [
        "river,animal,2026-03-05 23:00:00,0,14.jpg,1,1,FALSE",
        "ridge,person,2026-03-01 08:00:00,0,1.jpg,1,1,FALSE",
        "ridge,okapi,2026-03-01 23:50:00,0,2.jpg,4,2,FALSE",
        "ridge,okapi,2026-03-02 01:09:59,1800,6.jpg,1,1,FALSE",
        "ridge,okapi,2026-03-04 10:00:00,204601,7.jpg,1,1,TRUE",
        "river,okapi,2026-03-03 15:00:00,0,12.jpg,2,1,FALSE",
        "swamp,okapi,2026-03-02 06:00:00,0,15.jpg,1,1,FALSE",
        "ridge,bongo,2026-03-02 00:10:00,0,4.jpg,1,1,FALSE",
        "ridge,bongo,2026-03-07 18:00:00,496200,9.jpg,1,1,FALSE",
        "ridge,bongo,2026-03-09 06:00:00,129600,10.jpg,1,1,TRUE",
    ]
    read_table = export_camtrapr(
        "--rule", "last-independent", "--label", "okapi", "--station", "ridge"
    )
    assert read_table("recordTable", "Time", "delta.time.secs", "delta.time.mins", "Confirmed") == [
        "23:50:00,0,0,TRUE",
        "00:39:59,2999,50,FALSE",
        "01:09:59,1800,30,FALSE",
        "10:00:00,204601,3410,FALSE",
    ]


def test_detection_history_is_na_without_effort(surveyed_project, export_camtrapr):
    read_table = export_camtrapr()
    assert read_table("effort") == [
        "ridge,0.5,1.0,1.0,NA,NA,1.0,0.5",
        "river,NA,0.5,1.0,1.0,1.0,0.5,NA",
        "swamp,NA,0.75,1.0,0.25001,NA,NA,NA",
    ]
    assert read_table("histories/okapi") == [
        "ridge,1,1,0,NA,NA,0,0",
        "river,NA,0,1,0,0,0,NA",
        "swamp,NA,1,0,0,NA,NA,NA",
    ]
    assert read_table("histories/bongo")[0] == "ridge,0,1,0,NA,NA,0,1"
    # The one confirmed event spans midnight, and is assigned to its start date.
    assert export_camtrapr("--confirmed")("histories/okapi")[0] == "ridge,1,0,0,NA,NA,0,0"


def test_detection_history_counts_downtime_event_if_occasion_has_effort(
    surveyed_project, export_camtrapr
):
    read_table = export_camtrapr("--occasion-days", "3")
    assert read_table("effort", "2026-03-01", "2026-03-04", "2026-03-07")[0] == "2.5,1.0,0.5"
    assert read_table("histories/okapi") == ["ridge,1,1,0", "river,1,0,NA", "swamp,1,0,NA"]


def test_camera_table_preserves_date_only_values_and_exact_coordinates(
    surveyed_project, export_camtrapr
):
    assert export_camtrapr("--station", "ridge")("cameraTable") == [
        "ridge,ridge,12.34567,104.98765,2026-03-01,2026-03-07,2026-03-04,2026-03-05,FALSE,"
    ]


def test_camera_table_uses_datetimes_if_any_period_is_estimated(surveyed_project, export_camtrapr):
    columns = "Camera", "Setup_date", "Retrieval_date", "Problem1_to", "Dates_estimated"
    assert export_camtrapr()("cameraTable", *columns) == [
        "ridge,2026-03-01 12:00:00,2026-03-07 12:00:00,2026-03-05 23:59:59,FALSE",
        "left,2026-03-02 12:00:00,2026-03-04 12:00:00,NA,FALSE",
        "right,2026-03-03 12:00:00,2026-03-06 12:00:00,NA,FALSE",
        "swamp,2026-03-02 06:00:00,2026-03-04 06:00:01,NA,TRUE",
    ]


def test_camera_table_reports_gap_between_periods_as_downtime(
    survey_builder, run_cli, export_camtrapr
):
    for time in ("02 10:00", "05 15:00"):
        survey_builder.add_image(OKAPI, time=parse_march_time(time))
    rows = "ridge,a,1,2,2026-03-01,2026-03-03,,", "ridge,a,1,2,2026-03-05,2026-03-06,,"
    import_field_sheet_rows(run_cli, survey_builder.project, *rows)
    read_table = export_camtrapr()
    assert read_table("cameraTable", "Problem1_from", "Problem1_to") == [
        "2026-03-03 12:00:00,2026-03-05 11:59:59"
    ]
    assert read_table("effort") == ["ridge,0.5,1.0,0.5,NA,0.5,0.5"]


def test_csv_export_assigns_burst_and_event_ids(surveyed_project, run_cli, tmp_path):
    run_cli("export", surveyed_project.directory, tmp_path / "out.csv")
    rows = [row for row in read_csv(tmp_path / "out.csv") if row["label"] == "okapi"]

    def group_images(column):
        groups = {}
        for row in rows:
            groups.setdefault(row[column], set()).add(int(re.findall(r"\d+", row["file"])[0]))
        return groups

    bursts, events = group_images("burst"), group_images("event")
    assert bursts.pop("") == events.pop("") == {11}
    assert [*bursts.values()] == [{2, 3}, {4}, {5}, {6}, {7}, {12}, {13}, {15}]
    assert [*events.values()] == [{2, 3, 4, 5}, {6}, {7}, {12, 13}, {15}]
    assert group_images("outside_dates")["true"] == {7}


def test_record_table_does_not_require_field_sheet(survey_builder, run_cli, export_camtrapr):
    survey_builder.add_image(OKAPI, time=parse_march_time("02 10:00"))
    read_table = export_camtrapr()
    assert read_table("recordTable", "Species", "Date") == ["okapi,2026-03-02"]
    assert read_table("histories/okapi") == ["ridge,1"]
    # One second of effort is too little for an RAI.
    assert parse_tables(run_cli("results", survey_builder.project.directory))["okapi"] == [
        "ridge|≈0.0|1|0|1"
    ]


@pytest.mark.parametrize("rule", ["last-record", "last-independent"])
def test_blank_images_produce_effort_and_no_events(survey_builder, run_cli, export_camtrapr, rule):
    survey_builder.add_image(time=parse_march_time("01 10:00"))
    survey_builder.add_image(time=parse_march_time("02 10:00"))
    output = run_cli("results", survey_builder.project.directory, "--rule", rule)
    assert parse_tables(output)[""] == ["okapi|0|≈0.00", "bongo|0|≈0.00"]
    read_table = export_camtrapr("--rule", rule)
    assert (read_table("recordTable"), read_table("histories/okapi")) == ([], ["ridge,0,0"])


def test_undated_images_produce_no_events(survey_builder, run_cli, tmp_path):
    survey_builder.add_image(OKAPI)
    output = run_cli("results", survey_builder.project.directory)
    assert parse_tables(output)["okapi"] == [
        "ridge|NA|NA (1 photo)|NA|No trap nights: 1 undated photo. "
        "Seen only in 1 photo with no usable time"
    ]
    assert "1 photo with no date" in output
    arguments = "export", survey_builder.project.directory, tmp_path / "r", "--format", "camtrapr"
    assert "need dates" in run_cli(*arguments, fails=True)


def test_station_is_na_if_every_file_failed(survey_builder, run_cli):
    add_failure(survey_builder)
    output = run_cli("results", survey_builder.project.directory)
    assert parse_tables(output)["okapi"] == ["ridge|NA|NA|NA|No trap nights: 1 unreadable file"]


def test_field_sheet_without_scan_produces_no_effort(project, run_cli):
    import_field_sheet_rows(run_cli, project, *FIELD_SHEET_ROWS)
    output = run_cli("results", project.directory)
    assert "0.0 trap nights at 0 of 2 stations.\nNo photo has been scanned yet." in output


def test_date_range_without_effort_has_no_events_and_fails_export(
    surveyed_project, run_cli, tmp_path
):
    date_options = "--from", "2027-01-01"
    assert parse_tables(run_cli("results", surveyed_project.directory, *date_options))[""] == [
        "okapi|NA (1 photo)|NA",
        "bongo|NA|NA",
    ]
    arguments = (
        "export",
        surveyed_project.directory,
        tmp_path / "r",
        "--format",
        "camtrapr",
        *date_options,
    )
    assert "No camera worked" in run_cli(*arguments, fails=True)


def test_camtrapr_readme_arguments_match_camera_table(surveyed_project, export_camtrapr, tmp_path):
    for station, has_problems, date_format in (
        ("ridge", "TRUE", "ymd"),
        ("swamp", "FALSE", "ymd HMS"),
    ):
        export_camtrapr("--station", station)
        readme = (tmp_path / "r" / "README.txt").read_text(encoding="utf-8")
        assert f'hasProblems = {has_problems}, dateFormat = "{date_format}"' in readme


def test_camera_table_includes_station_with_event_and_no_effort(surveyed_project, export_camtrapr):
    read_table = export_camtrapr("--from", "2026-03-08")
    assert read_table("recordTable", "Station") == ["ridge"]
    assert read_table("cameraTable", "Station", "Setup_date", "Retrieval_date") == [
        "ridge,2026-03-08 00:00:00,2026-03-08 00:00:01"
    ]
