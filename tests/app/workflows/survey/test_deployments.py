import pytest

from app.errors import UserError
from app.workflows.survey import deployments
from tests.support.factories.field_sheets import (
    MARCH_CELLS,
    add_deployments,
    import_rows,
    read_records,
    read_stations,
)


def test_station_rename_merge_and_split_move_field_sheet_rows(survey_builder, project, run_cli):
    add_deployments(survey_builder, "ridge", "hill")
    import_rows(project, f"ridge,,{MARCH_CELLS}", "hill,,3,4,2026-03-05,2026-03-20")
    for camera, station, expected in [
        ("ridge", "North", ["North", "hill"]),
        ("north", "RIDGE", ["RIDGE", "hill"]),
        ("hill", "ridge", ["RIDGE", "RIDGE"]),
        (survey_builder.directory / "hill", "hill", ["RIDGE", "hill"]),
    ]:
        run_cli("station", project.directory, camera, station)
        assert read_stations(project) == (expected, expected)


def test_assign_station_splits_original_camera_from_merged_station(survey_builder, project):
    add_deployments(survey_builder, "ridge", "hill")
    import_rows(project, f"ridge,,{MARCH_CELLS}", f"hill,,{MARCH_CELLS}")
    deployments.assign_station(project, [2], "ridge")
    deployments.assign_station(project, [1], "top")
    assert read_stations(project) == (["top", "ridge"], ["top", "ridge"])


def test_station_edits_are_undoable(survey_builder, project):
    add_deployments(survey_builder, "ridge", "hill")
    import_rows(project, f"ridge,,{MARCH_CELLS}", f"hill,,{MARCH_CELLS}")
    states = []
    for camera, station in [("ridge", "Ridge"), ("ridge", "north"), ("hill", "north")]:
        states.append((read_stations(project), read_records(project)))
        matches = deployments.find_deployments(project, camera)
        deployments.assign_station(project, [deployment.id for deployment in matches], station)
    states.append((read_stations(project), read_records(project)))
    deployments.delete_field_sheet_rows(project, "north")
    with pytest.raises(UserError, match="needs a name"):
        deployments.assign_station(project, [1], " ")
    for expected in reversed(states):
        project.history.undo()
        assert (read_stations(project), read_records(project)) == expected
