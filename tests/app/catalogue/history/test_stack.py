import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import text

from app.catalogue.history import recording, stack
from app.errors import EditConflictError
from app.workflows.annotation.species import add_species, list_species_counts
from app.workflows.project.lifecycle import open_project
from app.workflows.survey.deployment_edits import remove_directory
from tests.support.factories.examples import list_results
from tests.support.factories.projects import execute_sql
from tests.support.factories.surveys import FakeDetection

BULK_EDITS = {
    "update": ["UPDATE locations SET deployment_id = 1", "UPDATE locations SET size = size + id"],
    "delete": ["DELETE FROM locations WHERE id > 1"],
    "cascade to blobs": ["DELETE FROM detections"],
    "floats": ["UPDATE detections SET score = score / 3"],
    "insert": ["INSERT INTO denials (image_id) SELECT id FROM images"],
    "replace": ["INSERT OR REPLACE INTO species (name, key) VALUES ('Duiker', 'duiker')"],
    "swap unique values": [
        "UPDATE stations SET name = name || '-'",
        "UPDATE stations SET name = iif(id = 1, 'river', 'ridge')",
    ],
}


@pytest.fixture(autouse=True)
def survey(survey_builder):
    for station in ("ridge", "river", "river"):
        survey_builder.add_image(FakeDetection(species="okapi"), station=station)


def dump_data_rows(project):
    with closing(sqlite3.connect(project.catalogue.path)) as connection:
        prefixes = ('INSERT INTO "edit', 'INSERT INTO "sheets"')
        return [line for line in connection.iterdump() if not line.startswith(prefixes)]


def record_statements(project, *statements):
    with project.history.record_edit("Bulk edit") as session:
        for statement in statements:
            session.execute(text(statement))


def list_stations(project):
    return sorted(result.station for result in list_results(project))


@pytest.mark.parametrize("statements", BULK_EDITS.values(), ids=BULK_EDITS)
def test_bulk_edit_is_undone_and_redone_exactly_after_reopening(project, monkeypatch, statements):
    monkeypatch.setattr(recording, "ROWS_PER_BATCH", 1)
    add_species(project, "duiker")
    before = dump_data_rows(project)
    record_statements(project, *statements)
    after = dump_data_rows(project)
    assert after != before
    open_project(project.directory).history.undo()
    assert dump_data_rows(project) == before
    open_project(project.directory).history.redo()
    assert dump_data_rows(project) == after


def test_undo_refreshes_index(project):
    def list_deployment_ids():
        return project.snapshot_cache.get_snapshot().images["deployment_id"][1:4].tolist()

    record_statements(project, "UPDATE locations SET deployment_id = 1")
    assert list_deployment_ids() == [1, 1, 1]
    assert list(project.history.undo().image_ids) == [2, 3]
    assert list_deployment_ids() == [1, 2, 2]


def test_undo_renumbers_rows_whose_ids_a_scan_has_reused(project, survey_builder):
    record_statements(project, "UPDATE locations SET size = 7 WHERE id = 3")
    remove_directory(project, survey_builder.directory / "river")
    survey_builder.add_image(FakeDetection(), station="swamp")
    assert execute_sql(project.catalogue.path, "SELECT max(id) FROM locations") == [(2,)]
    for _ in range(2):
        project.history.undo()
    assert list_stations(project) == ["ridge", "river", "river", "swamp"]
    assert execute_sql(project.catalogue.path, "SELECT DISTINCT size FROM locations") == [(1,)]
    for _ in range(2):
        project.history.redo()
    assert list_stations(project) == ["ridge", "swamp"]


def test_undo_retains_later_change_of_another_column(project):
    record_statements(project, "UPDATE locations SET deployment_id = 1")
    execute_sql(project.catalogue.path, "UPDATE locations SET modified_ns = 9")
    project.history.undo()
    rows = execute_sql(project.catalogue.path, "SELECT deployment_id, modified_ns FROM locations")
    assert rows == [(1, 9), (2, 9), (2, 9)]


@pytest.mark.parametrize(
    ("edit", "later_statement", "expected_reason"),
    [
        ("UPDATE locations SET size = 2", "UPDATE locations SET size = 3", "changed its scanned"),
        (
            "INSERT INTO species (id, name, key) VALUES (9, 'a', 'a')",
            "UPDATE model_species SET species_id = 9",
            "depend on its species",
        ),
        (
            "UPDATE locations SET deployment_id = 1",
            "DELETE FROM deployments WHERE id = 2",
            "deployments that it needs no longer exist",
        ),
        (
            "UPDATE species SET key = 'a' WHERE id = 1",
            "INSERT INTO species (name, key) VALUES ('okapi', 'okapi')",
            "same species were added again",
        ),
    ],
)
def test_conflicting_undo_states_reason_and_changes_nothing(
    project, edit, later_statement, expected_reason
):
    record_statements(project, edit)
    execute_sql(project.catalogue.path, later_statement)
    before = project.catalogue.path.read_bytes()
    with pytest.raises(EditConflictError, match=expected_reason):
        project.history.undo()
    assert project.catalogue.path.read_bytes() == before


def test_failed_or_empty_edit_is_no_step_and_new_edit_empties_redo_stack(project):
    add_species(project, "duiker")
    project.history.undo()
    record_statements(project, "UPDATE locations SET size = size")
    with pytest.raises(Exception, match="no such table"):
        record_statements(project, "DELETE FROM locations", "DELETE FROM missing")
    assert (len(project.history.undo_stack), len(project.history.redo_stack)) == (0, 1)
    add_species(project, "serval")
    assert (len(project.history.undo_stack), len(project.history.redo_stack)) == (1, 0)


@pytest.mark.parametrize(
    ("limit", "expected_count"), [("MAX_EDIT_COUNT", 2), ("MAX_HISTORY_BYTES", 1)]
)
def test_history_is_bounded(project, monkeypatch, limit, expected_count):
    monkeypatch.setattr(stack, limit, 2)
    for name in ("duiker", "serval", "civet"):
        add_species(project, name)
    assert len(execute_sql(project.catalogue.path, "SELECT id FROM edit_batches")) == expected_count
    project.history.undo()
    assert list_species_counts(project)[-1].name == "serval"
