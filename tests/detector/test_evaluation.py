"""COCO AP is the mean, over recalls r = 0, 0.01, ..., 1, of the best precision at recall >= r."""

import pytest
import torch

from detector.evaluation import (
    AveragePrecision,
    ScoredBox,
    compute_average_precision,
    compute_proposal_quality,
    compute_voc07_ap50,
)

FIRST_XYWH, SECOND_XYWH, BACKGROUND_XYWH = (0, 0, 100, 100), (200, 0, 100, 100), (0, 500, 100, 100)
CROWD = ScoredBox(0, "okapi", (1000, 0, 500, 500), is_crowd=True)
INSIDE_CROWD_XYWH = (1100, 100, 50, 50)


def make_box(xywh, score=1.0, image_id=0):
    return ScoredBox(image_id, "okapi", xywh, score)


def compute_ap50(gt_boxes, predictions):
    return compute_average_precision(gt_boxes, predictions)["okapi"].ap50


@pytest.mark.parametrize(
    ("xywh", "threshold_count"),
    [
        (FIRST_XYWH, 10),
        ((0, 0, 100, 72), 5),  # 0.72 meets 0.5 to 0.7
        ((20, 0, 100, 90), 3),  # 7200 / (10000 + 9000 - 7200) = 0.61
        ((0, 0, 200, 100), 1),  # exactly 0.5
        ((34, 0, 100, 100), 0),  # 66 / 134 = 0.49
    ],
)
def test_average_precision_counts_iou_thresholds_met(xywh, threshold_count):
    result = compute_average_precision([make_box(FIRST_XYWH)], [make_box(xywh)])["okapi"]

    assert result.ap == pytest.approx(10 * threshold_count)
    assert result.ap50 == pytest.approx(100 if threshold_count else 0)


def test_average_precision_false_negative_limits_recall():
    gt_boxes = [make_box(FIRST_XYWH), make_box(SECOND_XYWH)]

    # Recall stops at 1 / (1 + 1), which covers 51 of the 101 points.
    assert compute_ap50(gt_boxes, [make_box(FIRST_XYWH)]) == pytest.approx(100 * 51 / 101)


def test_average_precision_penalizes_only_false_positives_ranked_above_a_match():
    predictions = [
        make_box(BACKGROUND_XYWH, 0.1),
        make_box(FIRST_XYWH, 0.5),
        make_box(BACKGROUND_XYWH, 0.9),
        make_box(SECOND_XYWH, 0.8),
    ]

    assert compute_ap50([make_box(FIRST_XYWH)], predictions) == pytest.approx(100 * 1 / (1 + 2))


def test_average_precision_interpolates_precision_at_101_recalls():
    gt_boxes = [make_box(FIRST_XYWH, image_id=image_id) for image_id in range(4)]
    predictions = [
        make_box(FIRST_XYWH, 0.9, image_id=0),  # recall 1/4, precision 1
        make_box(BACKGROUND_XYWH, 0.8, image_id=0),
        make_box(BACKGROUND_XYWH, 0.7, image_id=3),
        make_box(FIRST_XYWH, 0.6, image_id=1),  # recall 2/4, precision 2/4, interpolated to 3/5
        make_box(FIRST_XYWH, 0.5, image_id=2),  # recall 3/4, precision 3/5
    ]

    expected = 100 * (26 * 1 + 50 * 3 / 5 + 25 * 0) / 101
    assert compute_ap50(gt_boxes, predictions) == pytest.approx(expected)


def test_average_precision_counts_duplicate_as_false_positive():
    gt_boxes = [make_box(FIRST_XYWH), make_box(SECOND_XYWH)]
    predictions = [make_box(FIRST_XYWH, 0.9), make_box(FIRST_XYWH, 0.8), make_box(SECOND_XYWH, 0.7)]

    assert compute_ap50(gt_boxes, predictions) == pytest.approx(100 * (51 * 1 + 50 * 2 / 3) / 101)


def test_average_precision_counts_box_on_blank_image_as_false_positive():
    predictions = [make_box(FIRST_XYWH, 0.9, image_id=7), make_box(FIRST_XYWH, 0.5)]

    assert compute_ap50([make_box(FIRST_XYWH)], predictions) == pytest.approx(50)


def test_average_precision_scores_only_ground_truth_classes_separately():
    gt_boxes = [
        make_box(FIRST_XYWH),
        ScoredBox(0, "bongo", SECOND_XYWH),
        ScoredBox(1, "bongo", SECOND_XYWH),
    ]
    predictions = [
        make_box(FIRST_XYWH, 0.5),
        make_box(SECOND_XYWH, 0.9),
        ScoredBox(0, "duiker", FIRST_XYWH),
    ]

    results = compute_average_precision(gt_boxes, predictions)

    assert {name: (result.ap50, result.gt_box_count) for name, result in results.items()} == {
        "okapi": (pytest.approx(50), 1),
        "bongo": (0, 2),
    }


def test_average_precision_is_zero_without_predictions():
    results = compute_average_precision([make_box(FIRST_XYWH)], [])

    assert results == {"okapi": AveragePrecision(0, 0, gt_box_count=1)}


@pytest.mark.parametrize("gt_boxes", [[], [CROWD]], ids=["empty", "only-crowd"])
def test_average_precision_is_empty_without_ground_truth(gt_boxes):
    assert compute_average_precision(gt_boxes, [make_box(INSIDE_CROWD_XYWH)]) == {}


def test_average_precision_ignores_predictions_inside_crowd():
    predictions = [
        make_box(INSIDE_CROWD_XYWH, 0.9),
        make_box(INSIDE_CROWD_XYWH, 0.8),
        make_box(FIRST_XYWH, 0.5),
    ]

    assert compute_ap50([make_box(FIRST_XYWH), CROWD], predictions) == pytest.approx(100)


def test_average_precision_excludes_crowd_from_recall():
    gt_boxes = [make_box(FIRST_XYWH), CROWD]

    assert compute_average_precision(gt_boxes, [make_box(CROWD.xywh)]) == {
        "okapi": AveragePrecision(0, 0, gt_box_count=1)
    }
    assert compute_ap50(gt_boxes, [make_box(FIRST_XYWH)]) == pytest.approx(100)


def test_average_precision_writes_nothing_to_stdout(capsys):
    compute_average_precision([make_box(FIRST_XYWH)], [make_box(FIRST_XYWH)])

    assert capsys.readouterr().out == ""


def make_voc_box(image_id, left, score=1.0, is_difficult=False):
    return ScoredBox(image_id, "cow", (left, 0.0, 10.0, 10.0), score, is_difficult)


VOC_GT_BOXES = [
    make_voc_box(0, 0),
    make_voc_box(0, 50),
    make_voc_box(1, 0),
    make_voc_box(2, 0),
    make_voc_box(1, 50, is_difficult=True),
]


def test_voc07_ap50_matches_worked_example():
    predictions = [
        make_voc_box(0, 51, 0.5),  # true positive: recall 3/4, precision 3/6
        make_voc_box(0, 0, 0.9),  # true positive: recall 1/4, precision 1/1
        make_voc_box(1, 50, 0.85),  # ignored: matches the difficult box
        make_voc_box(0, 1, 0.8),  # false positive: duplicate
        make_voc_box(1, 2, 0.7),  # true positive: recall 2/4, precision 2/3
        make_voc_box(2, 4, 0.65),  # false positive: IoU of 6/14
        make_voc_box(3, 0, 0.6),  # false positive: blank image
    ]

    # Precision is 1 at recalls 0 to 0.2, 2/3 at 0.3 to 0.5, 1/2 at 0.6 and 0.7, and 0 above.
    assert compute_voc07_ap50(VOC_GT_BOXES, predictions) == pytest.approx(100 * (3 + 2 + 1) / 11)


def test_voc07_ap50_is_100_for_perfect_and_0_for_no_predictions():
    assert compute_voc07_ap50(VOC_GT_BOXES, VOC_GT_BOXES[:4]) == pytest.approx(100)
    assert compute_voc07_ap50(VOC_GT_BOXES, []) == 0


GT_BOXES = torch.tensor([[0.0, 0, 10, 10], [10, 0, 20, 10]])
PROPOSALS = torch.tensor(
    [
        [0.0, 0, 10, 5],  # IoU 1/2 with the first
        [50, 50, 60, 60],  # no overlap
        [8, 0, 18, 10],  # IoU 20/180 with the first and 80/120 with the second
    ]
)
CONFIDENCES = torch.tensor([0.4, 0.7, 0.9])


def test_proposal_quality_is_mean_of_confidence_times_best_iou():
    expected = (0.4 * 1 / 2 + 0.7 * 0 + 0.9 * 2 / 3) / 3

    assert compute_proposal_quality(PROPOSALS, CONFIDENCES, GT_BOXES) == pytest.approx(expected)


def test_proposal_quality_uses_only_top_k_proposals():
    quality = compute_proposal_quality(PROPOSALS, CONFIDENCES, GT_BOXES, top_k=2)

    assert quality == pytest.approx((0.6 + 0) / 2)


def test_proposal_quality_is_zero_without_proposals_or_ground_truth():
    assert compute_proposal_quality(PROPOSALS[:0], CONFIDENCES[:0], GT_BOXES) == 0
    assert compute_proposal_quality(PROPOSALS, CONFIDENCES, GT_BOXES[:0]) == 0
