import pytest
from PySide6.QtWidgets import QApplication

from tests.support.gui_pages import open_results_page


@pytest.fixture
def dialog(driver, project, survey_builder):
    """The Deployments dialog, with three images at `ridge` (selected) and three at `river`."""
    open_results_page(driver, project, survey_builder)
    driver.click_button("Deployments")
    driver.wait_until_idle()
    return QApplication.activeModalWidget()
