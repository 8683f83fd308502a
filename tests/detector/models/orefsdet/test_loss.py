"""The regression term is compared as ratios, so the tests do not depend on its weight."""

import math
from dataclasses import replace

import pytest
import torch

from detector.models.orefsdet.loss import (
    FOCAL_ALPHA,
    FOCAL_BETA,
    GAUSSIAN_SIGMA_FRACTION,
    MAX_SIZE_IN_STRIDES,
    MIN_REGRESSION_HEAT,
    MIN_SIZE_IN_STRIDES,
    calibrate_heatmap_logits,
    compute_object_heatmaps,
    focal_loss,
    heatmap_loss,
)
from tests.support.factories.training_data import make_proposals, make_targets, to_box_tensor

LN3 = math.log(3)  # sigmoid(ln 3) = 3/4
STRIDES = (8, 16, 32)
# Their centers coincide with locations at a stride of 8.
LEFT, CENTER, RIGHT = [10, 10, 30, 30], [210, 10, 230, 30], [410, 10, 430, 30]
TOP_HALF = [10, 10, 30, 20]  # IoU 1/2 with LEFT
# The focal loss at a logit of 0, both at a peak and far from any peak.
ZERO_LOGIT_LOSS = 0.5**FOCAL_ALPHA * math.log(2)


def make_centered_box(x, y, width, height):
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def make_dense_proposals(*strides, box=LEFT):
    """Predict `box` at every location of a 128 x 128 image, on one level for each of `strides`."""
    locations = [
        (x, y, stride)
        for stride in strides
        for y in range(stride // 2, 128, stride)
        for x in range(stride // 2, 128, stride)
    ]
    proposals = make_proposals(*[box] * len(locations), points=[(x, y) for x, y, _ in locations])
    return replace(proposals, strides=torch.tensor(locations)[:, 2].float())


def evaluate_gaussian(dx, dy, width, height):
    """Return the expected heatmap value at a stride of 8, where sigma is at least 4."""
    sigma_x, sigma_y = (max(GAUSSIAN_SIGMA_FRACTION * side, 4) for side in (width, height))
    return math.exp(-((dx / sigma_x) ** 2 + (dy / sigma_y) ** 2) / 2)


@pytest.mark.parametrize("size", [(90, 54), (2, 3)], ids=["large", "smaller than a stride"])
def test_object_heatmap_is_a_gaussian_with_a_unit_peak_at_the_center_location(size):
    proposals = make_dense_proposals(8)

    (heatmap,) = compute_object_heatmaps(proposals, to_box_tensor(make_centered_box(57, 47, *size)))

    expected = [evaluate_gaussian(x - 60, y - 44, *size) for x, y in proposals.points.tolist()]
    assert heatmap.tolist() == pytest.approx(expected, abs=1e-6)
    assert proposals.points[heatmap == 1].tolist() == [[60, 44]]


def test_object_heatmaps_peak_on_the_level_assigned_to_each_box():
    proposals = make_dense_proposals(8, 32)
    # One box is too large for the finer level, and the other too small for the coarser.
    large_side = 8 * MAX_SIZE_IN_STRIDES + 32 * MIN_SIZE_IN_STRIDES
    boxes = [make_centered_box(70, 40, large_side, 9), make_centered_box(9, 99, 5, 5)]

    heatmaps = compute_object_heatmaps(proposals, to_box_tensor(boxes))

    peaks = [proposals.points[heatmap == 1].tolist() for heatmap in heatmaps]
    assert peaks == [[[80, 48]], [[12, 100]]]


@pytest.mark.parametrize("is_tall", [False, True], ids=["wide", "tall"])
@pytest.mark.parametrize(
    ("side", "is_assigned"),
    [
        (16 * MIN_SIZE_IN_STRIDES - 1, False),
        (16 * MIN_SIZE_IN_STRIDES + 1, True),
        (16 * MAX_SIZE_IN_STRIDES - 1, True),
        (16 * MAX_SIZE_IN_STRIDES + 1, False),
    ],
)
def test_level_assignment_depends_on_the_longer_side(side, is_assigned, is_tall):
    proposals = make_dense_proposals(*STRIDES)
    size = (5, side) if is_tall else (side, 5)

    (heatmap,) = compute_object_heatmaps(proposals, to_box_tensor(make_centered_box(60, 60, *size)))

    assert heatmap[proposals.strides == 16].max() == (1 if is_assigned else 0)


def test_level_assignment_covers_every_box_size():
    proposals = make_dense_proposals(*STRIDES)
    boxes = [make_centered_box(60, 60, 1.2**exponent, 1.2**exponent) for exponent in range(45)]

    heatmaps = compute_object_heatmaps(proposals, to_box_tensor(boxes))

    assigned_strides = [proposals.strides[heatmap == 1].tolist() for heatmap in heatmaps]
    assert (assigned_strides[0], assigned_strides[-1]) == ([8], [32])
    assert all(assigned_strides)


@pytest.mark.parametrize(
    ("logit", "target", "expected"),
    [
        (LN3, 1.0, (1 / 4) ** FOCAL_ALPHA * math.log(4 / 3)),
        (-LN3, 1.0, (3 / 4) ** FOCAL_ALPHA * math.log(4)),
        (LN3, 0.0, (3 / 4) ** FOCAL_ALPHA * math.log(4)),
        (-LN3, 0.0, (1 / 4) ** FOCAL_ALPHA * math.log(4 / 3)),
        (LN3, 0.75, (1 / 4) ** FOCAL_BETA * (3 / 4) ** FOCAL_ALPHA * math.log(4)),
    ],
    ids=["true positive", "false negative", "false positive", "true negative", "near a peak"],
)
def test_focal_loss_down_weights_easy_locations_and_those_near_a_peak(logit, target, expected):
    loss = focal_loss(torch.full((2,), logit), torch.full((2,), target), torch.tensor([True] * 2))

    assert loss.item() == pytest.approx(2 * expected, rel=1e-5)


def test_focal_loss_and_its_gradient_are_finite_for_extreme_logits():
    logits = torch.tensor([-1e4, 1e4], requires_grad=True)

    loss = focal_loss(logits, torch.tensor([1.0, 0.0]), torch.tensor([True] * 2))
    loss.backward()

    assert (loss.item(), logits.grad.tolist()) == (2e4, [-1, 1])


def test_heatmap_loss_with_exact_boxes_is_the_focal_loss_per_peak():
    points = [[20, 20], [220, 20], [420, 20], [28, 20]]
    proposals = make_proposals(LEFT, CENTER, RIGHT, LEFT, points=points)

    loss = heatmap_loss(proposals, [make_targets(LEFT, CENTER)])

    neighbor_weight = (1 - evaluate_gaussian(8, 0, 20, 20)) ** FOCAL_BETA
    assert loss.item() == pytest.approx((3 + neighbor_weight) * ZERO_LOGIT_LOSS / 2, rel=1e-4)


def test_heatmap_loss_regression_term_is_giou():
    exact, half, corner = (
        heatmap_loss(make_proposals(box, points=[[20, 20]]), [make_targets(LEFT)]).item()
        for box in (LEFT, TOP_HALF, [20, 20, 40, 40])
    )

    # The corner box has an IoU of 100/700, and 200 of the enclosing box's 900 pixels are uncovered.
    assert half > exact
    assert (corner - exact) / (half - exact) == pytest.approx((1 - 1 / 7 + 2 / 9) / 0.5, rel=1e-5)


def test_heatmap_loss_weights_regression_by_the_thresholded_heatmap():
    proposals = make_dense_proposals(8, box=make_centered_box(60, 60, 50, 30))

    heatmap_loss(proposals, [make_targets(make_centered_box(60, 60, 90, 54))]).backward()

    heatmap = [evaluate_gaussian(x - 60, y - 60, 90, 54) for x, y in proposals.points.tolist()]
    gradients = -proposals.boxes.grad[0, :, 2]
    expected = [value if value >= MIN_REGRESSION_HEAT else 0 for value in heatmap]
    assert (gradients / gradients.max()).tolist() == pytest.approx(expected, abs=1e-5)


def test_heatmap_loss_regression_term_is_independent_of_object_size():
    def compute_half_height_loss(side):
        gt_box = make_centered_box(60, 60, side, side)
        exact, half = (
            heatmap_loss(make_dense_proposals(8, box=box), [make_targets(gt_box)]).item()
            for box in (gt_box, make_centered_box(60, 60, side, side / 2))
        )
        return half - exact

    assert compute_half_height_loss(100) == pytest.approx(compute_half_height_loss(10), rel=1e-3)


@pytest.mark.parametrize("boxes", [[], [LEFT]], ids=["no boxes", "one box"])
def test_heatmap_loss_penalizes_background_but_not_ignored_locations(boxes):
    proposals = make_proposals(LEFT, CENTER, RIGHT)

    heatmap_loss(proposals, [make_targets(*boxes, ignored_boxes=[CENTER])]).backward()

    assert proposals.logits.grad[0, 1:].sign().tolist() == [0, 1]
    assert not proposals.boxes.grad[0, 1:].any()


def test_heatmap_loss_keeps_positives_inside_ignored_boxes():
    proposals = make_proposals(LEFT)

    heatmap_loss(proposals, [make_targets(LEFT, ignored_boxes=[[0, 0, 100, 100]])]).backward()

    assert proposals.logits.grad.item() < 0


@pytest.mark.parametrize("batch_size", [1, 3])
def test_heatmap_loss_without_objects_is_normalized_by_batch_size(batch_size):
    proposals = make_proposals(LEFT, CENTER, batch_size=batch_size)

    loss = heatmap_loss(proposals, [make_targets()] * batch_size)

    assert loss.item() == pytest.approx(2 * ZERO_LOGIT_LOSS)


def test_heatmap_loss_uses_separate_targets_per_image():
    proposals = make_proposals(LEFT, CENTER, batch_size=3)
    targets = [make_targets(LEFT), make_targets(), make_targets(CENTER, ignored_boxes=[LEFT])]

    heatmap_loss(proposals, targets).backward()

    assert proposals.logits.grad.sign().tolist() == [[-1, 1], [1, 1], [0, -1]]


def test_calibrate_heatmap_logits_recovers_the_probability_from_the_focal_loss_minimum():
    probability = 1e-4
    logits = torch.linspace(-6, 0, 601)[:, None]
    one, zero = torch.ones(1), torch.zeros(1)
    expected_losses = [
        probability * focal_loss(logit, one, one) + (1 - probability) * focal_loss(logit, zero, one)
        for logit in logits
    ]
    optimal_logit = logits[torch.stack(expected_losses).argmin()]

    # The uncalibrated score is about 300 times too high.
    assert probability / 2 < calibrate_heatmap_logits(optimal_logit).sigmoid() < 2 * probability
