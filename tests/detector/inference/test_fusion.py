import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.config.inference import INFERENCE_CONFIGS
from detector.config.model import ANIMAL, AR_FSOD, CATEGORIES, PERSON
from detector.inference.fusion import (
    decay_overlapping_scores,
    fuse_detections,
    fuse_fine_tuned_detections,
    transfer_person_scores,
)
from tests.support.factories.detections import build_detections

CONFIG = INFERENCE_CONFIGS[AR_FSOD]

property_settings = settings(derandomize=True, max_examples=60, deadline=None)
origins, lengths = st.integers(0, 60), st.integers(5, 60)
box_strategy = st.builds(
    lambda x, y, w, h: [x, y, x + w, y + h], origins, origins, lengths, lengths
)
detections_strategy = st.lists(
    st.tuples(box_strategy, st.floats(0.02, 1), st.integers(0, 2)), max_size=6
).map(lambda rows: build_detections(*rows))


def test_fuse_detections_averages_matches_and_scales_unmatched_only_where_covered():
    primary = build_detections(
        ([0, 0, 10, 10], 0.8), ([50, 0, 60, 10], 0.4), ([90, 0, 99, 10], 0.4)
    )
    secondary = build_detections(([0, 50, 10, 60], 0.6), ([2, 0, 12, 10], 0.4))
    covered_mask = torch.tensor([True, True, False])

    fused = fuse_detections(primary, secondary, 0.75, covered_mask, CONFIG.match_iou_threshold)

    assert fused.scores.tolist() == pytest.approx([0.2 + 0.3, 0.1, 0.4, 0.45])
    assert fused.boxes[0].tolist() == pytest.approx([1.2, 0, 11.2, 10])


def test_fuse_detections_matches_one_to_one():
    primary = build_detections(([0, 0, 10, 10], 0.8), ([3, 0, 13, 10], 0.8))
    secondary = build_detections(([1, 0, 11, 10], 0.8))
    covered_mask = torch.tensor([True, True])

    fused = fuse_detections(primary, secondary, 0.5, covered_mask, CONFIG.match_iou_threshold)

    assert fused.scores.tolist() == pytest.approx([0.8, 0.4])


def test_decay_lowers_only_boxes_overlapping_higher_score_of_same_category():
    detections = build_detections(
        ([0, 0, 100, 100], 0.9),
        ([10, 10, 30, 30], 0.5),
        ([90, 50, 110, 70], 0.4),
        ([200, 0, 220, 20], 0.3),
        ([40, 0, 60, 30], 0.2, PERSON),
    )

    decayed = decay_overlapping_scores(detections, CONFIG)

    assert decayed.scores.tolist() == pytest.approx([0.9, 0.3, 0.4 * 0.7, 0.5**2, 0.2])


@property_settings
@given(detections_strategy)
def test_decay_preserves_top_score(detections):
    decayed = decay_overlapping_scores(detections, CONFIG)

    assert decayed.scores[:1].tolist() == sorted(detections.scores.tolist())[-1:]


@property_settings
@given(detections_strategy, detections_strategy)
def test_fuse_fine_tuned_detections_preserves_base_detections(base, fine_tuned):
    fused = fuse_fine_tuned_detections(base, fine_tuned, threshold=0.2, config=CONFIG)

    for category in range(len(CATEGORIES)):
        base_count, fused_count = (
            ((detections.scores >= 0.2) & (detections.categories == category)).sum()
            for detections in (base, fused)
        )
        assert fused_count >= base_count if category == ANIMAL else fused_count == base_count
    assert max([0, *fused.person_scores.tolist()]) == max([0, *base.person_scores.tolist()])
    assert (fused.scores.diff() <= 0).all()


def test_fuse_fine_tuned_detections_adds_animal_missed_by_base():
    fine_tuned = build_detections(([0, 0, 9, 9], 0.7))

    fused = fuse_fine_tuned_detections(build_detections(), fine_tuned, threshold=0.2, config=CONFIG)

    assert fused.boxes.tolist() == [[0, 0, 9, 9]]
    assert fused.scores[0] >= 0.2


def test_transfer_person_scores_moves_score_of_suppressed_box_to_its_suppressor():
    boxes = torch.tensor([[50, 50, 60, 60], [0, 0, 10, 10], [0, 0, 10, 11]]).float()

    scores = transfer_person_scores(boxes, torch.tensor([0, 0, 0.5]), torch.tensor([0, 1]))

    assert scores[:2].tolist() == [0, 0.5]
