import shutil
from datetime import date

import pytest

from app.catalogue import backups
from app.catalogue.backups import create_backup_if_due, create_upgrade_backup, list_backups
from app.errors import DamagedCatalogueError
from app.workflows.annotation.species import add_species, list_species_counts
from app.workflows.project.lifecycle import CATALOGUE_FILENAME, locate_catalogue, open_project
from app.workflows.project.maintenance import PeriodicBackup
from tests.support.factories.projects import (
    CORRUPTIONS,
    create_legacy_project,
    execute_sql,
    get_schema_revision,
    read_annotation_rows,
)
from tests.support.helpers import snapshot_directory


def back_up_edited_project(project, day):
    add_species(project, f"species {len(list_species_counts(project))} added on {day}")
    create_backup_if_due(project.catalogue, date.fromisoformat(day))


def summarize_backups(project):
    """Return the day and species count of each backup of `project`, newest first."""
    return [
        (backup.day, len(execute_sql(backup.path, "SELECT * FROM species")))
        for backup in list_backups(project.catalogue)
    ]


@pytest.fixture
def short_generations(monkeypatch):
    monkeypatch.setattr(backups, "MIN_GENERATION_WORK", 3)


@pytest.mark.parametrize(
    "days",
    [
        ["2026-03-01"] * 9,
        [f"2026-03-0{day}" for day in range(1, 10)],
        ["2026-03-01", "2099-01-01", "1970-01-01"] * 3,
    ],
    ids=["stuck clock", "correct clock", "jumping clock"],
)
def test_rotation_depends_on_work_and_not_on_clock(project, short_generations, days):
    for day in days:
        back_up_edited_project(project, day)
    assert summarize_backups(project) == [(days[8], 9), (days[6], 7), (days[3], 4)]


def test_changing_date_without_work_deletes_no_older_backup(project, short_generations):
    for _ in range(8):
        back_up_edited_project(project, "2026-03-01")
    for year in range(2030, 2035):
        create_backup_if_due(project.catalogue, date(year, 1, 1))
    assert [species_count for _, species_count in summarize_backups(project)] == [8, 7, 4]


def test_command_backs_up_each_change_of_small_catalogue(project, run_cli):
    for count, name in enumerate(("okapi", "bongo", "duiker"), start=1):
        add_species(project, name)
        run_cli("history", project.directory)
        assert summarize_backups(project)[0][1] == count


def test_large_catalogue_is_backed_up_as_work_accumulates(project, monkeypatch):
    monkeypatch.setattr(backups, "SMALL_CATALOGUE_BYTES", 0)
    monkeypatch.setattr(backups, "BYTES_PER_WORK_UNIT", project.catalogue.path.stat().st_size // 3)
    species_counts = []
    for _ in range(7):
        back_up_edited_project(project, "2026-03-01")
        species_counts.append(summarize_backups(project)[0][1])
    assert species_counts == [1, 1, 1, 4, 4, 4, 7]


def test_damaged_latest_backup_is_replaced(project):
    back_up_edited_project(project, "2026-03-01")
    CORRUPTIONS["empty"](list_backups(project.catalogue)[0].path)
    create_backup_if_due(project.catalogue, date(2026, 3, 1))
    assert summarize_backups(project) == [("2026-03-01", 1)]


def test_periodic_backup_waits_for_its_interval(project, monkeypatch):
    PeriodicBackup(project).run_if_due()
    assert not list_backups(project.catalogue)
    monkeypatch.setattr("app.workflows.project.maintenance.MIN_BACKUP_INTERVAL_SECONDS", 0)
    PeriodicBackup(project).run_if_due()
    assert list_backups(project.catalogue)


def test_upgrade_backup_survives_routine_rotation(tmp_path, short_generations):
    project = open_project(create_legacy_project(tmp_path / "legacy", 20))
    for day in range(1, 10):
        back_up_edited_project(project, f"2026-03-0{day}")
    *routine_backups, oldest = list_backups(project.catalogue)
    assert len(routine_backups) == 3
    assert oldest.is_before_upgrade
    assert get_schema_revision(oldest.path) == "0002"
    assert len(execute_sql(oldest.path, "SELECT * FROM decisions")) == 2


def test_repeated_upgrade_failure_leaves_catalogue_unchanged_with_one_backup(tmp_path):
    directory = create_legacy_project(tmp_path / "legacy", 20)
    execute_sql(directory / CATALOGUE_FILENAME, "DELETE FROM species")
    original_bytes = (directory / CATALOGUE_FILENAME).read_bytes()
    for _ in range(3):
        with pytest.raises(DamagedCatalogueError):
            open_project(directory)
    assert (directory / CATALOGUE_FILENAME).read_bytes() == original_bytes
    assert len(list_backups(locate_catalogue(directory))) == 1


@pytest.mark.parametrize("corruption", ["zeroed page", "truncated", "empty"])
def test_corrupt_catalogue_never_replaces_valid_backup(project, corruption):
    for earlier_day in (1, 2, 3):
        back_up_edited_project(project, f"2026-03-0{earlier_day}")
    original_files = snapshot_directory(project.directory / "backups")
    CORRUPTIONS[corruption](project.catalogue.path)
    with pytest.raises(DamagedCatalogueError, match=CATALOGUE_FILENAME):
        create_backup_if_due(project.catalogue, date(2026, 3, 4))
    assert snapshot_directory(project.directory / "backups") == original_files


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_restore_command_named_in_error_recovers_corrupt_catalogue(project, run_cli, corruption):
    back_up_edited_project(project, "2026-03-01")
    CORRUPTIONS[corruption](project.catalogue.path)
    corrupt_bytes = snapshot_directory(project.directory).get(project.catalogue.path)
    message = run_cli("cameras", project.directory, fails=True)
    assert f'rarecam restore "{project.directory}"' in message
    assert "Restored the backup of 2026-03-01" in run_cli("restore", project.directory)
    restored_species = list_species_counts(open_project(project.directory))
    assert [species.name for species in restored_species] == ["species 0 added on 2026-03-01"]
    quarantined = [path.read_bytes() for path in project.directory.glob("backups/damaged*")]
    assert quarantined == ([] if corruption == "missing" else [corrupt_bytes])


def test_restore_skips_corrupt_backup(project, run_cli):
    for day in ("2026-03-01", "2026-03-02"):
        back_up_edited_project(project, day)
    for path in (project.catalogue.path, list_backups(project.catalogue)[0].path):
        CORRUPTIONS["zeroed page"](path)
    assert "Restored the backup of 2026-03-01" in run_cli("restore", project.directory)
    assert len(list_species_counts(open_project(project.directory))) == 1


def test_restore_migrates_upgrade_backup(run_cli, tmp_path):
    directory = create_legacy_project(tmp_path / "legacy", 20)
    expected_rows = read_annotation_rows(directory)
    CORRUPTIONS["truncated"](open_project(directory).catalogue.path)
    run_cli("restore", directory)
    assert "Exported 20 photos" in run_cli("export", directory, tmp_path / "results.csv")
    assert read_annotation_rows(directory) == expected_rows


def test_restore_changes_nothing_if_catalogue_is_valid_or_has_no_backup(project, run_cli):
    assert "is not damaged" in run_cli("restore", project.directory, fails=True)
    CORRUPTIONS["truncated"](project.catalogue.path)
    original_files = snapshot_directory(project.directory)
    assert "has no valid backup" in run_cli("restore", project.directory, fails=True)
    assert snapshot_directory(project.directory) == original_files


def test_restore_does_not_replay_orphaned_journal(project, run_cli):
    back_up_edited_project(project, "2026-03-01")
    add_species(project, "okapi")
    journal_path = project.directory / f"{CATALOGUE_FILENAME}-journal"
    connection = project.catalogue.open_connection()
    connection.executescript("PRAGMA synchronous = OFF; BEGIN; DELETE FROM species")
    shutil.copyfile(journal_path, project.directory / "copy")
    connection.close()
    (project.directory / "copy").rename(journal_path)
    project.catalogue.path.unlink()
    run_cli("restore", project.directory)
    assert len(list_species_counts(open_project(project.directory))) == 1


def test_updated_routine_backup_sorts_before_upgrade_backup(project):
    for _ in range(2):
        back_up_edited_project(project, "2026-03-01")
    create_upgrade_backup(project.catalogue, date(2026, 3, 1))
    back_up_edited_project(project, "2026-03-01")
    assert [species_count for _, species_count in summarize_backups(project)] == [3, 2, 1]
