"""CenterNet's proposal loss: a heatmap that peaks at each object's center, and box regression.

Shapes: G ground-truth boxes, and P locations in all pyramid levels of one image.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from detector.layers.boxes import compute_side_lengths, contains_points
from detector.models.proposals import Proposals
from detector.structures import Targets

# A level is assigned the objects whose longer side is in this range. Adjacent ranges overlap.
MIN_SIZE_IN_STRIDES, MAX_SIZE_IN_STRIDES = 4.0, 12.0
# The Gaussian's standard deviation, as a fraction of the box's side.
GAUSSIAN_SIGMA_FRACTION = 1 / 6
# CenterNet's exponents: alpha down-weights easy locations, and beta the negatives near a peak.
FOCAL_ALPHA, FOCAL_BETA = 2, 4
MIN_REGRESSION_HEAT = 0.3
GIOU_LOSS_WEIGHT = 4


@torch.no_grad()
def compute_object_heatmaps(proposals: Proposals, gt_boxes: Tensor) -> Tensor:
    """Return a Gaussian heatmap (G, P) for each of `gt_boxes` (G, 4).

    On each level assigned to a box, it is exactly 1 at the location that contains the box's center.
    """
    strides = proposals.strides
    sizes = compute_side_lengths(gt_boxes)[:, None, :2]
    size_in_strides = sizes.amax(dim=2) / strides
    level_mask = ((size_in_strides >= MIN_SIZE_IN_STRIDES) | (strides == strides.min())) & (
        (size_in_strides <= MAX_SIZE_IN_STRIDES) | (strides == strides.max())
    )
    centers = (gt_boxes[:, None, :2] + gt_boxes[:, None, 2:]) / 2
    peaks = ((centers / strides[:, None]).floor() + 0.5) * strides[:, None]
    distances = (proposals.points - peaks) / (GAUSSIAN_SIGMA_FRACTION * sizes).maximum(
        strides[:, None] / 2
    )
    return (-distances.square().sum(dim=2).clamp_max(60) / 2).exp() * level_mask


def focal_loss(logits: Tensor, heatmap: Tensor, valid_mask: Tensor) -> Tensor:
    """Return CenterNet's penalty-reduced focal loss, summed to a scalar.

    Args:
        logits: (B, P).
        heatmap: Targets (B, P). A location is positive where its target is exactly 1.
        valid_mask: (B, P), false for the negative locations to ignore.
    """
    scores = logits.sigmoid()
    positive_loss = (1 - scores) ** FOCAL_ALPHA * functional.softplus(-logits)
    negative_loss = (
        (1 - heatmap) ** FOCAL_BETA * scores**FOCAL_ALPHA * functional.softplus(logits) * valid_mask
    )
    return torch.where(heatmap == 1, positive_loss, negative_loss).sum()


def calibrate_heatmap_logits(logits: Tensor) -> Tensor:
    """Convert heatmap `logits` of any shape to the logits of calibrated probabilities.

    The focal loss inflates low scores: for a small probability p, it is minimal at the score whose
    cube is p / 3.
    """
    return (FOCAL_ALPHA + 1) * logits + math.log(FOCAL_ALPHA + 1)


def heatmap_loss(proposals: Proposals, targets: list[Targets]) -> Tensor:
    """Return the focal loss plus the GIoU loss near each peak, divided by the number of peaks.

    `targets` has one entry for each image of `proposals`. The result is a scalar.
    """
    image_targets = [_assign_location_targets(proposals, target.boxes) for target in targets]
    heatmap, weights, target_boxes = map(torch.stack, zip(*image_targets, strict=True))
    valid_mask = torch.stack(
        [~contains_points(target.ignored_boxes, proposals.points).any(dim=0) for target in targets]
    )
    giou_loss = proposals.weighted_giou_loss(target_boxes, weights)
    total = focal_loss(proposals.logits, heatmap, valid_mask) + GIOU_LOSS_WEIGHT * giou_loss
    return total / (heatmap == 1).sum().clamp_min(len(targets))


def _assign_location_targets(
    proposals: Proposals, gt_boxes: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the heatmap (P,), regression weights (P,) and boxes (P, 4) for `gt_boxes` (G, 4)."""
    if not len(gt_boxes):
        zeros = torch.zeros_like(proposals.strides)
        return zeros, zeros, zeros[:, None].expand(-1, 4)
    object_heatmaps = compute_object_heatmaps(proposals, gt_boxes)
    heatmap, gt_indices = object_heatmaps.max(dim=0)
    weights = heatmap * (heatmap >= MIN_REGRESSION_HEAT)
    # An object's weights sum to its number of peaks, however many locations it covers.
    weight_sums = heatmap.new_zeros(len(gt_boxes)).index_add(0, gt_indices, weights).clamp_min(1)
    peak_counts = (object_heatmaps == 1).sum(dim=1)
    return heatmap, weights * (peak_counts / weight_sums)[gt_indices], gt_boxes[gt_indices]
