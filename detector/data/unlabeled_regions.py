"""The parts of a labeled image that may show unlabeled animals, which the loss ignores."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from detector.inference.multiscale import MultiScaleResult
from detector.layers.boxes import (
    compute_grid_centers,
    contains_points,
    expand_boxes,
    map_boxes_from_window,
    map_boxes_to_window,
    pool_box_features,
)

# The IoU at which a detection matches a labeled box.
MATCH_IOU_THRESHOLD = 0.5


def find_unlabeled_regions(
    result: MultiScaleResult, features: Tensor, boxes: Tensor, score_threshold: float
) -> Tensor:
    """Find regions that may contain unlabeled objects, which must not be trained as background.

    The base model can miss a novel species, so locations that resemble a labeled box are included.

    Args:
        result: The base model's detections and views of the image.
        features: The embedding backbone's feature map (C, h, w) of the image.
        boxes: The labeled boxes (G, 4) in the image's pixels. G must be positive.
        score_threshold: The minimum score of a detection to include.

    Returns:
        Regions (N, 4) in the image's pixels.
    """
    detections, window = result.detections, result.views[0].window
    grid_size = features.shape[1], features.shape[2]
    similar = _find_similar_locations(features.cpu(), map_boxes_to_window(boxes, window, grid_size))
    unmatched_mask = box_iou(detections.boxes, boxes).amax(dim=1) < MATCH_IOU_THRESHOLD
    # The margin covers a tail or foot that a detection cuts off.
    return torch.cat(
        [
            expand_boxes(
                detections.boxes[unmatched_mask & (detections.scores >= score_threshold)], 0.05
            ),
            map_boxes_from_window(similar, window, grid_size),
        ]
    )


def _find_similar_locations(features: Tensor, boxes: Tensor) -> Tensor:
    """Return unit boxes (N, 4) at the locations outside `boxes` (G, 4) that resemble their content.

    All boxes are in the coordinates of `features` (C, h, w).
    """
    centers = compute_grid_centers(features.shape[1], features.shape[2], 1, features.device)
    outside_mask = ~contains_points(boxes, centers).any(dim=0)
    vectors = functional.normalize(features.flatten(1).T[outside_mask])
    if not len(vectors):
        return boxes[:0]
    box_vectors = functional.normalize(pool_box_features(features, boxes, 1))
    # The threshold is capped because a herd shifts the background mean towards the animal.
    similar_centers = centers[outside_mask][
        (vectors @ box_vectors.T).amax(dim=1)
        > (vectors @ functional.normalize(vectors.mean(dim=0), dim=0)).clamp(0.4, 0.65)
    ]
    return torch.cat([similar_centers - 0.5, similar_centers + 0.5], dim=1)
