import pytest

from app.catalogue.tables.annotations import BoxAnnotation
from app.domain.filters import ResultFilter
from app.domain.records import Box, Status
from app.workflows.annotation.boxes import add_box
from tests.support.factories.examples import list_results
from tests.support.factories.surveys import FakeDetection


@pytest.fixture(autouse=True)
def scanned_image(survey_builder):
    """An accepted okapi, an okapi below its species threshold, and a low-scoring person."""
    survey_builder.add_image(
        FakeDetection((0, 0, 100, 100), 0.9, species="okapi"),
        FakeDetection((200, 0, 100, 100), 0.6, species="okapi", species_score=0.1),
        FakeDetection((0, 120, 100, 100), 0.15, "person"),
        person_score=0.15,
    )


def add_rejection(project, box):
    with project.history.record_edit("Reject") as session:
        session.add(BoxAnnotation(image_id=1, kind="animal", rejected=True, **vars(box)))


def list_labels(project, threshold=None):
    (result,) = list_results(project, ResultFilter(threshold=threshold))
    return [(box.label, box.nearest_species, box.is_reviewed) for box in result.boxes]


def test_unaccepted_species_prediction_falls_back_to_animal(project):
    assert list_labels(project) == [("okapi", "okapi", False), ("animal", "okapi", False)]


def test_filter_threshold_overrides_model_threshold(project):
    assert [label for label, _, _ in list_labels(project, 0.1)] == ["okapi", "animal", "person"]
    assert list_labels(project, 0.95) == []


def test_low_person_score_sets_privacy_flag_at_any_threshold(project):
    (result,) = list_results(project, ResultFilter(threshold=0.95))
    assert (result.status, result.may_hold_person) == (Status.BLANK, True)


def test_manual_box_overrides_overlapping_detection_and_ignores_threshold(project):
    add_box(project, 1, "bongo", Box(210, 5, 100, 100))
    assert list_labels(project) == [("bongo", "bongo", True), ("okapi", "okapi", False)]
    assert list_labels(project, 1.0) == [("bongo", "bongo", True)]


def test_rejection_hides_only_detections_above_iou_threshold(project):
    add_rejection(project, Box(33, 0, 100, 100))  # IoU 67/133 with the first detection
    add_rejection(project, Box(234, 0, 100, 100))  # IoU 66/134 with the second detection
    assert list_labels(project) == [("animal", "okapi", False)]
