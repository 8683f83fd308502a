"""Weighted loss terms are compared as ratios, so the tests do not depend on the weights."""

import math

import pytest

from detector.models.ar_fsod.loss import LOCATIONS_PER_OBJECT, assign_location_targets, quality_loss
from tests.support.factories.training_data import make_proposals, make_targets

LN3 = math.log(3)  # sigmoid(ln 3) = 3/4
LEFT, CENTER, RIGHT = [0, 0, 20, 20], [40, 0, 60, 20], [80, 0, 100, 20]
TOP_HALF = [0, 0, 20, 10]  # IoU 1/2 with LEFT


def test_assignment_gives_the_best_location_its_iou_and_its_gt_box():
    proposals = make_proposals(CENTER, RIGHT, TOP_HALF)

    assigned = assign_location_targets(proposals, 0, make_targets(LEFT, CENTER))

    assert assigned.quality.tolist() == pytest.approx([1, 0, 0.5])
    assert assigned.boxes[[0, 2]].tolist() == [CENTER, LEFT]
    assert assigned.valid_mask.all()


def test_assignment_keeps_the_top_k_locations_with_quality_increasing_in_iou():
    boxes = [[0, 0, 20, 20 + error] for error in range(LOCATIONS_PER_OBJECT + 2)]
    proposals = make_proposals(*boxes, points=[[10, 10]] * len(boxes))

    quality = assign_location_targets(proposals, 0, make_targets(LEFT)).quality

    assert (quality > 0).tolist() == [True] * LOCATIONS_PER_OBJECT + [False] * 2
    assert (quality[:LOCATIONS_PER_OBJECT].diff() < 0).all()


def test_assignment_excludes_locations_outside_the_gt_box():
    proposals = make_proposals(LEFT, TOP_HALF, points=[[50, 50], [10, 10]])

    quality = assign_location_targets(proposals, 0, make_targets(LEFT)).quality

    assert quality.tolist() == pytest.approx([0, 0.5])


def test_assignment_resolves_overlapping_gt_boxes_by_iou():
    targets = make_targets(LEFT, [0, 0, 16, 10])

    assigned = assign_location_targets(make_proposals(TOP_HALF), 0, targets)

    assert assigned.quality.item() == pytest.approx(16 / 20)
    assert assigned.boxes.tolist() == [[0, 0, 16, 10]]


def test_assignment_gives_a_location_to_a_box_between_location_centers():
    proposals = make_proposals([0, 0, 7, 7], [7, 0, 14, 7])

    quality = assign_location_targets(proposals, 0, make_targets([5, 5, 7, 7])).quality

    assert quality.tolist() == pytest.approx([4 / 49, 0])


def test_quality_loss_objectness_is_cross_entropy_against_iou():
    proposals = make_proposals(TOP_HALF, CENTER, RIGHT, logits=[-LN3, LN3, 0.0])

    quality_loss(proposals, [make_targets(LEFT)]).backward()

    # The gradient is the probability minus the target: (1/4 - 1/2, 3/4 - 0, 1/2 - 0).
    gradients = proposals.logits.grad[0]
    assert gradients[2] > 0
    assert (gradients / gradients[2]).tolist() == pytest.approx([-0.5, 1.5, 1])


def test_quality_loss_box_term_is_giou_weighted_by_quality():
    # At a logit of 0, the objectness term is the same for any target.
    exact, half, corner = (
        quality_loss(make_proposals(box, points=[[10, 10]]), [make_targets(LEFT)]).item()
        for box in (LEFT, TOP_HALF, [10, 10, 30, 30])
    )

    # The corner box has an IoU of 100/700, and 200 of the enclosing box's 900 pixels are uncovered.
    expected = (1 / 7 * (1 - 1 / 7 + 2 / 9)) / (1 / 2 * (1 - 1 / 2))
    assert half > exact
    assert (corner - exact) / (half - exact) == pytest.approx(expected, rel=1e-5)


def test_quality_loss_is_normalized_by_object_count_and_batch_size():
    expected = quality_loss(make_proposals(LEFT), [make_targets(LEFT)]).item()

    two_objects = quality_loss(make_proposals(LEFT, CENTER), [make_targets(LEFT, CENTER)])
    two_images = quality_loss(make_proposals(LEFT, batch_size=2), [make_targets(LEFT)] * 2)

    assert [two_objects.item(), two_images.item()] == pytest.approx([expected, expected])


@pytest.mark.parametrize("boxes", [[], [LEFT]], ids=["no boxes", "one box"])
def test_quality_loss_penalizes_background_but_not_ignored_locations(boxes):
    proposals = make_proposals(TOP_HALF, CENTER, RIGHT)

    quality_loss(proposals, [make_targets(*boxes, ignored_boxes=[CENTER])]).backward()

    assert proposals.logits.grad[0, 1] == 0
    assert proposals.logits.grad[0, 2] > 0
    assert not proposals.boxes.grad[0, 1:].any()


def test_quality_loss_keeps_positives_inside_ignored_boxes():
    proposals = make_proposals(LEFT)

    quality_loss(proposals, [make_targets(LEFT, ignored_boxes=[[0, 0, 100, 100]])]).backward()

    assert proposals.logits.grad.item() < 0


def test_quality_loss_uses_separate_targets_per_image():
    proposals = make_proposals(LEFT, CENTER, batch_size=3)
    targets = [make_targets(LEFT), make_targets(), make_targets(CENTER, ignored_boxes=[LEFT])]

    quality_loss(proposals, targets).backward()

    assert proposals.logits.grad.sign().tolist() == [[-1, 1], [1, 1], [0, -1]]
