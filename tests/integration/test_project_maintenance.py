"""Commands on a project that is locked, newer or moved, and logging of unexpected errors."""

import shutil
import sys

import pytest

from app import cli
from app.workflows.annotation.boxes import add_image_to_examples, list_example_images
from app.workflows.annotation.species import add_species, list_species_counts
from app.workflows.project.lifecycle import open_project
from tests.support.factories.projects import (
    create_legacy_project,
    execute_sql,
    list_temporary_files,
    lock_in_subprocess,
)
from tests.support.factories.surveys import FakeDetection
from tests.support.helpers import read_csv, snapshot_directory


def test_locked_project_allows_reads_and_refuses_writes(
    run_cli, project, survey_builder, tmp_path, monkeypatch
):
    warnings = []
    monkeypatch.setattr("app.commands.common.print_warning", warnings.append)
    survey_builder.add_image(FakeDetection())
    image_path = survey_builder.directory / "ridge" / "1.jpg"
    mark_command = "mark", project.directory, image_path, "--blank"
    (project.directory / ".0123abcd-0123abcd.part").write_text("being written by the lock holder")
    before = snapshot_directory(project.directory)
    with lock_in_subprocess(project.directory):
        for command in (mark_command, ("train", project.directory), ("restore", project.directory)):
            assert "open in another RareCam" in run_cli(*command, fails=True)
        assert "Exported 1 photo" in run_cli("export", project.directory, tmp_path / "results.csv")
        assert ["may still change" in warning for warning in warnings] == [True]
        assert snapshot_directory(project.directory) == before
    run_cli(*mark_command)
    assert not list_temporary_files(project.directory)


def test_locked_legacy_project_is_not_migrated(run_cli, tmp_path):
    directory = create_legacy_project(tmp_path / "legacy", 1)
    with lock_in_subprocess(directory):
        before = snapshot_directory(directory)
        assert "open in another RareCam" in run_cli("cameras", directory, fails=True)
        assert snapshot_directory(directory) == before


def test_corrupt_lock_file_does_not_block_writes(run_cli, project, survey_builder):
    survey_builder.add_image(FakeDetection())
    (project.directory / ".in-use").write_bytes(b"data left here by a disk error" * 100)
    run_cli("mark", project.directory, survey_builder.directory / "ridge" / "1.jpg", "--blank")
    assert len(execute_sql(project.catalogue.path, "SELECT * FROM denials")) == 1


def test_commands_leave_newer_project_unchanged(run_cli, project, tmp_path):
    run_cli("cameras", project.directory)
    execute_sql(project.catalogue.path, "UPDATE alembic_version SET version_num = '9999'")
    (project.directory / ".0123abcd-0123abcd.part").write_text("written by the newer release")
    (project.directory / ".in-use").unlink()
    before = snapshot_directory(project.directory)
    for command, *arguments in (("train",), ("export", tmp_path / "results.csv"), ("restore",)):
        assert "newer RareCam" in run_cli(command, project.directory, *arguments, fails=True)
        assert snapshot_directory(project.directory) == before


def test_moved_project_retains_results_and_examples(run_cli, project, survey_builder, tmp_path):
    add_image_to_examples(project, survey_builder.add_image(FakeDetection(species="okapi")))
    run_cli("export", project.directory, tmp_path / "before.csv")
    new_directory = project.directory.rename(tmp_path / "Île 100% #1?")
    run_cli("export", new_directory, tmp_path / "after.csv")
    assert read_csv(tmp_path / "after.csv") == read_csv(tmp_path / "before.csv")
    examples = list_example_images(open_project(new_directory))
    assert [example.path.is_file() for example in examples] == [True]


def test_copy_of_locked_project_is_independent(run_cli, project, survey_builder, tmp_path):
    survey_builder.add_image(FakeDetection())
    with lock_in_subprocess(project.directory):
        copy_directory = shutil.copytree(project.directory, tmp_path / "copy")
        run_cli("mark", copy_directory, survey_builder.directory / "ridge" / "1.jpg", "--blank")
    add_species(open_project(copy_directory), "duiker")
    assert len(list_species_counts(project)) == 2
    assert len(list_species_counts(open_project(copy_directory))) == 3


def test_unexpected_command_error_is_logged_with_traceback(project, log_file, monkeypatch):
    monkeypatch.setattr(
        "app.catalogue.queries.stations.list_deployments", lambda _: {}["in a command"]
    )
    monkeypatch.setattr(sys, "argv", ["rarecam", "cameras", str(project.directory)])
    with pytest.raises(SystemExit) as exit_info:
        cli.main()
    assert exit_info.value.code.endswith(f"in the log, {log_file}")
    assert "KeyError: 'in a command'" in log_file.read_text()
    assert "scanning.py" in log_file.read_text()
