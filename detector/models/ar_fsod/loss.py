"""AR-FSOD's proposal loss, whose objectness target is the quality of each location's box.

Shapes: P is the number of locations in all pyramid levels of one image.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from detector.layers.boxes import contains_points, expand_boxes
from detector.models.proposals import Proposals
from detector.structures import Targets

LOCATIONS_PER_OBJECT = 10
OBJECTNESS_LOSS_WEIGHT = 0.5
GIOU_LOSS_WEIGHT = 3
# The exponent of the IoU in the alignment metric. That of the objectness is 0.5.
ALIGNMENT_IOU_EXPONENT = 4


class LocationTargets(NamedTuple):
    quality: Tensor  # (P,) the objectness target, 0 for background
    boxes: Tensor  # (P, 4) the assigned ground-truth box
    valid_mask: Tensor  # (P,) false where the loss ignores the location


def quality_loss(proposals: Proposals, targets: list[Targets]) -> Tensor:
    """Return the objectness cross entropy plus the positive locations' quality-weighted GIoU loss.

    `targets` has one entry for each image of `proposals`. The result is a scalar.
    """
    image_targets = [
        assign_location_targets(proposals, image_index, target)
        for image_index, target in enumerate(targets)
    ]
    quality, target_boxes, valid_mask = map(torch.stack, zip(*image_targets, strict=True))
    objectness_loss = functional.binary_cross_entropy_with_logits(
        proposals.logits, quality, weight=valid_mask.float(), reduction="sum"
    )
    total = (
        OBJECTNESS_LOSS_WEIGHT * objectness_loss
        + GIOU_LOSS_WEIGHT * proposals.weighted_giou_loss(target_boxes, quality)
    )
    return total / quality.sum().clamp_min(len(targets))


@torch.no_grad()
def assign_location_targets(
    proposals: Proposals, image_index: int, target: Targets
) -> LocationTargets:
    """Assign each box of `target` to the locations of `image_index` that predict it best."""
    boxes, logits = proposals.boxes[image_index], proposals.logits[image_index]
    valid_mask = ~contains_points(target.ignored_boxes, proposals.points).any(dim=0)
    if not len(target.boxes):
        return LocationTargets(torch.zeros_like(logits), torch.zeros_like(boxes), valid_mask)
    # The margin gives a location even to an object that is smaller than one stride.
    inside_mask = contains_points(expand_boxes(target.boxes, 0, pixels=3), proposals.points)
    iou = box_iou(target.boxes, boxes) * inside_mask
    alignment = iou**ALIGNMENT_IOU_EXPONENT * logits.sigmoid().sqrt()
    iou = iou * (alignment >= alignment.topk(min(LOCATIONS_PER_OBJECT, len(boxes))).values[:, -1:])
    best_iou, gt_indices = iou.max(dim=0)
    alignment = alignment * ((iou == best_iou) & (iou > 0))
    relative_alignment = alignment / alignment.amax(dim=1, keepdim=True).clamp_min(1e-20)
    quality = (relative_alignment * iou.amax(dim=1, keepdim=True)).amax(dim=0)
    return LocationTargets(quality, target.boxes[gt_indices], valid_mask | (quality > 0))
