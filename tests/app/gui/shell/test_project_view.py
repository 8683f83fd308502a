import threading

from PySide6.QtWidgets import QApplication, QToolBar, QToolButton

from app.domain.survey import ExportFormat
from app.errors import ProjectNotWritableError
from app.gui.common.actions import ActionId
from app.gui.export import EXPORT_SPECS
from app.gui.shell import project_session
from app.gui.shell.project_view import PAGE_NAMES
from app.workflows.annotation.boxes import add_image_to_examples
from app.workflows.annotation.species import add_species
from tests.support.factories.surveys import FakeDetection
from tests.support.gui_pages import get_stored_labels


def test_empty_pages_show_instructions_and_ignore_shortcuts(driver, project):
    driver.window.show_project(project)
    expected_texts = (
        "Choose a folder",
        "Add a few photos",
        "nothing to learn from",
        "Scan a folder",
        "Scan a folder",
        "Independent events",
    )
    for page_name, expected in zip(PAGE_NAMES, expected_texts, strict=True):
        driver.open_page(page_name)
        assert expected in driver.get_visible_text()
        driver.press_keys("Return, Del, S, 1, B, A, Down, Right")
    assert driver.get_messages() == []
    driver.press_keys("Ctrl+T")
    assert "nothing to learn from" in driver.get_messages()[0]


def test_pages_fit_small_screen_with_long_names(driver, project, survey_builder):
    add_species(project, "W" * 120, "W" * 120)
    add_image_to_examples(project, survey_builder.add_image(FakeDetection(), station="W" * 200))
    driver.window.show_project(project)
    for page_name in PAGE_NAMES:
        driver.open_page(page_name)
    driver.view.review_page.frames.explanation_panel._details.show()
    driver.wait_until_idle()
    minimum_size = driver.window.minimumSizeHint()
    assert minimum_size.width() <= 1366
    assert minimum_size.height() <= 690


def test_toolbar_fits_small_screen_and_lists_every_export_format(driver, project):
    driver.show_project(project, "Find")
    buttons = driver.view.findChild(QToolBar).findChildren(QToolButton)
    buttons_by_text = {button.text(): button for button in buttons if button.isVisible()}
    assert {"Undo", "Import", "Export", "Help", "Close project"} <= buttons_by_text.keys()
    item_texts = {action.text() for action in buttons_by_text["Export"].menu().actions()}
    assert {EXPORT_SPECS[file_format].title for file_format in ExportFormat} <= item_texts


def test_toolbar_keeps_all_buttons_visible_at_minimum_window_size(driver, project):
    driver.show_project(project, "Find")
    driver.window.resize(driver.window.minimumSizeHint())
    driver.wait_until_idle()
    toolbar = driver.view.findChild(QToolBar)
    assert toolbar.width() >= toolbar.sizeHint().width()
    assert driver.view.tab_bar.width() >= driver.view.tab_bar.sizeHint().width()
    assert all(toolbar.widgetForAction(action).isVisible() for action in toolbar.actions())


def test_running_job_disables_conflicting_actions(driver, project):
    driver.show_project(project, "Find")
    scan_action = driver.view.project_actions[ActionId.SCAN]
    release = threading.Event()
    driver.view.workspace.job_runner.start_job("Working", lambda _: release.wait(20))
    assert not scan_action.isEnabled()
    release.set()
    driver.wait_for_job()
    assert scan_action.isEnabled()


def test_shortcuts_dialog_lists_page_actions(driver, project):
    driver.show_project(project, "Review")
    driver.press_keys("Shift+F1")
    assert "Y\nConfirm" in driver.get_visible_text()
    assert "1 to 9\nLabel as that species" in driver.get_visible_text()


def test_read_only_project_refuses_scans_and_imports_before_they_start(
    driver, project, monkeypatch, tmp_path
):
    def refuse_lock(project):
        raise ProjectNotWritableError("The disk is read-only.", is_in_use=False)

    monkeypatch.setattr(project_session, "acquire_project", refuse_lock)
    driver.window.show_project(project)
    driver.click_button("OK")
    actions = driver.view.project_actions
    assert not actions[ActionId.SCAN].isEnabled()
    assert not actions[ActionId.IMPORT_FIELD_SHEET].isEnabled()
    assert actions[ActionId.EXPORT_CSV].isEnabled()
    (tmp_path / "card").mkdir()
    driver.drop_path(tmp_path / "card")
    assert driver.get_messages() == ["The disk is read-only."]


def test_dropped_unicode_text_file_opens_as_field_sheet(driver, project, tmp_path):
    driver.show_project(project, "Find")
    (tmp_path / "sheet.txt").write_text("Station\tLat S\tLong\nRivière\t1.5\t2", encoding="utf-16")
    driver.drop_path(tmp_path / "sheet.txt")
    (row,) = QApplication.activeModalWidget().table.rows
    assert row[1:4] == ("Rivière", "", "-1.50000, 2.00000")


def test_undo_is_available_after_reopening_project(driver, project, survey_builder):
    survey_builder.add_image(FakeDetection())
    driver.show_project(project, "Review")
    driver.press_keys("B")
    driver.window.open_project_directory(project.directory)
    driver.press_keys("Ctrl+Z")
    assert get_stored_labels(project) == ["animal"]
