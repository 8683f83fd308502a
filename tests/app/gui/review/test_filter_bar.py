from PySide6.QtCore import QDate, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.workflows.project.settings import get_settings, update_settings
from tests.support.gui_pages import get_listed_ids
from tests.support.helpers import read_csv


def test_filters_and_sort_order_update_list(driver, page):
    driver.select_combo_item(page.filter_bar.content_combo, "All")
    assert get_listed_ids(page) == [4, 1, 5]
    driver.select_combo_item(page.filter_bar.order_combo, "Earliest")
    assert get_listed_ids(page) == [1, 4, 5]
    driver.select_combo_item(page.filter_bar.min_score_combo, "Score from 50")
    assert get_listed_ids(page) == [1, 4]
    driver.select_combo_item(page.filter_bar.station_combo, "river")
    assert get_listed_ids(page) == [4]
    driver.select_combo_item(page.filter_bar.min_score_combo, "Any")
    assert get_listed_ids(page) == [4, 5]
    driver.click_button("Any date")
    QApplication.activeModalWidget().start_edit.setDate(QDate(2026, 5, 2))
    driver.click_button("OK")
    driver.wait_until_idle()
    assert get_listed_ids(page) == [4]


def test_threshold_slider_changes_counts_and_export(driver, page, tmp_path):
    assert (
        page.filter_bar.counts_label.text() == "3 photos with detections, 2 blank, 1 with no date"
    )
    for _ in range(2):
        QTest.keyClick(page.filter_bar.threshold_slider, Qt.Key.Key_PageDown)
    driver.wait_until_idle()
    assert (
        page.filter_bar.counts_label.text() == "4 photos with detections, 1 blank, 1 with no date"
    )
    driver.press_keys("Ctrl+E", tmp_path / "out.csv")
    assert driver.wait_for_job().endswith("at a threshold of 0.2.")
    assert read_csv(tmp_path / "out.csv")[-1]["status"] == "detected"
    driver.click_button("Reset")
    driver.wait_until_idle()
    assert (
        page.filter_bar.counts_label.text() == "3 photos with detections, 2 blank, 1 with no date"
    )


def test_threshold_is_saved_with_project_until_reset(driver, project, page):
    slider = page.filter_bar.threshold_slider
    QTest.keyClick(slider, Qt.Key.Key_End)
    assert get_settings(project).threshold == 0.95
    update_settings(project, threshold=0.555)
    filter_bar = driver.show_project(project, "Review").filter_bar
    assert filter_bar.get_filter().threshold == 0.555
    assert filter_bar.threshold_slider.value() == 56
    driver.click_button("Reset")
    assert get_settings(project).threshold is None
