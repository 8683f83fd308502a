"""Weighted loss terms are compared as ratios, so the tests do not depend on the weights."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from detector.config.model import ANIMAL, BACKGROUND, CATEGORIES, PERSON
from detector.config.training import DetectionLossConfig
from detector.layers.boxes import BOX_DELTA_UNIT
from detector.models.ar_fsod.loss import quality_loss
from detector.models.two_stage import RoiHeadOutput
from detector.training.losses import (
    Losses,
    RoiTargets,
    assign_roi_targets,
    compute_detection_losses,
    contrastive_loss,
    match_loss,
)
from tests.support.factories.training_data import make_proposals, make_targets, to_box_tensor

LN3 = math.log(3)  # sigmoid(ln 3) = 3/4
LEFT, CENTER, RIGHT = [0, 0, 20, 20], [40, 0, 60, 20], [80, 0, 100, 20]
CONFIG = DetectionLossConfig(foreground_iou=0.5, gt_box_jitter=0)
# The support indices of two species, which follow those of the categories.
OKAPI, BONGO = len(CATEGORIES), len(CATEGORIES) + 1


def compute_stub_losses(
    proposals, targets, probabilities=(0.25,) * 4, box_deltas=(0.0,) * 4, match=()
):
    """Return the losses of a detector whose RoI head has the same output for every RoI.

    `match` is empty, or a support index and its match logit.
    """

    def run_roi_head(features, levels, boxes, supports):
        roi_count = sum(map(len, boxes))
        return RoiHeadOutput(
            torch.tensor(probabilities).log().expand(roi_count, 4),
            torch.tensor(box_deltas).expand(roi_count, 4),
            *(torch.full((roi_count,), value) for value in match),
        )

    detector = SimpleNamespace(
        feature_spec=SimpleNamespace(get_input_size=lambda features: (100, 100)),
        supports=torch.zeros(len(CATEGORIES), 1),
        generate_proposals=lambda levels, supports: proposals,
        proposal_loss=quality_loss,
        run_roi_head=run_roi_head,
    )
    return compute_detection_losses(detector, [], [], None, targets, CONFIG)


def test_compute_total_sums_all_terms():
    assert Losses(1.0, 10.0, 100.0, 1000.0, 10000.0).compute_total().item() == 11111


def test_losses_add_and_divide_term_by_term():
    assert (Losses(1, 2, 3, 4) + Losses(3, 6, 9, 12)) / 2 == Losses(2, 4, 6, 8)


def test_assign_roi_targets_keeps_foreground_inside_ignored_boxes():
    targets = make_targets(LEFT, ignored_boxes=[[0, 0, 100, 100]])

    rois = assign_roi_targets(to_box_tensor([LEFT]), targets, CONFIG)

    assert rois.categories.tolist() == [ANIMAL] * 2


@pytest.mark.parametrize("iou", [0.5, 0.6])
def test_assign_roi_targets_matches_gt_boxes_above_the_foreground_iou(iou):
    above, below = ([40, 0, 60, 20 * (iou + offset)] for offset in (0.01, -0.01))
    targets = make_targets(LEFT, CENTER, categories=[ANIMAL, PERSON], classes=[7, 9])

    rois = assign_roi_targets(
        to_box_tensor([above, below, RIGHT]), targets, replace(CONFIG, foreground_iou=iou)
    )

    # Ground-truth boxes are appended, so an object without a proposal still gives a positive.
    assert rois.boxes[3:].tolist() == [LEFT, CENTER]
    assert rois.categories.tolist() == [PERSON, BACKGROUND, BACKGROUND, ANIMAL, PERSON]
    foreground_mask = rois.categories != BACKGROUND
    assert rois.classes[foreground_mask].tolist() == [9, 7, 9]
    assert rois.target_boxes[foreground_mask].tolist() == [CENTER, LEFT, CENTER]


def test_assign_roi_targets_sums_the_overlap_of_small_ignored_boxes():
    strips = [[left, 0, left + 2, 20] for left in range(40, 60, 2)]
    adjacent_box = [59, 0, 79, 20]

    rois = assign_roi_targets(
        to_box_tensor([CENTER, adjacent_box]), make_targets(ignored_boxes=strips), CONFIG
    )

    assert (rois.boxes.tolist(), rois.categories.tolist()) == ([adjacent_box], [BACKGROUND])


def test_classification_loss_is_the_mean_cross_entropy_of_valid_rois():
    targets = [make_targets(LEFT, categories=[PERSON], ignored_boxes=[CENTER])]

    losses = compute_stub_losses(
        make_proposals(LEFT, CENTER, RIGHT), targets, probabilities=(0.1, 0.5, 0.2, 0.2)
    )

    # The person's proposal, its ground-truth box, and one background RoI.
    assert losses.classification.item() == pytest.approx(-(2 * math.log(0.5) + math.log(0.2)) / 3)


@pytest.mark.parametrize(
    ("category", "species_index", "support_index", "is_match"),
    [
        pytest.param(ANIMAL, 1, BONGO, True, id="same species"),
        pytest.param(ANIMAL, 1, OKAPI, False, id="other species"),
        pytest.param(ANIMAL, 1, ANIMAL, True, id="same category"),
        pytest.param(PERSON, 0, ANIMAL, False, id="other category"),
        pytest.param(ANIMAL, PERSON, PERSON, False, id="category index equal to species index"),
        pytest.param(BACKGROUND, 0, OKAPI, False, id="background with a species support"),
        pytest.param(BACKGROUND, 0, ANIMAL, False, id="background with a category support"),
    ],
)
def test_match_loss_target_is_positive_only_for_the_same_category_or_species(
    category, species_index, support_index, is_match
):
    box = to_box_tensor([LEFT])
    zeros = torch.zeros(1, 4)
    output = RoiHeadOutput(zeros, zeros, torch.tensor([support_index]), torch.tensor([LN3]))
    rois = RoiTargets(box, torch.tensor([category]), torch.tensor([species_index]), box)

    assert match_loss(output, rois).item() == pytest.approx(-math.log(3 / 4 if is_match else 1 / 4))


def test_classification_loss_includes_the_mean_match_loss():
    without_match, with_match = (
        compute_stub_losses(
            make_proposals(LEFT, RIGHT), [make_targets(LEFT)], match=match
        ).classification.item()
        for match in [(), (OKAPI, LN3)]
    )

    # The okapi's proposal, its ground-truth box, and one background RoI.
    expected = -(2 * math.log(3 / 4) + math.log(1 / 4)) / 3
    assert without_match == pytest.approx(math.log(4))
    assert with_match - without_match == pytest.approx(expected, rel=1e-5)


def compute_regression_loss(proposal_boxes, box_deltas):
    proposals = make_proposals(*proposal_boxes)
    losses = compute_stub_losses(proposals, [make_targets(LEFT)], box_deltas=box_deltas)
    return losses.regression.item()


def test_regression_loss_is_quadratic_for_small_errors_and_linear_for_large_ones():
    losses = {
        error: compute_regression_loss([LEFT], (error, 0, 0, 0))
        for error in (0.0, -0.01, 0.02, 2.0, 3.0, 4.0)
    }

    assert losses[0.0] == 0
    assert losses[0.02] / losses[-0.01] == pytest.approx(4, rel=1e-4)
    assert losses[4.0] - losses[3.0] == pytest.approx(losses[3.0] - losses[2.0])


def test_regression_target_points_from_the_proposal_to_the_gt_box():
    # The proposal's right edge needs a shift of a quarter of its width. The appended ground-truth
    # box needs none.
    losses = {
        shift: compute_regression_loss([[0, 0, 16, 20]], (0, 0, shift / BOX_DELTA_UNIT, 0))
        for shift in (-0.25, 0.0, 0.25)
    }

    assert losses[0.25] == pytest.approx(losses[0.0])
    assert losses[-0.25] > losses[0.0] > 0


def test_regression_loss_is_independent_of_background_rois():
    expected = compute_regression_loss([LEFT], (1.0,) * 4)

    assert compute_regression_loss([LEFT, CENTER, RIGHT], (1.0,) * 4) == pytest.approx(expected)
    assert expected > 0


def test_view_without_boxes_has_background_losses_and_no_regression_loss():
    proposals = make_proposals(LEFT, CENTER, logits=[LN3, -LN3])

    losses = compute_stub_losses(
        proposals, [make_targets()], probabilities=(0.1, 0.1, 0.3, 0.5), box_deltas=(1.0,) * 4
    )

    assert losses.classification.item() == pytest.approx(math.log(2))
    assert losses.regression == 0
    # Relative to two locations with logits of 0: (ln 4 + ln 4/3) / (2 ln 2).
    ratio = losses.proposal / quality_loss(make_proposals(LEFT, CENTER), [make_targets()])
    assert ratio.item() == pytest.approx(math.log(16 / 3) / math.log(4))


def test_fully_ignored_view_has_zero_loss():
    targets = [make_targets(ignored_boxes=[[0, 0, 100, 100]])]

    assert compute_stub_losses(make_proposals(LEFT, CENTER), targets).compute_total() == 0


def test_contrastive_loss_matches_the_fsce_formula():
    vectors = torch.tensor([[1.0, 0.0], [0.6, 0.8], [0.0, 1.0]])

    loss = contrastive_loss(vectors, torch.tensor([0, 0, 1]), temperature=0.2)

    # The cosines 0.6, 0 and 0.8 give the logits 3, 0 and 4. The third vector has no positive.
    first = -math.log(math.exp(3) / (math.exp(3) + math.exp(0)))
    second = -math.log(math.exp(3) / (math.exp(3) + math.exp(4)))
    assert loss.item() == pytest.approx((first + second) / 2)


@pytest.mark.parametrize("count", [1, 2])
def test_contrastive_loss_and_gradient_are_zero_without_positive_pairs(count):
    vectors = torch.eye(count, 2, requires_grad=True)

    loss = contrastive_loss(vectors, torch.arange(count), temperature=0.2)
    loss.backward()

    assert loss == 0
    assert not vectors.grad.any()
