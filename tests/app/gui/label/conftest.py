import pytest

from app.workflows.annotation.boxes import list_manual_boxes
from tests.support.gui_pages import open_label_page


@pytest.fixture
def get_saved_corners(driver, project, survey_builder):
    """Open the Label page on one image, and return a function that reads its stored boxes."""
    image_id = open_label_page(driver, project, survey_builder)
    # Mouse positions are whole screen pixels, which are not aligned with image pixels.
    return lambda: [
        pytest.approx(box.box.corners, abs=1) for box in list_manual_boxes(project, image_id)
    ]
