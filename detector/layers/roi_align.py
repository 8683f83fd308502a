"""Multi-scale RoIAlign with one sample per bin.

Shapes: B images have R boxes in total, ordered by image.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area

from detector.layers.boxes import expand_boxes, make_constant_tensor

# The context that is added on each side of a box, as a fraction of the box's side.
ROI_MARGIN = 0.1


def align_regions(
    levels: list[Tensor], strides: list[float], boxes: list[Tensor], output_size: int
) -> Tensor:
    """Pool each box and its margin from the level whose stride best matches the bin size.

    Each bin is a weighted sum of four rows in a table of all locations. The result equals that of
    torchvision's `roi_align`, whose backward pass on a CPU would take a quarter of training time.

    Args:
        levels: feature maps (B, C, h, w), finest first.
        strides: pixels per location of each level.
        boxes: one (N, 4) tensor per image.

    Returns:
        (R, C, output_size, output_size) features.
    """
    all_boxes = torch.cat(boxes).detach()
    image_indices = torch.cat(
        [all_boxes.new_full((count,), index) for index, count in enumerate(map(len, boxes))]
    ).long()
    level_strides = make_constant_tensor(strides, all_boxes)
    level_indices = torch.bucketize(
        box_area(all_boxes).sqrt(), level_strides[:-1] * 1.5 * output_size
    )
    table = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in levels]).float()
    level_shapes = make_constant_tensor([level.shape[2:] for level in levels], image_indices)
    row_counts = len(levels[0]) * level_shapes.prod(dim=1)
    height, width = level_shapes[level_indices].T
    offsets = (row_counts.cumsum(0) - row_counts)[level_indices] + image_indices * height * width
    left, top, right, bottom = expand_boxes(all_boxes, ROI_MARGIN).T / level_strides[level_indices]
    y_indices, y_weights = _compute_bilinear_weights(top, bottom, height, output_size)
    x_indices, x_weights = _compute_bilinear_weights(left, right, width, output_size)
    row_offsets = offsets[:, None, None] + y_indices * width[:, None, None]
    indices = row_offsets[:, :, None, :, None] + x_indices[:, None, :, None, :]
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    bins = functional.embedding_bag(
        indices.reshape(-1, 4), table, mode="sum", per_sample_weights=weights.reshape(-1, 4)
    )
    return bins.view(-1, output_size, output_size, table.shape[1]).permute(0, 3, 1, 2)


def _compute_bilinear_weights(
    start: Tensor, end: Tensor, length: Tensor, bin_count: int
) -> tuple[Tensor, Tensor]:
    """Return the two locations next to each bin center along one axis, and their weights.

    Args:
        start: (R,) lower box edges, in locations.
        end: (R,) upper box edges, in locations.
        length: (R,) the size of each box's feature map along the axis.

    Returns:
        Indices and weights, both (R, bin_count, 2).
    """
    bin_centers = (torch.arange(bin_count, device=start.device) + 0.5) / bin_count
    coordinates = torch.lerp(start[:, None], end[:, None], bin_centers) - 0.5
    max_index = length[:, None] - 1
    is_inside = (coordinates >= -1) & (coordinates <= max_index + 1)
    coordinates = coordinates.clamp_min(0).minimum(max_index)
    lower_indices, fractions = coordinates.long(), coordinates.frac()
    indices = torch.stack([lower_indices, (lower_indices + 1).minimum(max_index)], dim=2)
    return indices, torch.stack([1 - fractions, fractions], dim=2) * is_inside[..., None]
