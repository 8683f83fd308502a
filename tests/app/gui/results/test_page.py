import json
from datetime import date

import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.domain.survey import IndependenceInterval, IndependenceRule, NamedSeason
from app.workflows.project.settings import get_settings
from app.workflows.survey.seasons import save_season
from tests.support.gui_driver import LEFT_BUTTON
from tests.support.gui_pages import (
    get_listed_ids,
    import_field_sheet,
    open_results_page,
    write_field_sheet,
)


@pytest.fixture
def page(driver, project, survey_builder):
    return open_results_page(driver, project, survey_builder)


@pytest.fixture
def page_with_field_sheet(driver, page, tmp_path):
    import_field_sheet(driver, tmp_path)
    return page


def wait_for_review_ids(driver):
    """Assert that the Review page has opened, and return the ids that it lists."""
    driver.wait_until_idle()
    assert driver.page is driver.view.review_page
    return get_listed_ids(driver.page)


def click_bar(chart_view, title):
    region = next(
        region for region, bar in chart_view.chart.hit_regions if bar.title.startswith(title)
    )
    center = QPointF(region.x + region.width / 2, region.y + region.height / 2)
    QTest.mouseClick(chart_view, LEFT_BUTTON, pos=center.toPoint())


def test_interval_rule_and_confirmed_filter_change_event_counts(driver, page, project):
    driver.select_combo_item(page.rule_combo, "the last independent")
    assert page.label_table.rows[0][1] == "3"
    page.interval_spin_box.setValue(20)
    driver.wait_until_idle()
    assert page.label_table.rows[0][1] == "4"
    driver.click_button("Only what you confirmed")
    driver.wait_until_idle()
    assert page.label_table.rows[0][1] == "1"
    assert "100%" not in driver.get_visible_text()
    assert "1 visit confirmed" in page.completeness_label.text()
    assert get_settings(project).independence == page.independence
    assert page.independence == IndependenceInterval(20, IndependenceRule.LAST_INDEPENDENT)


@pytest.mark.parametrize(
    ("chart", "title", "expected_ids"),
    [
        ("hour_chart", "21:00", [1, 2, 3]),
        ("date_chart", "2026-03-05", [4]),
        ("station_chart", "river", [4]),
    ],
)
def test_chart_click_opens_event_images_in_review(
    driver, page_with_field_sheet, chart, title, expected_ids
):
    click_bar(getattr(page_with_field_sheet, chart), title)
    assert wait_for_review_ids(driver) == expected_ids
    driver.click_button(title)
    assert wait_for_review_ids(driver) == [1, 2, 3, 4, 6]


def test_station_row_and_date_warnings_open_images_in_review(driver, page_with_field_sheet):
    driver.click_row(page_with_field_sheet.station_table, 0)
    assert wait_for_review_ids(driver) == [1, 2, 3]
    for text, expected_ids in (("1 photo outside", [5]), ("1 photo with no date", [6])):
        driver.open_page("Results")
        driver.click_button(text)
        assert wait_for_review_ids(driver) == expected_ids


def test_station_without_images_can_be_removed(driver, page, tmp_path):
    text = "Station,Setup date,Retrieval date\nzidge,2026-03-01,2026-03-11\n"
    driver.drop_path(write_field_sheet(tmp_path, text))
    driver.click_button("Import")
    driver.wait_until_idle()
    driver.click_row(page.station_table, 2)
    driver.click_button("Remove the station")
    driver.wait_until_idle()
    assert [row[0] for row in page.station_table.rows] == ["ridge", "river"]


def test_unidentified_animal_row_opens_its_images_in_review(driver, page):
    driver.click_row(
        page.label_table, [row[0] for row in page.label_table.rows].index("Unidentified animal")
    )
    assert "Unidentified animal: 0 of 1 event confirmed" in driver.get_visible_text()
    driver.click_button("See its photos")
    assert wait_for_review_ids(driver) == [5]


def test_event_counts_use_threshold_set_on_review_page(driver, page):
    driver.open_page("Review")
    QTest.keyClick(driver.page.filter_bar.threshold_slider, Qt.Key.Key_End)
    driver.open_page("Results")
    assert page.result_filter.threshold == 0.95
    assert page.label_table.rows[0][:2] == ("okapi", "1")


def test_tables_fit_without_horizontal_scrolling(page):
    for table in (page.label_table, page.station_table):
        assert not table.horizontalScrollBar().isVisible()


def test_names_are_not_truncated(page):
    assert "Unidentified animal" in [row[0] for row in page.label_table.rows]
    text_width = page.label_table.fontMetrics().horizontalAdvance("Unidentified animal")
    assert page.label_table.columnWidth(0) > text_width + 8


def type_date(date_edit, text):
    date_edit.setFocus()
    date_edit.selectAll()
    QTest.keyClicks(date_edit, text)


def test_season_is_saved_selected_compared_exported_and_undone(
    driver, page_with_field_sheet, tmp_path
):
    page, selector = page_with_field_sheet, page_with_field_sheet.date_selector
    type_date(selector.range_edit.last_edit, "2026-03-03")
    driver.wait_until_idle()
    assert selector.season_combo.currentText() == "Custom dates"
    assert page.summary.effort == "5.0 trap nights at 2 stations."
    driver.click_button("Seasons")
    dialog = QApplication.activeModalWidget()
    driver.click_button("Add")
    assert "needs a name" in dialog.error_label.text()
    driver.type_texts([dialog.name_edit], "Early")
    driver.press_keys("Return, Escape")
    driver.select_combo_item(selector.season_combo, "Early")
    tab_bar = page.tabs.tabBar()
    QTest.mouseClick(tab_bar, LEFT_BUTTON, pos=tab_bar.tabRect(1).center())
    driver.wait_until_idle()
    assert page.season_table.rows[0][:4] == ("Early", "5.0", "1", "20.00")
    driver.click_button("GeoJSON")
    driver.click_button("Export…", tmp_path / "map.geojson")
    assert "Coordinates are rounded" in driver.wait_for_job()
    features = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert [feature["properties"]["trap_nights"] for feature in features] == [2.5, 2.5]
    driver.press_keys("Ctrl+Z")
    assert selector.season_combo.currentText() == "All dates"
    assert page.result_filter.date_range is None


def test_export_dialog_limits_csv_to_a_season(driver, page, project, tmp_path):
    save_season(project, NamedSeason("Late", date(2026, 3, 10), date(2026, 3, 31)))
    driver.press_keys("Ctrl+E")
    driver.select_combo_item(QApplication.activeModalWidget().season_combo, "Late")
    driver.click_button("Export…", tmp_path / "late.csv")
    assert "Exported 1 photo" in driver.wait_for_job()
