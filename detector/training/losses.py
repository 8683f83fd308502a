"""The training losses, and the assignment of targets to RoIs.

Shapes: B views, and R RoIs in all views.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from detector.backbones.base import FeatureMaps
from detector.config.model import BACKGROUND, CATEGORIES
from detector.config.training import DetectionLossConfig
from detector.layers.boxes import compute_ioa, encode_box_deltas, jitter_boxes
from detector.models.two_stage import RoiHeadOutput, TwoStageDetector
from detector.structures import Targets


@dataclass(frozen=True)
class Losses:
    """Scalar loss terms, each already multiplied by its weight.

    Their sum is AR-FSOD's equation 7 with `prototype`, or FSCE's loss with `contrastive`.
    """

    proposal: Tensor | float = 0.0
    classification: Tensor | float = 0.0
    regression: Tensor | float = 0.0
    prototype: Tensor | float = 0.0
    contrastive: Tensor | float = 0.0

    def __add__(self, other: Losses) -> Losses:
        return Losses(**{name: term + getattr(other, name) for name, term in vars(self).items()})

    def __truediv__(self, count: int) -> Losses:
        return Losses(**{name: term / count for name, term in vars(self).items()})

    def compute_total(self) -> Tensor:
        return torch.as_tensor(
            self.proposal
            + self.classification
            + self.regression
            + self.prototype
            + self.contrastive
        )


class RoiTargets(NamedTuple):
    boxes: Tensor  # (R, 4)
    categories: Tensor  # (R,)
    classes: Tensor  # (R,), meaningful only for foreground RoIs
    target_boxes: Tensor  # (R, 4), meaningful only for foreground RoIs


def compute_detection_losses(
    detector: TwoStageDetector,
    features: FeatureMaps,
    levels: list[Tensor],
    supports: Tensor | None,
    targets: list[Targets],
    config: DetectionLossConfig,
) -> Losses:
    """Return the proposal, classification and regression losses of both stages of `detector`.

    Args:
        detector: The detector in training.
        features: The backbone's outputs, each (B, C, h, w).
        levels: The neck's outputs, each (B, C, h, w).
        supports: (B or 1, S, D), or None to use `detector.supports`.
        targets: The ground truth of each view.
        config: Controls the sampling and labeling of RoIs.
    """
    supports = detector.supports[None] if supports is None else supports
    proposals = detector.generate_proposals(levels, supports)
    image_size = detector.feature_spec.get_input_size(features)
    rois_by_view = [
        assign_roi_targets(
            proposals.select_top_proposals(index, image_size, config.proposals_per_view)[0],
            target,
            config,
        )
        for index, target in enumerate(targets)
    ]
    output = detector.run_roi_head(
        features, levels, [view_rois.boxes for view_rois in rois_by_view], supports
    )
    rois = RoiTargets._make(map(torch.cat, zip(*rois_by_view, strict=True)))
    foreground_mask = rois.categories != BACKGROUND
    regression_loss = functional.smooth_l1_loss(
        output.box_deltas[foreground_mask],
        encode_box_deltas(rois.boxes, rois.target_boxes)[foreground_mask],
        reduction="sum",
        beta=0.2,
    )
    category_loss = functional.cross_entropy(output.logits, rois.categories, reduction="sum")
    return Losses(
        proposal=detector.proposal_loss(proposals, targets),
        classification=(category_loss + match_loss(output, rois)) / max(len(rois.categories), 1),
        regression=regression_loss / (4 * foreground_mask.sum().clamp_min(1)),
    )


def match_loss(output: RoiHeadOutput, rois: RoiTargets) -> Tensor | float:
    """Return the summed binary cross entropy of the match logits (R,), or 0 if there are none.

    A pair is positive only if the RoI is foreground and the support has its category or its class.
    """
    if output.support_indices is None or output.match_logits is None:
        return 0.0
    target_indices = torch.where(
        output.support_indices < len(CATEGORIES), rois.categories, rois.classes + len(CATEGORIES)
    )
    match_mask = (output.support_indices == target_indices) & (rois.categories != BACKGROUND)
    return functional.binary_cross_entropy_with_logits(
        output.match_logits, match_mask.float(), reduction="sum"
    )


@torch.no_grad()
def assign_roi_targets(
    proposal_boxes: Tensor, target: Targets, config: DetectionLossConfig
) -> RoiTargets:
    """Match `proposal_boxes` (N, 4) and jittered ground-truth boxes to `target` by IoU.

    Background RoIs that overlap `target.ignored_boxes` are dropped.
    """
    boxes = torch.cat([proposal_boxes, jitter_boxes(target.boxes, config.gt_box_jitter)])
    categories = classes = torch.full((len(boxes),), BACKGROUND, device=boxes.device)
    target_boxes = boxes
    if len(target.boxes):
        iou, gt_indices = box_iou(boxes, target.boxes).max(dim=1)
        categories = torch.where(
            iou >= config.foreground_iou, target.categories[gt_indices], categories
        )
        classes, target_boxes = target.classes[gt_indices], target.boxes[gt_indices]
    valid_mask = (categories != BACKGROUND) | (
        compute_ioa(boxes, target.ignored_boxes).sum(dim=1) < config.ignore_ioa_threshold
    )
    return RoiTargets(
        boxes[valid_mask], categories[valid_mask], classes[valid_mask], target_boxes[valid_mask]
    )


def contrastive_loss(vectors: Tensor, classes: Tensor, temperature: float) -> Tensor:
    """Return FSCE's supervised contrastive loss for unit `vectors` (N, D) with `classes` (N,).

    A vector that is alone in its class acts only as a negative for the others.
    """
    self_mask = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    logits = (vectors @ vectors.T).float() / temperature
    pair_losses = logits.masked_fill(self_mask, -torch.inf).logsumexp(dim=1, keepdim=True) - logits
    positive_mask = (classes[:, None] == classes) & ~self_mask
    positive_counts = positive_mask.sum(dim=1)
    losses = torch.where(positive_mask, pair_losses, 0).sum(dim=1) / positive_counts.clamp_min(1)
    return losses.sum() / positive_counts.count_nonzero().clamp_min(1)
