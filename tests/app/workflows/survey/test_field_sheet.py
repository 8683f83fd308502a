from datetime import datetime

import pytest

from app.domain.survey import to_epoch_seconds
from app.errors import UserError
from app.reporting.field_sheet import (
    format_field_sheet_import,
    format_preview_notes,
    format_preview_rows,
)
from app.workflows.survey.deployments import assign_station, list_deployments
from app.workflows.survey.field_sheet import match_new_deployments, preview_field_sheet
from tests.support.factories.field_sheets import (
    MARCH_CELLS,
    add_deployments,
    import_file,
    import_rows,
    read_deployment_stations,
    read_records,
    read_stations,
    write_field_sheet,
)


@pytest.mark.parametrize(
    ("directories", "station_and_camera", "expected"),
    [
        (["ridge_1", "ridge_11"], "Ridge 01,", ["ridge_1", "ridge_11"]),
        (["ridge/cam1", "ridge/cam2"], "ridge,", ["ridge"] * 2),
        (["2026-03/ridge", "visit 2/ridge", "May 2026/ridge"], "ridge,", ["ridge"] * 3),
        (["north/ridge/a", "south/ridge/a"], "North ridge,", ["North ridge", "south/ridge/a"]),
        (["CAM07"], "ridge,cam 7", ["ridge"]),
        # In the remaining cases the match is ambiguous, so no deployment moves.
        (["siteA/cam1", "siteB/cam1"], "cam1,", None),
        (["site1/cam1", "site2/cam1"], "cam1,", None),
        (["1/cam1", "2/cam1"], "cam1,", None),
        (["cam1", "siteB/cam1"], "cam1,", None),
        (["siteA/cam1", "siteB/cam1"], "ridge,cam1", None),
    ],
)
def test_import_moves_only_unambiguous_directories(
    survey_builder, project, directories, station_and_camera, expected
):
    add_deployments(survey_builder, *directories)
    import_rows(project, f"{station_and_camera},{MARCH_CELLS}")
    assert read_deployment_stations(project) == (expected or directories)


def test_import_adopts_directory_spelling_and_supplies_effort(survey_builder, project, run_cli):
    add_deployments(survey_builder, "ridge_1")
    path = write_field_sheet(project, f"Ridge 01,,{MARCH_CELLS}", f"Rigde 2,,{MARCH_CELLS}")
    assert "check its spelling" in run_cli("field-sheet", project.directory, path, "--preview")
    assert not read_records(project)
    assert "2 rows for 2 stations" in run_cli("field-sheet", project.directory, path)
    run_cli("station", project.directory, "rigde 2", "--forget")
    assert read_stations(project) == (["ridge_1"], ["ridge_1"])
    assert "30" in run_cli("results", project.directory)
    assert "No field sheet" in run_cli("station", project.directory, "x", "--forget", fails=True)


def test_match_new_deployments_uses_earlier_import(survey_builder, project):
    import_rows(project, f"Ridge 01,,{MARCH_CELLS}", f"cam1,,{MARCH_CELLS}")
    for directories in (["ridge_1/a", "siteA/cam1"], ["ridge_1/b", "siteB/cam1"]):
        add_deployments(survey_builder, *directories)
        match_new_deployments(project)
    assert read_deployment_stations(project) == ["Ridge 01", "cam1", "Ridge 01", "siteB/cam1"]


def test_match_new_deployments_skips_manual_assignments(survey_builder, project):
    import_rows(project, f"ridge,,{MARCH_CELLS}")
    add_deployments(survey_builder, "ridge/a", "ridge/b")
    assign_station(project, [list_deployments(project)[1].id], "ridge/b")
    match_new_deployments(project)
    assert read_deployment_stations(project) == ["ridge", "ridge/b"]


def test_reimport_after_scan_does_not_duplicate_station(survey_builder, project):
    import_rows(project, f"Ridge 01,,{MARCH_CELLS}")
    add_deployments(survey_builder, "ridge_1")
    import_rows(project, f"ridge 1,,{MARCH_CELLS}")
    deployment_stations, row_stations = read_stations(project)
    assert deployment_stations == row_stations


def test_import_is_idempotent_and_undoable(survey_builder, project):
    add_deployments(survey_builder, "ridge/cam1")
    initial_stations = read_stations(project)
    path = write_field_sheet(project, f"ridge,,{MARCH_CELLS}")
    import_file(project, path)
    first_records = read_records(project)
    assert "already" in format_field_sheet_import(import_file(project, path))
    assert len(project.history.undo_stack) == 1
    path = write_field_sheet(project, "ridge,,3,4,,")
    assert "Replaces" in format_preview_notes(preview_field_sheet(project, path))[-1]
    import_file(project, path)
    assert [record.coordinates for record in read_records(project)] == [(3, 4)]
    project.history.undo()
    assert read_records(project) == first_records
    project.history.undo()
    assert read_stations(project) == initial_stations
    project.history.redo()
    assert read_stations(project) == (["ridge"], ["ridge"])


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("hill,,91,0,,", "Row 3 is wrong"),
        (f"Ridge,,{MARCH_CELLS}", "overlap those of row 2"),
        ("ridge,,,,2026-04-01,", "retrieval is empty"),
        ("hill,,,,01/03/2026,02/04/2026", "--date-order dmy or mdy"),
    ],
)
def test_invalid_row_aborts_import(project, run_cli, row, expected_message):
    path = write_field_sheet(project, f"ridge,,{MARCH_CELLS}", row)
    assert not preview_field_sheet(project, path).is_importable
    assert expected_message in run_cli("field-sheet", project.directory, path, fails=True)
    assert not read_records(project)


def test_import_allows_shared_boundary_date_and_concurrent_cameras(project):
    import_rows(project, f"a,,{MARCH_CELLS}", "a,,,,2026-03-31,2026-04-30", f"a,c2,{MARCH_CELLS}")
    assert len(read_records(project)) == 3


def test_import_retains_coordinates_without_retrieval_date(project, run_cli):
    path = write_field_sheet(project, "ridge,,1,2,2026-03-01,")
    assert "estimated from the photos: ridge" in run_cli("field-sheet", project.directory, path)
    (record,) = read_records(project)
    assert (record.coordinates, record.dates) == ((1, 2), None)


def test_import_of_camtrapr_table_drops_estimated_dates(survey_builder, project, run_cli, tmp_path):
    add_deployments(survey_builder, "-ridge", "hill")
    import_rows(project, f"-ridge,,{MARCH_CELLS}", "hill,,3,4,,")
    run_cli("export", project.directory, tmp_path / "tables", "--format", "camtrapr")
    import_file(project, tmp_path / "tables" / "cameraTable.csv")
    records = {record.station: record for record in read_records(project)}
    assert {station: record.coordinates for station, record in records.items()} == {
        "-ridge": (1.5, 2.5),
        "hill": (3, 4),
    }
    expected_times = [to_epoch_seconds(datetime(2026, 3, day, 12)) for day in (1, 31)]
    assert [to_epoch_seconds(date, 12) for date in records["-ridge"].dates] == expected_times
    assert records["hill"].dates is None


def test_import_refuses_distant_rows_of_one_station(project):
    rows = "North,a,1.15,28.15,,", "North,b,1.1502,28.15,,", "North,c,1.25,28.25,,"
    with pytest.raises(UserError, match=r"Row 4 is wrong \(it lies far from row 2"):
        import_rows(project, *rows)


def test_import_ignores_columns_with_date_like_headings(project, tmp_path):
    path = tmp_path / "field_sheet.csv"
    path.write_text(
        "Station,Deployment,Time zone,Setup date,Retrieval date\na,1,+7,2026-03-01,2026-03-31"
    )
    import_file(project, path)
    assert list(map(str, read_records(project)[0].dates)) == ["2026-03-01", "2026-03-31"]


def test_import_adds_season_and_previews_replacement(project):
    import_rows(project, f"ridge,,{MARCH_CELLS}")
    path = write_field_sheet(project, "Ridge,,1.6,2.5,2026-07-01,2026-07-31")
    assert "Over 1 km" in format_preview_notes(preview_field_sheet(project, path))[-1]
    import_file(project, path)
    path = write_field_sheet(project, "ridge,,1.6,2.5,2026-07-01,2026-07-21")
    (row,) = format_preview_rows(preview_field_sheet(project, path))
    assert "Replaces 2026-07-01 to 2026-07-31. Keeps 1 earlier row" in row[-1]
    assert "replacing 1 earlier row" in format_field_sheet_import(import_file(project, path))
    assert [(record.coordinates, str(record.dates[1])) for record in read_records(project)] == [
        ((1.5, 2.5), "2026-03-31"),
        ((1.6, 2.5), "2026-07-21"),
    ]


def test_import_refuses_unretrieved_row_of_station_with_stored_dates(project):
    import_rows(project, f"ridge,,{MARCH_CELLS}")
    with pytest.raises(UserError, match="retrieval is empty"):
        import_rows(project, "ridge,,1.5,2.5,2026-07-01,")


def test_scanned_station_named_total_is_kept_whatever_its_values(survey_builder, project):
    add_deployments(survey_builder, "total/cam1")
    dates = "2026-03-01,2026-03-31"
    import_rows(project, f"a,,1.4,28.4,{dates}", f"b,,1.6,28.6,{dates}", f"Total,,1.5,28.5,{dates}")
    assert {record.station for record in read_records(project)} == {"a", "b", "Total"}
