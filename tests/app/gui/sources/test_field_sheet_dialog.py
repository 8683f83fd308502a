import pytest
from PySide6.QtWidgets import QApplication

from tests.support.gui_pages import FIELD_SHEET_CSV, open_results_page, write_field_sheet


@pytest.fixture
def page(driver, project, survey_builder):
    return open_results_page(driver, project, survey_builder)


@pytest.fixture
def field_sheet_path(tmp_path):
    return write_field_sheet(tmp_path)


def test_import_requires_date_order_and_replaces_estimated_effort(driver, page, field_sheet_path):
    assert page.label_table.rows[0][2].startswith("≈")
    driver.drop_path(field_sheet_path)
    driver.click_button("Import")
    assert "What does “01/03/2026” in row 3 mean?" in driver.get_visible_text()
    driver.click_button("01 March")
    driver.click_button("Import")
    driver.wait_until_idle()
    assert page.label_table.rows[0][:4] == ("okapi", "2", "10.00", "1")
    assert [row[:4] for row in page.station_table.rows] == [
        ("ridge", "10.0", "1", "10.00"),
        ("river", "10.0", "1", "10.00"),
    ]
    driver.press_keys("Ctrl+Z")
    assert page.label_table.rows[0][2].startswith("≈")


def test_invalid_row_blocks_import_until_corrected_file_is_reloaded(driver, page, field_sheet_path):
    valid_csv = FIELD_SHEET_CSV.replace("01/03/2026", "2026-03-01").replace(
        "11/03/2026", "2026-03-11"
    )
    field_sheet_path.write_text(valid_csv.replace("1,39876", "154321"))
    driver.drop_path(field_sheet_path)
    dialog = QApplication.activeModalWidget()
    assert (dialog.table.rows[0][0], "154321" in dialog.table.rows[0][-1]) == ("4", True)
    driver.click_button("Import")
    assert dialog.isVisible()
    field_sheet_path.write_text(valid_csv)
    driver.click_button("Read it again")
    driver.click_button("Import")
    driver.wait_until_idle()
    assert "20.0 trap nights" in driver.get_visible_text()
