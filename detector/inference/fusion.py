"""Fusing several sets of detections of one image: from two scales, or from two sets of heads."""

from dataclasses import replace

import torch
from torch import Tensor
from torchvision.ops import box_iou

from detector.config.inference import InferenceConfig
from detector.config.model import ANIMAL
from detector.layers.boxes import compute_ioa
from detector.structures import Detections


def fuse_detections(
    primary: Detections,
    secondary: Detections,
    secondary_weight: float,
    covered_mask: Tensor,
    iou_threshold: float,
) -> Detections:
    """Compute the weighted mean of two sets of detections, where a missing match scores 0.

    Args:
        primary: N detections.
        secondary: detections that have `secondary_weight` in the mean.
        covered_mask: (N,) the primary boxes in the region that `secondary` covers. An unmatched
            primary box outside it keeps its score.
        iou_threshold: the minimum IoU of a match.

    Returns:
        The N primary detections in their order, followed by the unmatched secondary ones.
    """
    primary_indices, secondary_indices = _find_mutual_matches(
        primary.boxes, secondary.boxes, iou_threshold
    )
    is_averaged = covered_mask.index_fill(0, primary_indices, True)
    primary_scores = torch.where(is_averaged, 1 - secondary_weight, 1.0) * primary.scores
    secondary_scores = secondary_weight * secondary.scores
    matched_scores = secondary_scores[secondary_indices]
    blend = (matched_scores / (primary_scores[primary_indices] + matched_scores)).detach()
    boxes, categories = primary.boxes.clone(), primary.categories.clone()
    boxes[primary_indices] = torch.lerp(
        primary.boxes[primary_indices], secondary.boxes[secondary_indices], blend[:, None]
    )
    categories[primary_indices] = torch.where(
        blend > 0.5, secondary.categories[secondary_indices], categories[primary_indices]
    )
    # For privacy, a person score is the maximum of the two instead of their mean.
    person_scores = primary.person_scores.scatter_reduce(
        0, primary_indices, secondary.person_scores[secondary_indices], "amax"
    )
    is_matched = torch.zeros_like(secondary_scores).bool().index_fill(0, secondary_indices, True)
    return Detections.concatenate(
        Detections(
            boxes,
            primary_scores.index_add(0, primary_indices, matched_scores),
            categories,
            person_scores,
        ),
        replace(secondary, scores=secondary_scores)[~is_matched],
    )


def decay_overlapping_scores(detections: Detections, config: InferenceConfig) -> Detections:
    """Lower each score by the box's overlap with higher-scoring boxes of the same category.

    In a herd, most low-scoring boxes cover a part of an animal or two animals. A fully contained
    box has its score multiplied by itself, or by `config.min_decay_factor` if that is larger. The
    top score is unchanged, so no image becomes blank. The result is filtered and sorted.
    """
    if len(detections.boxes):
        scores, categories = detections.scores, detections.categories
        ioa = compute_ioa(detections.boxes, detections.boxes).detach()
        suppressor_mask = (scores > scores[:, None]) & (categories == categories[:, None])
        overlaps = (torch.maximum(ioa, ioa.T) * suppressor_mask).amax(dim=1)
        decay_factors = 1 - overlaps * (1 - scores.clamp_min(config.min_decay_factor))
        detections = replace(detections, scores=decay_factors * scores)
    return _rank_detections(detections, config.min_score)


def fuse_fine_tuned_detections(
    base: Detections, fine_tuned: Detections, threshold: float, config: InferenceConfig
) -> Detections:
    """Fuse the animals of `fine_tuned` into `base` without losing a detection of `base`.

    A few training boxes do not represent everything that a camera records. Therefore people and
    vehicles come from `base` only, and an animal whose base score reaches `threshold` may drop in
    rank, but stays at or above `threshold`.
    """
    animals = base[base.categories == ANIMAL]
    fused = fuse_detections(
        animals,
        fine_tuned[fine_tuned.categories == ANIMAL],
        config.fine_tuned_weight,
        covered_mask=torch.ones_like(animals.categories, dtype=torch.bool),
        iou_threshold=config.match_iou_threshold,
    )
    existing, added = fused[: len(animals.boxes)], fused[len(animals.boxes) :]
    floors = (
        1 - config.score_floor_weight
    ) * threshold + config.score_floor_weight * animals.scores
    scores = torch.maximum(existing.scores, torch.where(animals.scores >= threshold, floors, 0))
    detections = Detections.concatenate(
        replace(existing, scores=scores, person_scores=animals.person_scores),
        replace(added, person_scores=torch.zeros_like(added.scores)),
        base[base.categories != ANIMAL],
    )
    return _rank_detections(detections, config.min_score)


def transfer_person_scores(boxes: Tensor, person_scores: Tensor, kept_indices: Tensor) -> Tensor:
    """Return `person_scores` (N,), raised so that suppressing a box cannot clear a privacy flag.

    Each of `boxes` (N, 4) passes its score to the box of `kept_indices` (K,) with the highest IoU.
    """
    if not len(kept_indices):
        return person_scores
    nearest_indices = kept_indices[box_iou(boxes, boxes[kept_indices]).argmax(dim=1)]
    return person_scores.scatter_reduce(0, nearest_indices, person_scores, "amax")


def _rank_detections(detections: Detections, min_score: float) -> Detections:
    detections = detections[detections.scores >= min_score]
    return detections[detections.scores.argsort(descending=True, stable=True)]


def _find_mutual_matches(
    boxes: Tensor, other_boxes: Tensor, iou_threshold: float
) -> tuple[Tensor, Tensor]:
    """Match `boxes` (N, 4) and `other_boxes` (M, 4) that have their highest IoU with each other.

    Returns the indices (P,) of the P pairs in `boxes` and in `other_boxes`.
    """
    if not len(boxes) or not len(other_boxes):
        return boxes.new_zeros(0, dtype=torch.long), other_boxes.new_zeros(0, dtype=torch.long)
    iou = box_iou(boxes, other_boxes).detach()
    best_iou, best_indices = iou.max(dim=1)
    is_mutual = iou.argmax(dim=0)[best_indices] == torch.arange(len(boxes), device=boxes.device)
    indices = (is_mutual & (best_iou >= iou_threshold)).nonzero()[:, 0]
    return indices, best_indices[indices]
