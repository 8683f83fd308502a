"""Box operations that `torchvision.ops` does not provide.

Boxes are (N, 4) tensors of x1, y1, x2, y2. A window is one box (4,) with integer coordinates.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision.ops import box_area

# A box delta of 1 moves an edge by this fraction of the box's side.
BOX_DELTA_UNIT = 0.1


def make_constant_tensor(values: Sequence[object], like: Tensor) -> Tensor:
    """Return `like.new_tensor(values)` without synchronizing the CUDA stream."""
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=True)


def compute_side_lengths(boxes: Tensor) -> Tensor:
    """Return width, height, width, height (N, 4) of `boxes` (N, 4): one scale per coordinate."""
    return (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def encode_box_deltas(boxes: Tensor, target_boxes: Tensor) -> Tensor:
    """Return the edge deltas (N, 4) that transform `boxes` (N, 4) into `target_boxes` (N, 4)."""
    return (target_boxes - boxes) / (BOX_DELTA_UNIT * compute_side_lengths(boxes))


def apply_box_deltas(boxes: Tensor, box_deltas: Tensor) -> Tensor:
    """Move the edges of `boxes` (N, 4) by `box_deltas` (N, 4), inverting `encode_box_deltas`."""
    return boxes + box_deltas * BOX_DELTA_UNIT * compute_side_lengths(boxes)


def flip_boxes(boxes: Tensor, width: float) -> Tensor:
    """Flip `boxes` (N, 4) horizontally in an image of the given `width`."""
    return torch.stack([width - boxes[:, 2], boxes[:, 1], width - boxes[:, 0], boxes[:, 3]], dim=1)


def rescale_boxes(boxes: Tensor, old_shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Tensor:
    """Rescale `boxes` (N, 4) from the image shape `old_shape` to `new_shape`, both (..., H, W)."""
    return boxes * boxes.new_tensor([new_shape[axis] / old_shape[axis] for axis in (-1, -2)] * 2)


def crop_to_window(image: Tensor, window: Tensor) -> Tensor:
    """Return the region of `image` (C, H, W) inside `window` (4,), without copying it."""
    left, top, right, bottom = window.tolist()
    return image[:, top:bottom, left:right]


def map_boxes_to_window(boxes: Tensor, window: Tensor, size: tuple[int, int]) -> Tensor:
    """Map image `boxes` (N, 4) into the crop of `window` (4,) that is resized to `size` (H, W)."""
    left, top, right, bottom = window.tolist()
    return rescale_boxes(
        boxes - boxes.new_tensor([left, top] * 2), (bottom - top, right - left), size
    )


def map_boxes_from_window(boxes: Tensor, window: Tensor, size: tuple[int, int]) -> Tensor:
    """Map `boxes` (N, 4) from the crop of `window` (4,), resized to `size` (H, W), to the image."""
    left, top, right, bottom = window.tolist()
    return rescale_boxes(boxes, size, (bottom - top, right - left)) + boxes.new_tensor(
        [left, top] * 2
    )


def expand_boxes(boxes: Tensor, fraction: float, pixels: float = 0) -> Tensor:
    """Move each edge of `boxes` (N, 4) outward by `fraction` of the box's side plus `pixels`."""
    margins = fraction * compute_side_lengths(boxes) + pixels
    return boxes + margins * make_constant_tensor([-1, -1, 1, 1], boxes)


def jitter_boxes(
    boxes: Tensor, max_fraction: float, generator: torch.Generator | None = None
) -> Tensor:
    """Add uniform noise of up to `max_fraction` of the side to each edge of `boxes` (N, 4)."""
    noise = torch.rand(boxes.shape, generator=generator, device=boxes.device)
    return boxes + max_fraction * (2 * noise - 1) * compute_side_lengths(boxes)


def compute_ioa(boxes: Tensor, other_boxes: Tensor) -> Tensor:
    """Return the intersection (N, M) with `other_boxes` (M, 4) over the area of `boxes` (N, 4)."""
    top_left = torch.maximum(boxes[:, None, :2], other_boxes[:, :2])
    bottom_right = torch.minimum(boxes[:, None, 2:], other_boxes[:, 2:])
    intersections = (bottom_right - top_left).clamp_min(0).prod(dim=2)
    return intersections / box_area(boxes).clamp_min(1e-6)[:, None]


def contains_points(boxes: Tensor, points: Tensor) -> Tensor:
    """Return a mask (N, P) of the x, y `points` (P, 2) that are inside or on `boxes` (N, 4)."""
    x, y = points.T
    left, top, right, bottom = boxes.T[:, :, None]
    return (x >= left) & (x <= right) & (y >= top) & (y <= bottom)


def compute_grid_centers(rows: int, columns: int, stride: float, device: torch.device) -> Tensor:
    """Return the x, y pixel centers (rows * columns, 2) of a feature map, in row-major order."""
    y, x = (torch.arange(count, device=device) + 0.5 for count in (rows, columns))
    return stride * torch.cartesian_prod(y, x).flip(1)


def pool_box_features(features: Tensor, boxes: Tensor, stride: float) -> Tensor:
    """Average a feature map over each box with Gaussian weights, since corners are background.

    Args:
        features: (C, h, w).
        boxes: (N, 4) in pixels.
        stride: pixels per location of `features`.

    Returns:
        (N, C) pooled features.
    """
    grid = compute_grid_centers(features.shape[1], features.shape[2], stride, features.device)
    box_centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    sigmas = (compute_side_lengths(boxes)[:, :2] / 4).clamp_min(stride / 3)
    squared_distances = ((grid - box_centers[:, None]) / sigmas[:, None]).square().sum(dim=2)
    # The clamp prevents denormal weights, which make a CPU matrix product many times slower.
    weights = (-squared_distances.clamp_max(60) / 2).softmax(dim=1)
    return weights.to(features.dtype) @ features.flatten(1).T
