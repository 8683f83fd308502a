from app.domain.records import Box
from app.workflows.annotation import boxes
from app.workflows.annotation.decisions import confirm_boxes
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection


def test_update_box_hides_detection_that_it_no_longer_overlaps(project, survey_builder):
    survey_builder.add_image(FakeDetection(species="okapi"))
    annotation_id = boxes.update_box(
        project, list_results(project)[0].boxes[0], Box(200, 100, 50, 50)
    )
    (result_box,) = list_results(project)[0].boxes
    assert result_box.box == Box(200, 100, 50, 50)
    assert boxes.get_manual_boxes(project, [annotation_id, 999]) == [result_box, None]


def test_remove_example_image_retains_review_decisions(project, survey_builder):
    image_id = survey_builder.add_image(FakeDetection(species="okapi"))
    confirm_boxes(project, list_results(project)[0].boxes)
    boxes.add_box(project, image_id, "bongo", Box(200, 100, 50, 50))
    boxes.remove_example_image(project, image_id)
    (result,) = list_results(project)
    assert [(box.label, box.is_reviewed) for box in result.boxes] == [("okapi", True)]
    assert boxes.list_example_images(project) == []
