import math
from dataclasses import replace

import pytest
import torch

from detector.config.inference import INFERENCE_CONFIGS
from detector.config.model import ANIMAL, AR_FSOD, PERSON
from detector.models.two_stage import postprocess_detections

CONFIG = INFERENCE_CONFIGS[AR_FSOD]
LN3 = math.log(3)  # sigmoid(ln 3) = 3/4
LEFT_BOX, MIDDLE_BOX, RIGHT_BOX = [0, 0, 20, 20], [40, 0, 60, 20], [80, 0, 100, 20]
MASKED_LOGIT = -1e4


def make_animal_logits(logit):
    """Return category and background logits whose foreground probability is sigmoid(`logit`)."""
    return [5 + CONFIG.presence_temperature * logit, MASKED_LOGIT, MASKED_LOGIT, 5]


def postprocess_rows(*rows, config=CONFIG):
    """Postprocess `rows` of (box, objectness, logits)."""
    columns = (torch.tensor(column).float() for column in zip(*rows, strict=True))
    return postprocess_detections(*columns, config)


def test_postprocess_scores_by_geometric_mean_and_sorts_descending():
    detections = postprocess_rows(
        (LEFT_BOX, 0.64, make_animal_logits(-LN3)),
        (MIDDLE_BOX, 0.48, make_animal_logits(LN3)),
        (RIGHT_BOX, 0.5, make_animal_logits(0)),
    )

    # The square roots of 0.48 * 3/4, 0.5 * 1/2 and 0.64 * 1/4.
    assert detections.scores.tolist() == pytest.approx([0.6, 0.5, 0.4])
    assert detections.boxes.tolist() == [MIDDLE_BOX, RIGHT_BOX, LEFT_BOX]


def test_postprocess_sums_category_odds_into_score():
    # The odds are 2 + 1 + 1 to 4.
    detections = postprocess_rows((LEFT_BOX, 0.72, [math.log(2), 0, 0, math.log(4)]))

    assert detections.scores.item() == pytest.approx(0.6)
    # The person category has a probability of 1/4, whose square root scales the score.
    assert detections.person_scores.item() == pytest.approx(0.3)


@pytest.mark.parametrize(("offset", "category"), [(-0.1, ANIMAL), (0.1, PERSON)])
def test_postprocess_assigns_animal_unless_other_logit_exceeds_bias(offset, category):
    logits = [0, CONFIG.animal_logit_bias + offset, MASKED_LOGIT, 0]

    assert postprocess_rows((LEFT_BOX, 1, logits)).categories.tolist() == [category]


@pytest.mark.parametrize(("iou_offset", "box_count"), [(0.01, 1), (-0.01, 2)])
def test_postprocess_applies_nms_by_combined_score(iou_offset, box_count):
    overlapping_box = [0, 0, 20, 20 * (CONFIG.nms_iou_threshold + iou_offset)]

    detections = postprocess_rows(
        (overlapping_box, 0.9, make_animal_logits(-LN3)), (LEFT_BOX, 0.5, make_animal_logits(LN3))
    )

    assert (len(detections.boxes), detections.boxes[0].tolist()) == (box_count, LEFT_BOX)


def test_postprocess_drops_low_scores_and_subpixel_boxes():
    # With a foreground probability of 1/2, this objectness gives exactly the minimum score.
    min_objectness = 2 * CONFIG.min_score**2

    detections = postprocess_rows(
        (LEFT_BOX, 0.9 * min_objectness, make_animal_logits(0)),
        (MIDDLE_BOX, 1.1 * min_objectness, make_animal_logits(0)),
        ([80, 0, 80.5, 20], 1, make_animal_logits(0)),
    )

    assert detections.boxes.tolist() == [MIDDLE_BOX]


def test_postprocess_multiplies_score_odds_by_scale():
    config = replace(CONFIG, score_odds_scale=3)

    detections = postprocess_rows((LEFT_BOX, 1 / 8, make_animal_logits(0)), config=config)

    # The unscaled score of 1/4 has odds of 1 to 3.
    assert detections.scores == pytest.approx(0.5)
