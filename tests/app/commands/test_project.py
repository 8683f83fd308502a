from datetime import datetime

import pytest

from app.workflows.annotation.species import add_species, list_species_counts
from tests.support.factories.projects import execute_sql
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import read_csv


@pytest.fixture
def export_column(project, survey_builder, run_cli, tmp_path):
    """A function that exports two images, taken 20 minutes apart, and returns one CSV column."""
    for minute, score in ((0, 0.9), (20, 0.6)):
        detection = FakeDetection(species="okapi", score=score)
        survey_builder.add_image(detection, time=datetime(2026, 3, 2, 10, minute))

    def export_values(column, *options):
        run_cli("export", project.directory, tmp_path / "results.csv", *options)
        return [row[column] for row in read_csv(tmp_path / "results.csv")]

    return export_values


def test_undo_and_redo_reverse_a_command_and_name_it(project, run_cli, export_column):
    assert "nothing to undo" in run_cli("undo", project.directory, fails=True)
    run_cli("station", project.directory, "ridge", "north")
    title = project.history.undo_stack[-1].title
    assert f"Undid “{title}”" in run_cli("undo", project.directory)
    assert export_column("station") == ["ridge", "ridge"]
    assert run_cli("history", project.directory).splitlines()[1].startswith("redo 1")
    assert f"Redid “{title}”" in run_cli("redo", project.directory)
    assert export_column("station") == ["north", "north"]


def test_skip_gives_access_to_edit_before_conflict(project, run_cli):
    for name in ("okapi", "bongo"):
        add_species(project, name)
    execute_sql(project.catalogue.path, "UPDATE species SET name = 'Bongo' WHERE id = 2")
    assert "--skip" in run_cli("undo", project.directory, fails=True)
    run_cli("undo", project.directory, "--skip")
    run_cli("undo", project.directory)
    assert [species.name for species in list_species_counts(project)] == ["Bongo"]


def test_saved_interval_is_default_and_option_overrides_it(project, run_cli, export_column):
    assert "10 minutes (was 30 minutes)" in run_cli("settings", project.directory, "--minutes", 10)
    run_cli("settings", project.directory, "--rule", "last-independent")
    assert len(set(export_column("event", "--minutes", 30))) == 1
    assert len(set(export_column("event"))) == 2
    assert "10 minutes or more after the last independent" in run_cli("results", project.directory)


def test_saved_threshold_is_default_until_reset(project, run_cli, export_column):
    run_cli("settings", project.directory, "--min-score", 0.8)
    assert export_column("status", "--min-score", 0.5) == ["detected", "detected"]
    assert export_column("status") == ["detected", "blank"]
    run_cli("settings", project.directory, "--model-threshold")
    assert export_column("status") == ["detected", "detected"]
