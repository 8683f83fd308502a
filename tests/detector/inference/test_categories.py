import pytest
import torch

from detector.config.inference import INFERENCE_CONFIGS
from detector.config.model import (
    ANIMAL,
    AR_FSOD,
    OREFSDET,
    PERSON,
    PRIVACY_SCORE_THRESHOLD,
    VEHICLE,
)
from detector.inference.categories import apply_category_predictions
from detector.models.category_classifier import CategoryPredictions
from tests.support.factories.detections import build_detections

THRESHOLD = 0.15
BOX = [0, 0, 10, 10]
CERTAIN_ANIMAL, CERTAIN_PERSON, CERTAIN_VEHICLE, CERTAIN_BACKGROUND = torch.eye(4).tolist()


def classify_first_box(
    detections, probabilities, person_probability=0.0, is_species=False, architecture=OREFSDET
):
    return apply_category_predictions(
        detections,
        torch.tensor([0]),
        CategoryPredictions(torch.tensor([probabilities]), torch.tensor([person_probability])),
        torch.tensor([is_species]),
        THRESHOLD,
        INFERENCE_CONFIGS[architecture],
    )


@pytest.mark.parametrize(
    ("detected", "probabilities", "expected"),
    [
        (ANIMAL, CERTAIN_PERSON, PERSON),
        (ANIMAL, CERTAIN_VEHICLE, VEHICLE),
        (ANIMAL, [0.35, 0.65, 0, 0], ANIMAL),
        (ANIMAL, [0.1, 0, 0.3, 0.6], ANIMAL),
        (PERSON, [0.4, 0.3, 0, 0.3], ANIMAL),
        (VEHICLE, [0.2, 0, 0.1, 0.7], ANIMAL),
        (PERSON, [0.2, 0.3, 0, 0.5], PERSON),
    ],
)
def test_leaving_the_animal_category_needs_more_evidence_than_entering_it(
    detected, probabilities, expected
):
    result = classify_first_box(build_detections((BOX, 0.8, detected)), probabilities)

    assert result.categories.tolist() == [expected]
    assert (result.person_scores.item() >= THRESHOLD) == (expected == PERSON)


@pytest.mark.parametrize(
    ("probabilities", "person_probability", "expected_private"),
    [(CERTAIN_ANIMAL, 0.1, False), (CERTAIN_ANIMAL, 0.9, True), (CERTAIN_VEHICLE, 0.0, True)],
    ids=["animal", "rider", "driver"],
)
def test_person_score_remains_only_where_a_person_is_plausible(
    probabilities, person_probability, expected_private
):
    detections = build_detections((BOX, 0.8))

    result = classify_first_box(detections, probabilities, person_probability)

    assert detections.person_scores.item() >= PRIVACY_SCORE_THRESHOLD
    assert (result.person_scores.item() >= PRIVACY_SCORE_THRESHOLD) == expected_private


@pytest.mark.parametrize(
    ("architecture", "score", "expected_detected"),
    [(OREFSDET, 0.15, False), (OREFSDET, 0.39, False), (OREFSDET, 0.4, True), (AR_FSOD, 0.2, True)],
)
def test_only_weak_fast_boxes_are_demoted_as_background(architecture, score, expected_detected):
    detections = build_detections((BOX, score))

    result = classify_first_box(detections, CERTAIN_BACKGROUND, architecture=architecture)

    if expected_detected:
        assert torch.equal(result.scores, detections.scores)
    else:
        assert THRESHOLD / 3 < result.scores.item() < THRESHOLD


@pytest.mark.parametrize("probabilities", [CERTAIN_PERSON, CERTAIN_VEHICLE, CERTAIN_BACKGROUND])
def test_trained_species_keeps_category_and_score_but_can_be_private(probabilities):
    detections = build_detections((BOX, 0.3))

    result = classify_first_box(detections, probabilities, is_species=True)

    assert result.categories.tolist() == [ANIMAL]
    assert torch.equal(result.scores, detections.scores)
    is_private = result.person_scores.item() >= PRIVACY_SCORE_THRESHOLD
    assert is_private == (probabilities == CERTAIN_PERSON)


def test_unclassified_box_loses_only_its_person_score():
    detections = build_detections((BOX, 0.8), (BOX, 0.1, VEHICLE))

    result = classify_first_box(detections, CERTAIN_ANIMAL)

    assert result.categories.tolist() == [ANIMAL, VEHICLE]
    assert torch.equal(result.scores, detections.scores)
    assert result.person_scores.tolist() == [0, 0]
