"""Episodic sampling of supports, for the heads that are conditioned on them.

Shapes: B views, N boxes in all views, and support vectors of size C.
"""

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.model import CATEGORIES
from detector.config.training import BaseTrainingConfig
from detector.models.two_stage import TwoStageDetector
from detector.structures import Targets


def compute_class_means(vectors: Tensor, classes: Tensor, class_count: int) -> Tensor:
    """Return the normalized mean (class_count, C) of `vectors` (N, C), grouped by `classes` (N,).

    The row of a class without vectors is zero.
    """
    return functional.normalize(
        functional.one_hot(classes, class_count).T.to(vectors.dtype) @ vectors
    )


def sample_episode_supports(
    category_supports: Tensor, vectors: Tensor, classes: Tensor, box_counts: list[int]
) -> Tensor:
    """Give each view the category supports and the means of random classes in the other views.

    A view's supports never come from its own boxes. A view often gets no class support at all,
    which matches how a base model runs in inference.

    Args:
        category_supports: (S, C), included for every view.
        vectors: The boxes' support vectors (N, C), in view order.
        classes: The boxes' class indices (N,), all below some K.
        box_counts: The number of boxes in each view.

    Returns:
        Unit vectors (B, S + K, C).
    """
    view_count = len(box_counts)
    view_indices = (
        torch.arange(view_count).repeat_interleave(torch.tensor(box_counts)).to(vectors.device)
    )
    class_count = int(classes.max()) + 1 if len(classes) else 1
    means = torch.stack(
        [
            compute_class_means(
                vectors[view_indices != index], classes[view_indices != index], class_count
            )
            for index in range(view_count)
        ]
    )
    # Negative for a third of the views, which therefore get no class.
    keep_probability = 1.5 * torch.rand(view_count, 1, 1) - 0.5
    keep_mask = (torch.rand(view_count, class_count, 1) < keep_probability).to(means.device)
    # Padding with a duplicate support does not change the maximum over supports.
    means = torch.where(keep_mask & means.any(dim=2, keepdim=True), means, category_supports[0])
    return torch.cat([category_supports.expand(view_count, -1, -1), means], dim=1)


def build_batch_supports(
    detector: TwoStageDetector,
    levels: list[Tensor],
    targets: list[Targets],
    config: BaseTrainingConfig,
) -> Tensor | None:
    """Sample an episode from a base-training batch, and update `detector.supports` in place.

    Args:
        detector: The detector in training.
        levels: The neck's outputs, each (B, channels, h, w).
        targets: The ground truth of each view.
        config: Limits the support boxes and sets the update rate.

    Returns:
        Supports (B, S, C), or None if `detector` uses no supports or the batch has no boxes.
    """
    box_counts = [len(target.boxes) for target in targets]
    if not detector.uses_supports or not any(box_counts):
        return None
    support_mask = (
        torch.ones(sum(box_counts), dtype=torch.bool)
        if config.max_support_boxes is None
        else torch.randperm(sum(box_counts)) < config.max_support_boxes
    )
    boxes = [
        target.boxes[view_mask]
        for target, view_mask in zip(targets, support_mask.split(box_counts), strict=True)
    ]
    vectors = detector.compute_support_vectors(
        detector.extract_support_features(levels, boxes)
    ).float()
    supports = sample_episode_supports(
        detector.supports,
        vectors,
        torch.cat([target.classes for target in targets])[support_mask],
        list(map(len, boxes)),
    )
    # The running mean of each category is the only support that a base model has in inference.
    categories = torch.cat([target.categories for target in targets])[support_mask]
    batch_means = compute_class_means(vectors.detach(), categories, len(CATEGORIES))
    detector.supports = functional.normalize(
        detector.supports + config.support_update_rate * batch_means
    )
    return supports
