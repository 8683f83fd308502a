from datetime import date
from unittest.mock import Mock

import pytest

from app.catalogue.backups import create_backup, list_backups
from app.workflows.annotation.species import add_species
from app.workflows.project.lifecycle import create_project
from tests.support.factories.projects import CORRUPTIONS, execute_sql, lock_in_subprocess
from tests.support.helpers import snapshot_directory


def read_backup_species(project):
    latest_backup = list_backups(project.catalogue)[0]
    return [name for (name,) in execute_sql(latest_backup.path, "SELECT name FROM species")]


def test_window_backs_up_on_open_on_timer_and_on_close(driver, project):
    driver.show_project(project, "Label")
    assert read_backup_species(project) == []
    driver.add_species("okapi")
    driver.window.session.backup_timer.timeout.emit()
    driver.wait_until_idle()
    assert read_backup_species(project) == ["okapi"]
    driver.add_species("bongo")
    driver.window.close()
    assert read_backup_species(project) == ["okapi", "bongo"]


def test_locked_project_is_rejected_and_current_project_stays_open(driver, project, tmp_path):
    first_project = create_project(tmp_path / "first")
    driver.drop_path(first_project.directory)
    with lock_in_subprocess(project.directory):
        driver.drop_path(project.directory)
        assert ["open in another RareCam" in message for message in driver.get_messages()] == [True]
        assert driver.view.project.directory == first_project.directory
        driver.click_button("OK")
    driver.drop_path(project.directory)
    assert driver.view.project.directory == project.directory


def test_window_holds_project_lock_until_close(driver, project, run_cli):
    for _ in range(2):
        driver.drop_path(project.directory)
    assert driver.get_messages() == []
    command = "clock", project.directory, "ridge", "--reset"
    assert "open in another RareCam" in run_cli(*command, fails=True)
    driver.press_keys("Ctrl+W")
    assert "open in another RareCam" not in run_cli(*command, fails=True)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_opening_corrupt_catalogue_offers_restore(driver, project, corruption):
    add_species(project, "okapi")
    create_backup(project.catalogue, date(2026, 3, 1))
    CORRUPTIONS[corruption](project.catalogue.path)
    before = snapshot_directory(project.directory)
    driver.click_button("Open project", project.directory)
    assert ["backup is from 2026-03-01" in message for message in driver.get_messages()] == [True]
    driver.click_button("Not now")
    assert (driver.view, snapshot_directory(project.directory)) == (None, before)
    driver.click_button("Open project", project.directory)
    driver.click_button("Restore the backup")
    driver.wait_until_idle()
    assert driver.view.workspace.species_names == ["okapi"]
    assert [message.startswith("Restored") for message in driver.get_messages()] == [True]


def test_corruption_of_open_project_offers_restore(driver, project):
    add_species(project, "okapi")
    driver.show_project(project, "Label")
    driver.add_species("bongo")
    CORRUPTIONS["truncated"](project.catalogue.path)
    driver.press_keys("Ctrl+Z")
    driver.click_button("Restore the backup")
    driver.wait_until_idle()
    assert driver.view.workspace.species_names == ["okapi"]


def test_restore_backs_up_previously_open_project(driver, project, tmp_path):
    damaged_project = create_project(tmp_path / "damaged")
    create_backup(damaged_project.catalogue, date(2026, 3, 1))
    CORRUPTIONS["empty"](damaged_project.catalogue.path)
    driver.show_project(project, "Label")
    driver.add_species("okapi")
    driver.drop_path(damaged_project.directory)
    driver.click_button("Restore the backup")
    assert driver.view.project.directory == damaged_project.directory
    assert read_backup_species(project) == ["okapi"]


def test_opening_corrupt_catalogue_reports_missing_backup(driver, project):
    CORRUPTIONS["truncated"](project.catalogue.path)
    driver.click_button("Open project", project.directory)
    assert ["has no valid backup" in message for message in driver.get_messages()] == [True]


def test_newer_schema_is_rejected_without_changes(driver, project):
    execute_sql(project.catalogue.path, "UPDATE alembic_version SET version_num = '9999'")
    before = snapshot_directory(project.directory)
    driver.click_button("Open project", project.directory)
    assert ["newer RareCam" in message for message in driver.get_messages()] == [True]
    assert (driver.view, snapshot_directory(project.directory)) == (None, before)


def test_moved_project_opens_without_errors(driver, project, tmp_path):
    add_species(project, "okapi")
    driver.drop_path(project.directory)
    driver.press_keys("Ctrl+W")
    driver.drop_path(project.directory.rename(tmp_path / "moved"))
    assert (driver.view.workspace.species_names, driver.get_messages()) == (["okapi"], [])


def test_recent_project_opens_on_click(driver, project):
    driver.drop_path(project.directory)
    driver.press_keys("Ctrl+W")
    driver.click_row(driver.window.welcome_screen.recent_list, 0)
    assert driver.view.project.directory == project.directory


def test_open_project_rejects_plain_directory(driver, tmp_path):
    driver.click_button("Open project", tmp_path)
    assert ["is not a RareCam project" in message for message in driver.get_messages()] == [True]
    assert (driver.view, snapshot_directory(tmp_path)) == (None, {})


def test_close_project_closes_predictor_cache(driver, project, monkeypatch):
    driver.show_project(project, "Find")
    close_cache = Mock()
    monkeypatch.setattr(driver.view.workspace.predictor_cache, "close", close_cache)
    driver.press_keys("Ctrl+W")
    close_cache.assert_called_once_with()
