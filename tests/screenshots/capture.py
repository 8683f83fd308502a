"""Drive the window through the manual's first survey, and rewrite every screenshot in docs.

xvfb-run -s "-screen 0 1366x768x24" python -m tests.screenshots.capture [OUTPUT_DIRECTORY]

Screens that show third-party images are never written to docs. OUTPUT_DIRECTORY gets all screens.
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image
from PySide6.QtCore import QSettings, Qt
from PySide6.QtWidgets import QApplication, QDialog

from app.domain.crop_groups import Crop
from app.gui.shell.application import open_window
from app.workflows.review.browse import get_result_id, get_results
from detector.utils.process import configure_torch_environment
from tests.screenshots.survey import format_file_name, write_survey
from tests.support.gui_driver import GuiDriver
from tests.support.helpers import PROJECT_ROOT

PICTURES_DIRECTORY = PROJECT_ROOT / "docs" / "pictures"
# Image numbers in the serengeti pool.
ELEPHANT_IMAGES = (63, 57, 56, 31, 46)
GIRAFFE_IMAGES = (11, 13, 6, 8, 33)


class ScreenshotDriver(GuiDriver):
    def __init__(self, window, output_directory):
        super().__init__(window)
        self.output_directory = output_directory
        self.screenshot_count = 0

    def wait_until(self, condition, timeout_seconds=1200, poll_seconds=0.02):
        """Wait with a longer default timeout than the tests, to tolerate a busy machine."""
        super().wait_until(condition, timeout_seconds, poll_seconds)

    def save_screenshot(self, title, docs_name=None):
        """Save the open dialog or else the window, and a paletted copy in docs as `docs_name`."""
        # The first paint requests the thumbnails.
        for _ in range(2):
            self.window.grab()
            self.wait_until_idle()
        dialogs = [dialog for dialog in self.window.findChildren(QDialog) if dialog.isVisible()]
        self.screenshot_count += 1
        path = self.output_directory / f"{self.screenshot_count:02} {title}.png"
        (QApplication.activeModalWidget() or next(iter(dialogs), self.window)).grab().save(
            str(path)
        )
        if docs_name:
            image = Image.open(path).convert("RGB").quantize(method=Image.Quantize.MEDIANCUT)
            image.save(PICTURES_DIRECTORY / docs_name, optimize=True)

    def find_rows(self, tile_view, image_number):
        """Map each row of `tile_view` that shows pool image `image_number` to its item or box."""
        project = self.view.workspace.project
        items = map(tile_view.tile_model.get_item, range(len(tile_view.tile_model.keys)))
        rows = {}
        for row, item in enumerate(item.box if isinstance(item, Crop) else item for item in items):
            (result,) = get_results(project, [get_result_id(project, item.image_id)])
            if result.path.name == format_file_name(image_number):
                rows[row] = item
        return rows

    def select_crops(self, image_numbers):
        """Select the highest-scoring crop of each image on the Find page."""
        modifier = Qt.KeyboardModifier.NoModifier
        for image_number in image_numbers:
            crops = self.find_rows(self.page.grid, image_number)
            row, _ = max(crops.items(), key=lambda item: item[1].score)
            self.click_row(self.page.grid, row, modifier)
            modifier = Qt.KeyboardModifier.ControlModifier

    def select_image(self, image_number):
        (row,) = self.find_rows(self.page.image_list, image_number)
        self.click_row(self.page.image_list, row)


def capture_scan(driver, project_directory, source_directory):
    driver.save_screenshot("welcome")
    driver.drop_path(source_directory, project_directory)
    driver.wait_until(lambda: driver.view and "Scan “" in driver.get_visible_text())
    # Capture before the time estimates appear, since they depend on the machine's load.
    driver.save_screenshot("choosing a detector", "scan.png")
    driver.wait_until(lambda: "Working out" not in driver.get_visible_text())
    driver.save_screenshot("time estimates")
    driver.start_scan()
    driver.wait_until(lambda: driver.page.groups)
    driver.save_screenshot("scanning")
    driver.wait_for_job()
    driver.click_row(driver.page.group_list, 0)


def capture_training(driver):
    driver.select_crops(ELEPHANT_IMAGES)
    driver.press_keys("E")
    driver.save_screenshot("new species")
    driver.submit_species_dialog("elephant", "Loxodonta africana")
    driver.wait_for_job()
    driver.add_species("giraffe")
    driver.select_crops(GIRAFFE_IMAGES)
    driver.press_keys("E")
    driver.wait_for_job()
    driver.click_row(driver.page.species_panel.species_list, 0)
    driver.select_crops([58])
    driver.page.grid.scrollToTop()
    driver.save_screenshot("find")
    driver.press_keys("S")
    driver.save_screenshot("similar")
    driver.open_page("Label")
    driver.select_image(57)
    driver.save_screenshot("label")
    driver.page.tabs.setCurrentIndex(1)
    driver.save_screenshot("gallery")
    driver.click_button("Train")
    driver.wait_for_job()
    driver.save_screenshot("trained", "train.png")


def capture_review(driver):
    driver.click_button("Review the results")
    driver.wait_until_idle()
    driver.save_screenshot("review")
    driver.select_combo_item(driver.page.filter_bar.content_combo, "giraffe")
    driver.press_keys("Y, Y, T")
    driver.save_screenshot("labelled bursts")
    driver.press_keys("Return")
    driver.save_screenshot("frames and boxes")
    driver.press_keys("H")
    driver.save_screenshot("heatmap")
    driver.press_keys("H, Return, Esc")


def capture_verification(driver):
    driver.open_page("Verify")
    driver.save_screenshot("verify")


def capture_results(driver, field_sheet_path):
    driver.drop_path(field_sheet_path)
    driver.wait_until(lambda: "then import" in driver.get_visible_text())
    driver.save_screenshot("field sheet")
    driver.click_button("Import")
    driver.open_page("Results")
    driver.save_screenshot("results", "results.png")


def capture_deployments(driver):
    driver.click_button("Deployments")
    driver.wait_until_idle()
    driver.view.deployments_dialog.resize(1200, 400)
    driver.save_screenshot("deployments")
    for button_text, title in (("Edit", "editing a deployment"), ("Split", "splitting")):
        driver.click_button(button_text)
        driver.save_screenshot(title)
        driver.click_button("Cancel")
    driver.click_button("Close")


def capture_help(driver):
    driver.open_page("Review")
    driver.select_menu_item("Help", "About")
    driver.wait_until(lambda: driver.window.about_dialog.job is None)
    driver.save_screenshot("about")
    driver.click_button("Close")
    QApplication.styleHints().colorSchemeChanged.emit(Qt.ColorScheme.Dark)
    driver.save_screenshot("dark")
    driver.select_menu_item("Help", "Shortcuts")
    driver.save_screenshot("shortcuts")


def main():
    configure_torch_environment()
    with tempfile.TemporaryDirectory() as work_directory:
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, work_directory)
        output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else work_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        source_directory, field_sheet_path = write_survey(Path(work_directory))
        driver = ScreenshotDriver(open_window(QApplication([])), output_directory)
        # The window's hook would show this script's exceptions in a dialog instead of stderr.
        sys.excepthook = sys.__excepthook__
        try:
            capture_scan(driver, Path(work_directory, "Serengeti"), source_directory)
            capture_training(driver)
            capture_review(driver)
            capture_verification(driver)
            capture_results(driver, field_sheet_path)
            capture_deployments(driver)
            capture_help(driver)
        finally:
            driver.window.close_project()


if __name__ == "__main__":
    main()
