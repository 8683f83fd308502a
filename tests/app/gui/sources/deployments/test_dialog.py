"""Tests of the Deployments dialog and of the editors that it opens."""

import threading
from datetime import date, datetime

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.gui.sources.deployments.table import COLUMNS
from app.gui.sources.times_dialog import TimesDialog
from app.workflows.survey.deployment_table import list_deployment_rows
from tests.support.gui_driver import LEFT_BUTTON, SHIFT_MODIFIER
from tests.support.gui_pages import get_listed_ids, show_all_bursts


def get_column(dialog, name):
    return [row[COLUMNS.index(name)] for row in dialog.table.rows]


def get_image_counts(project):
    return [(row.station, row.image_count) for row in list_deployment_rows(project)]


def test_edit_sets_coordinates_dates_and_downtime_until_undone(driver, dialog, project):
    assert get_column(dialog, "Set up") == ["≈ 2026-03-02", "≈ 2026-03-05"]
    driver.press_keys("Return")
    editor = QApplication.activeModalWidget()
    driver.click_button("Add downtime")
    driver.type_texts(editor.coordinate_edits, "12.5 S", "69.25")
    driver.type_texts(editor.date_edits, "2026-03-01", "01/04/2026")
    driver.type_texts(editor.downtime_edits[1], "2026-03-10", "2026-03-11")
    driver.click_button("Save")
    assert "year-month-day" in editor.error_label.text()
    driver.type_texts(editor.date_edits[1:], "2026-03-31")
    driver.click_button("Save")
    driver.wait_until_idle()
    row = list_deployment_rows(project)[0]
    assert (row.coordinates, row.dates) == ((-12.5, 69.25), (date(2026, 3, 1), date(2026, 3, 31)))
    assert get_column(dialog, "Downtime") == ["2026-03-10 to 2026-03-11", ""]
    assert driver.page.station_table.rows[0][:2] == ("ridge", "28.0")
    driver.press_keys("Ctrl+Z")
    assert get_column(dialog, "Coordinates") == ["", ""]
    assert "Undid" in dialog.status_label.text()


def test_double_click_edits_station_of_filtered_row(driver, dialog):
    driver.type_texts([dialog.filter_edit], "RIVER")
    assert get_column(dialog, "Station") == ["river"]
    position = dialog.table.visualRect(dialog.table.model().index(0, 0)).center()
    QTest.mouseClick(dialog.table.viewport(), LEFT_BUTTON, pos=position)
    QTest.mouseDClick(dialog.table.viewport(), LEFT_BUTTON, pos=position)
    driver.type_texts([QApplication.activeModalWidget().station_combo.lineEdit()], "Ridge")
    driver.press_keys("Return")
    assert [row[0] for row in driver.page.station_table.rows] == ["ridge"]
    driver.type_texts([dialog.filter_edit], "x")
    assert "No deployment matches" in driver.get_visible_text()


def test_add_creates_deployment_without_images(driver, dialog):
    driver.click_button("Add")
    editor = QApplication.activeModalWidget()
    edits = editor.station_combo.lineEdit(), *editor.date_edits
    driver.type_texts(edits, "hill", "2026-03-01", "2026-03-11")
    driver.press_keys("Return")
    assert get_column(dialog, "Station") == ["hill", "ridge", "river"]
    assert get_column(dialog, "Retrieved")[0] == "2026-03-11"


def test_split_at_file_then_merge(driver, dialog, project):
    driver.click_button("Split")
    splitter = QApplication.activeModalWidget()
    driver.click_row(splitter.table, 1)
    assert not splitter.preview_label.pixmap().isNull()
    driver.type_texts([splitter.station_edit], "pass")
    driver.press_keys("Return")
    assert get_image_counts(project) == [("pass", 2), ("ridge", 1), ("river", 3)]
    driver.click_row(dialog.table, 0)
    driver.click_row(dialog.table, 1, SHIFT_MODIFIER)
    driver.click_button("Merge")
    driver.select_combo_item(QApplication.activeModalWidget().target_combo, "ridge")
    driver.click_button("Merge")
    driver.wait_until_idle()
    assert get_column(dialog, "Station") == ["ridge", "river"]
    assert get_image_counts(project) == [("ridge", 3), ("river", 3)]


def test_split_at_time(driver, dialog, project):
    driver.click_button("Split")
    driver.click_button("At this time")
    QApplication.activeModalWidget().time_edit.set_timestamp(datetime(2026, 3, 2, 22, 20))
    driver.click_button("Split")
    assert get_image_counts(project) == [("ridge", 2), ("ridge", 1), ("river", 3)]


def test_removal_updates_review_list_until_undone(driver, dialog):
    driver.click_button("Close")
    driver.open_page("Review")
    show_all_bursts(driver)
    driver.press_keys("End")
    all_ids = get_listed_ids(driver.page)
    driver.press_keys("Ctrl+D")
    driver.select_menu_item("Remove", "This deployment")
    driver.click_button("Remove")
    driver.wait_until_idle()
    assert get_column(dialog, "Station") == ["river"]
    assert sorted(get_listed_ids(driver.page)) == [4, 5, 6]
    driver.press_keys("Esc, Ctrl+Z")
    assert sorted(get_listed_ids(driver.page)) == sorted(all_ids)


def test_removed_directory_is_listed_in_sources_dialog(driver, dialog, survey_builder):
    directory = survey_builder.directory / "river"
    driver.select_menu_item("Remove", "A folder", directory)
    driver.click_button("Remove")
    driver.wait_until_idle()
    assert get_column(dialog, "Station") == ["ridge"]
    assert len(list(directory.iterdir())) == 3
    driver.press_keys("Esc, Ctrl+K")
    assert driver.view.sources_dialog.root_table.rows[-1] == ("removed", str(directory))


def test_clock_jump_is_flagged_and_opens_correction(driver, project, survey_builder):
    for timestamp in (datetime(2026, 3, 2), datetime(2026, 3, 7), datetime(2000, 1, 1)):
        survey_builder.add_image(time=timestamp)
    driver.show_project(project, "Results")
    driver.press_keys("Ctrl+D")
    dialog = QApplication.activeModalWidget()
    index = dialog.table.model().index(0, COLUMNS.index("Clock correction"))
    assert index.data(Qt.ItemDataRole.DecorationRole) is not None
    assert "jumped" in dialog.details_label.text()
    assert get_column(dialog, "Set up") == ["≈ 2026-03-02"]
    driver.click_button("Correct the clock")
    true_time = QApplication.activeModalWidget().true_time_edit
    true_time.set_timestamp(datetime(2026, 3, 9))
    driver.press_keys("Return")
    assert (
        dialog.table.model().index(0, index.column()).data(Qt.ItemDataRole.DecorationRole) is None
    )
    assert get_column(dialog, "Retrieved") == ["≈ 2026-03-09"]


def test_set_times_opens_for_undated_images(driver, dialog):
    assert get_column(dialog, "Photos") == ["3", "3 (1 undated)"]
    driver.click_row(dialog.table, 1)
    driver.click_button("Set times")
    assert isinstance(QApplication.activeModalWidget(), TimesDialog)


def test_running_job_disables_edits(driver, dialog):
    release = threading.Event()
    driver.view.workspace.job_runner.start_job("Working", lambda _: release.wait(20))
    driver.click_row(dialog.table, 1)
    driver.click_button("Edit")
    assert QApplication.activeModalWidget() is dialog
    release.set()
    driver.wait_for_job()
    driver.click_button("Edit")
    assert QApplication.activeModalWidget().station_combo.currentText() == "river"


def test_dialog_fits_small_screen_and_shows_names_as_text(driver, project, survey_builder):
    name = "<b>" + "x" * 200
    survey_builder.add_image(station=name)
    driver.show_project(project, "Find")
    driver.press_keys("Ctrl+D")
    dialog = QApplication.activeModalWidget()
    assert dialog.minimumSizeHint().width() <= 1300
    assert dialog.minimumSizeHint().height() <= 660
    assert name in dialog.details_label.text()
    assert dialog.details_label.textFormat() == Qt.TextFormat.PlainText
