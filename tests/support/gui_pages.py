"""Set-up and inspection helpers that the tests of several GUI pages share."""

from datetime import datetime

from app.workflows.annotation.boxes import add_image_to_examples
from app.workflows.annotation.decisions import confirm_boxes
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection

# The dates are ambiguous: 1 March or 3 January.
FIELD_SHEET_CSV = """Ituri survey
Station;Latitude;Longitude;Setup date;Retrieval date
Ridge;1,41234;28,53123;01/03/2026;11/03/2026
river;1,39876;28,57234;01/03/2026;11/03/2026
"""


def open_label_page(driver, project, survey_builder):
    """Open the Label page on one example image without detections, and return the image's id."""
    image_id = survey_builder.add_image()
    add_image_to_examples(project, image_id)
    driver.show_project(project, "Label")
    return image_id


def open_results_page(driver, project, survey_builder):
    """Open and return the Results page of a survey of six images at two stations.

    Image 4 is confirmed, image 5 lies outside the dates of `FIELD_SHEET_CSV`, and 6 is undated.
    """
    okapi = FakeDetection(species="okapi")
    second_okapi = FakeDetection((200, 20, 80, 80), species="okapi")
    survey_builder.add_image(okapi, time=datetime(2026, 3, 2, 21, 50))
    survey_builder.add_image(okapi, second_okapi, time=datetime(2026, 3, 2, 22, 10))
    survey_builder.add_image(okapi, time=datetime(2026, 3, 2, 22, 30))
    survey_builder.add_image(okapi, station="river", time=datetime(2026, 3, 5, 6))
    survey_builder.add_image(FakeDetection(), station="river", time=datetime(2026, 3, 20, 6))
    survey_builder.add_image(okapi, station="river")
    confirm_boxes(project, list_results(project)[3].boxes)
    return driver.show_project(project, "Results")


def write_field_sheet(directory, text=FIELD_SHEET_CSV):
    path = directory / "sheet.csv"
    path.write_text(text)
    return path


def import_field_sheet(driver, directory):
    """Import `FIELD_SHEET_CSV` through the dialog, with day-first dates."""
    driver.drop_path(write_field_sheet(directory))
    driver.click_button("01 March")
    driver.click_button("Import")
    driver.wait_until_idle()


def get_overlay_captions(page):
    return [overlay.caption for overlay in page.editor.overlays.values()]


def get_listed_ids(review_page):
    return review_page.grid.tile_model.keys.tolist()


def list_tile_titles(tile_view):
    model = tile_view.tile_model
    return [model.create_tile(model.get_item(row)).title for row in range(len(model.keys))]


def show_all_bursts(driver):
    """Set the Review page's filter to every burst, in scan order."""
    filter_bar = driver.page.filter_bar
    driver.select_combo_item(filter_bar.content_combo, "All")
    driver.select_combo_item(filter_bar.review_state_combo, "Reviewed or not")
    driver.select_combo_item(filter_bar.order_combo, "Scan order")
    driver.press_keys("Home")


def open_frames(driver):
    """Open and return the frames of the first burst on the Review page, with no filter."""
    show_all_bursts(driver)
    driver.press_keys("Return")
    return driver.page.frames


def get_stored_labels(project):
    """Return one string of labels per image, with the reviewed labels in upper case."""
    return [
        " ".join(box.label.upper() if box.is_reviewed else box.label for box in result.boxes)
        or ("BLANK" if result.is_confirmed_blank else "blank")
        for result in list_results(project)
    ]
