from app.domain.records import Box
from app.workflows.annotation.boxes import add_image_to_examples, list_manual_boxes
from tests.support.factories.surveys import FakeDetection
from tests.support.gui_pages import get_overlay_captions
from tests.support.helpers import list_single_animal_images


def test_shortcuts_accept_and_decline_suggestions(driver, project, survey_builder):
    add_image_to_examples(
        project,
        survey_builder.add_image(*(FakeDetection((80 * index, 0, 60, 60)) for index in range(4))),
    )
    driver.show_project(project, "Label")
    driver.press_keys("Return")
    assert get_overlay_captions(driver.page) == ["okapi", *3 * ["suggested"]]
    driver.drag_mouse((100, 30), (100, 30))
    driver.press_keys("Del, 2, A")
    assert get_overlay_captions(driver.page) == ["okapi", "bongo", "bongo"]


def test_accepting_suggestion_on_unscanned_image_prompts_for_species(driver, project):
    path, bbox, _ = list_single_animal_images("zebra")[0]
    driver.show_project(project, "Label")
    driver.click_button("Add photos", path)
    assert driver.wait_for_job() == "Added 1 photo."
    driver.press_keys("Return")
    driver.submit_species_dialog("zebra")
    (box,) = list_manual_boxes(project, 1)
    assert (box.label, box.box.compute_iou(Box(*bbox)) > 0.6) == ("zebra", True)
