"""Anchor-free region proposals: an objectness logit and a box for each feature-map location.

Shapes: B is the batch size, and P the number of locations in all pyramid levels of one image,
ordered level by level and row by row. Coordinates are in input pixels.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn
from torchvision.ops import clip_boxes_to_image, generalized_box_iou_loss, nms

from detector.layers.boxes import compute_grid_centers, compute_side_lengths

# The number of top-scoring boxes that enter NMS, as a multiple of the number requested.
PRE_NMS_FACTOR = 10


@dataclass(frozen=True)
class Proposals:
    points: Tensor  # (P, 2) x, y of each location's center
    strides: Tensor  # (P,)
    logits: Tensor  # (B, P)
    boxes: Tensor  # (B, P, 4)

    @torch.no_grad()
    def select_top_proposals(
        self, image_index: int, image_size: tuple[int, int], count: int, min_score: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """Return up to `count` of one image's highest-scoring boxes after NMS.

        Args:
            image_index: The image's index in the batch.
            image_size: The height and width to which boxes are clipped.
            count: The maximum number of boxes.
            min_score: The minimum sigmoid of a box's logit.

        Returns:
            Boxes (N, 4) in descending order of score, and their location indices (N,).
        """
        (indices,) = (self.logits[image_index].sigmoid() >= min_score).nonzero().T
        logits, order = self.logits[image_index, indices].topk(
            min(PRE_NMS_FACTOR * count, len(indices))
        )
        indices = indices[order]
        boxes = clip_boxes_to_image(self.boxes[image_index, indices], image_size)
        (valid,) = (compute_side_lengths(boxes).amin(dim=1) >= 1).nonzero().T
        keep_indices = valid[nms(boxes[valid], logits[valid], iou_threshold=0.7)[:count]]
        return boxes[keep_indices], indices[keep_indices]

    def weighted_giou_loss(self, target_boxes: Tensor, weights: Tensor) -> Tensor:
        """Return the GIoU loss against `target_boxes` (B, P, 4), summed with `weights` (B, P)."""
        mask = weights > 0
        return (
            generalized_box_iou_loss(self.boxes[mask], target_boxes[mask]) @ weights[mask]
        ).float()


class ProposalHead(nn.Module):
    def __init__(self, hidden: nn.Module, channels: int, strides: list[float]) -> None:
        super().__init__()
        self.strides = strides
        self.hidden = hidden
        self.output = nn.Conv2d(channels, 5, kernel_size=1)
        nn.init.normal_(self.output.weight, std=0.01)
        assert self.output.bias is not None
        # The prior is a low objectness, and box edges two strides from the location.
        self.output.bias.data = torch.tensor([-5.0, *[math.log(2)] * 4])

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        """Map each of `levels` (B, C, h, w) to raw outputs (B, 5, h, w).

        The channels are the objectness logit and the log distances, in strides, to the left, top,
        right and bottom edges.
        """
        return [self.output(self.hidden(level).relu_()) for level in levels]

    def decode_proposals(self, outputs: list[Tensor]) -> Proposals:
        """Convert each level's raw `outputs` (B, 5, h, w) to boxes and logits."""
        grid_sizes = tuple((output.shape[2], output.shape[3]) for output in outputs)
        centers, strides = _compute_locations(grid_sizes, tuple(self.strides), outputs[0].device)
        values = torch.cat([output.flatten(2).mT for output in outputs], dim=1).float()
        distances = strides[:, None] * values[..., 1:].clamp_max(5).exp()
        boxes = torch.cat([centers - distances[..., :2], centers + distances[..., 2:]], dim=2)
        return Proposals(points=centers, strides=strides, logits=values[..., 0], boxes=boxes)


@lru_cache(32)
@torch.inference_mode(False)
def _compute_locations(
    grid_sizes: tuple[tuple[int, int], ...], strides: tuple[float, ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return the centers (P, 2) and strides (P,) of the locations of all levels."""
    centers = [
        compute_grid_centers(*grid_size, stride, device)
        for grid_size, stride in zip(grid_sizes, strides, strict=True)
    ]
    location_strides = [
        torch.full_like(points[:, 0], stride)
        for points, stride in zip(centers, strides, strict=True)
    ]
    return torch.cat(centers), torch.cat(location_strides)
