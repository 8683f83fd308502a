import json

import pytest
from PySide6.QtWidgets import QApplication

from tests.support.gui_pages import (
    import_field_sheet,
    open_results_page,
)
from tests.support.helpers import (
    read_csv,
)


@pytest.fixture
def page(driver, project, survey_builder):
    return open_results_page(driver, project, survey_builder)


@pytest.fixture
def page_with_field_sheet(driver, page, tmp_path):
    import_field_sheet(driver, tmp_path)
    return page


def test_export_applies_filter_only_if_checkbox_is_checked(driver, page, tmp_path):
    driver.open_page("Review")
    driver.select_combo_item(driver.page.filter_bar.station_combo, "river")
    for is_checked, expected_stations in ((False, {"ridge", "river"}), (True, {"river"})):
        driver.press_keys("Ctrl+E")
        if is_checked:
            driver.click_button("Only what the filter shows")
        driver.click_button("Export…", output_path := tmp_path / f"{is_checked}.csv")
        driver.wait_for_job()
        assert {row["station"] for row in read_csv(output_path)} == expected_stations


def test_camtrap_dp_export_validates_and_applies_options(driver, page_with_field_sheet, tmp_path):
    driver.select_menu_item("Export", "For GBIF")
    driver.click_button("Export…")
    assert "UTC offset" in driver.get_visible_text()
    dialog = QApplication.activeModalWidget()
    dialog.utc_offset_edit.setText("+2")
    dialog.contact_edit.setText("Ituri survey team")
    dialog.design_combo.setCurrentText("Targeted")
    for is_exact in (True, False):
        driver.click_button("Exact coordinates, which could lead poachers to the animals")
        assert dialog.notes_checkbox.isChecked() == is_exact
    driver.click_button("Export…", tmp_path)
    assert "rounded to 0.1°" in driver.wait_for_job()
    package = json.loads((tmp_path / "camtrap-dp" / "datapackage.json").read_text())
    assert package["project"]["samplingDesign"] == "targeted"
    assert read_csv(tmp_path / "camtrap-dp" / "media.csv")[0]["timestamp"].endswith("+02:00")


@pytest.mark.parametrize(
    ("menu_item", "expected_path"),
    [("For camtrapR", "camtrapR/recordTable.csv"), ("Photos, sorted", "photos by species/okapi")],
)
def test_directory_export_creates_subdirectory_and_confirms_replacement(
    driver, page, tmp_path, menu_item, expected_path
):
    driver.select_menu_item("Export", menu_item)
    driver.click_button("Export…", tmp_path)
    driver.wait_for_job()
    assert (tmp_path / expected_path).exists()
    driver.select_menu_item("Export", menu_item)
    driver.click_button("Export…", tmp_path)
    assert driver.wait_for_job().startswith("Exported")
    notes_path = (tmp_path / expected_path).with_name("notes.txt")
    notes_path.write_text("checked")
    driver.select_menu_item("Export", menu_item)
    driver.click_button("Export…", tmp_path)
    assert ["Replace it?" in message for message in driver.get_messages()] == [True]
    driver.click_button("Replace")
    assert driver.wait_for_job().startswith("Exported")
    assert notes_path.read_text() == "checked"


def test_file_export_asks_before_replacing_user_file(driver, page, tmp_path, monkeypatch):
    output_path = tmp_path / "sheet.csv"
    monkeypatch.setattr("app.gui.export.ask_save_path", lambda *_: output_path)
    output_path.write_text("station")
    for answer, is_replaced in (("Cancel", False), ("Replace", True)):
        driver.select_menu_item("Export", "Results as CSV")
        driver.click_button(answer)
        if is_replaced:
            driver.wait_for_job()
        assert (output_path.read_text("utf-8") != "station") == is_replaced


def test_report_uses_results_page_filter(driver, page_with_field_sheet, tmp_path):
    driver.click_button("Only what you confirmed")
    driver.click_button("Report")
    driver.click_button("Export…", tmp_path / "report.html")
    driver.wait_for_job()
    cells = "".join(f"<td>{cell}</td>" for cell in page_with_field_sheet.label_table.rows[0])
    assert page_with_field_sheet.label_table.rows[0][1] == "1"
    assert cells in (tmp_path / "report.html").read_text()
