"""Two-scale detection: a pass over the whole image, then a zoom pass over its small objects.

A view is a window of an image, resized to a grid of feature-map locations. Windows (W, 4) have
integer coordinates. Windows and boxes are in image pixels, and sizes are (height, width).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import resize

from detector.backbones.base import FeatureMaps
from detector.config.inference import InferenceConfig
from detector.inference.engine import InferenceEngine
from detector.inference.fusion import (
    decay_overlapping_scores,
    fuse_detections,
    fuse_fine_tuned_detections,
)
from detector.layers.boxes import (
    compute_ioa,
    compute_side_lengths,
    crop_to_window,
    map_boxes_from_window,
)
from detector.models.few_shot_model import FewShotModel
from detector.runtime.devices import Runtime
from detector.structures import Detections


@dataclass(frozen=True)
class ViewFeatures:
    """The backbone's feature maps, each (1, C, h, w), of one `window` (4,) of an image."""

    window: Tensor
    features: FeatureMaps


@dataclass(frozen=True)
class MultiScaleResult:
    """The fused detections of an image and its views, of which the first is the whole image."""

    detections: Detections
    views: list[ViewFeatures]


class _ViewRequest(NamedTuple):
    image: Tensor
    window: Tensor
    grid_size: tuple[int, int]


@dataclass(frozen=True)
class _ViewResult:
    view: ViewFeatures
    head_detections: list[Detections]  # ordered as by `InferenceEngine.run_heads`


@dataclass(frozen=True)
class MultiScaleInference:
    model: FewShotModel
    runtime: Runtime
    engine: InferenceEngine
    config: InferenceConfig

    def __call__(self, images: Sequence[Tensor]) -> list[MultiScaleResult]:
        """Detect objects in `images`, each (3, H, W).

        With autograd enabled and an fp32 runtime, the scores are differentiable with respect to
        the features of the views.
        """
        full_results = self._run_views(
            [
                _ViewRequest(
                    image,
                    torch.tensor([0, 0, image.shape[2], image.shape[1]]),
                    self._compute_grid_size(image),
                )
                for image in images
            ]
        )
        windows_by_image = [*map(self._select_windows, images, full_results, strict=True)]
        zoom_requests = [
            _ViewRequest(image, window, (self.config.zoom_grid_size, self.config.zoom_grid_size))
            for image, windows in zip(images, windows_by_image, strict=True)
            for window in windows
        ]
        zoom_results = iter(self._run_views(zoom_requests))
        return [
            self._fuse_views(full_result, [*islice(zoom_results, len(windows))], windows)
            for full_result, windows in zip(full_results, windows_by_image, strict=True)
        ]

    def extract_full_view_features(
        self, backbone: Callable[[Tensor], FeatureMaps], grid_stride: int, image: Tensor
    ) -> FeatureMaps:
        """Return the feature maps (1, C, h, w) of `backbone` for the whole `image` (3, H, W)."""
        return self._extract_features(
            backbone, grid_stride, [image], self._compute_grid_size(image)
        )

    def _compute_grid_size(self, image: Tensor) -> tuple[int, int]:
        """Return the rows and columns of locations in the full view of `image` (3, H, W)."""
        height, width = image.shape[1:]
        location_count = min(
            max(height * width / self.config.pixels_per_location, self.config.min_locations),
            self.config.max_locations,
        )
        rows = min(
            max(round((location_count * height / width) ** 0.5), 2), int(location_count // 2)
        )
        return rows, round(location_count / rows)

    @torch.no_grad()
    def _extract_features(
        self,
        backbone: Callable[[Tensor], FeatureMaps],
        grid_stride: int,
        images: Sequence[Tensor],
        grid_size: tuple[int, int],
    ) -> FeatureMaps:
        """Resize `images` (3, H, W) to `grid_size`, and return their fp32 maps (B, C, h, w)."""
        input_size = [size * grid_stride for size in grid_size]
        batch = self.runtime.stack_images([resize(image, input_size) for image in images])
        return [feature_map.float() for feature_map in self.runtime.run_network(backbone, batch)]

    def _run_views(self, requests: Sequence[_ViewRequest]) -> list[_ViewResult]:
        """Run the backbone and the heads on each of `requests`, batched by grid size."""
        feature_spec = self.model.detector.feature_spec
        results = {}
        for indices in self.runtime.batch_indices_by_shape(
            [request.grid_size for request in requests]
        ):
            images, windows, grid_sizes = zip(*(requests[index] for index in indices), strict=True)
            features = self._extract_features(
                self.engine.backbone,
                feature_spec.grid_stride,
                [*map(crop_to_window, images, windows, strict=True)],
                grid_sizes[0],
            )
            split_features = [feature_map.split(1) for feature_map in features]
            if torch.is_grad_enabled():
                # Makes the maps of each view leaves of the autograd graph, for Grad-CAM.
                features = [
                    torch.cat([view_map.requires_grad_() for view_map in view_maps])
                    for view_maps in split_features
                ]
            detections_by_head = self.runtime.run_network(self.engine.run_heads, features)
            input_size = feature_spec.get_input_size(features)
            for batch_index, (index, window) in enumerate(zip(indices, windows, strict=True)):
                results[index] = _ViewResult(
                    ViewFeatures(window, [view_maps[batch_index] for view_maps in split_features]),
                    [
                        replace(
                            output, boxes=map_boxes_from_window(output.boxes, window, input_size)
                        )
                        for output in (outputs[batch_index] for outputs in detections_by_head)
                    ],
                )
        return [results[index] for index in range(len(requests))]

    def _select_windows(self, image: Tensor, full_result: _ViewResult) -> Tensor:
        """Return the zoom windows (W, 4) of `image` (3, H, W)."""
        # The base heads select the windows, so that their detections equal the base model's.
        detections = full_result.head_detections[0]
        windows = select_zoom_windows(
            detections[detections.scores >= self.config.zoom_score_threshold],
            image_size=(image.shape[1], image.shape[2]),
            stride=image.shape[2] / self._compute_grid_size(image)[1],
            config=self.config,
        )
        return windows if self.model.config.second_look else windows[:0]

    def _fuse_views(
        self, full_result: _ViewResult, zoom_results: list[_ViewResult], windows: Tensor
    ) -> MultiScaleResult:
        """Fuse the full view with the views of `windows` (W, 4) per head, then fuse the heads."""
        *_, width, height = full_result.view.window.tolist()
        results = [full_result, *zoom_results]
        detections, *fine_tuned = (
            decay_overlapping_scores(
                fuse_zoom_detections(full, zoomed, windows, (height, width), self.config),
                self.config,
            )
            for full, *zoomed in zip(*(result.head_detections for result in results), strict=True)
        )
        if fine_tuned:
            detections = fuse_fine_tuned_detections(
                detections, fine_tuned[0], self.model.config.threshold, self.config
            )
        return MultiScaleResult(detections, [result.view for result in results])


def select_zoom_windows(
    detections: Detections, image_size: tuple[int, int], stride: float, config: InferenceConfig
) -> Tensor:
    """Return square windows (W, 4) that cover the small boxes of `detections`, greedily by rank.

    `stride` is the number of image pixels per location in the full view.
    """
    side = max(min(round(config.zoom_grid_size * stride / config.zoom_factor), *image_size), 1)
    pending_boxes = detections.boxes[
        compute_side_lengths(detections.boxes).amax(dim=1) < config.small_box_locations * stride
    ].tolist()
    windows: list[list[int]] = []
    while pending_boxes and len(windows) < config.max_zoom_windows:
        bounds = pending_boxes.pop(0)
        for box in pending_boxes:
            union = [
                *map(min, bounds[:2], box[:2], strict=True),
                *map(max, bounds[2:], box[2:], strict=True),
            ]
            if max(union[2] - union[0], union[3] - union[1]) < config.max_window_fill * side:
                bounds = union
        left, top = (
            min(max(round((bounds[axis] + bounds[axis + 2] - side) / 2), 0), length - side)
            for axis, length in enumerate(reversed(image_size))
        )
        windows.append([left, top, left + side, top + side])
        covered_mask = _compute_covered_mask(
            torch.tensor(windows[-1:]), torch.tensor(pending_boxes).view(-1, 4), image_size, config
        )
        pending_boxes = [*compress(pending_boxes, ~covered_mask)]
    return torch.tensor(windows, dtype=torch.long).view(-1, 4)


def fuse_zoom_detections(
    full_detections: Detections,
    zoom_detections: list[Detections],
    windows: Tensor,
    image_size: tuple[int, int],
    config: InferenceConfig,
) -> Detections:
    """Fuse `full_detections` with the untruncated `zoom_detections` of each of `windows` (W, 4)."""
    if not zoom_detections:
        return full_detections
    untruncated = [
        detections[_compute_covered_mask(window[None], detections.boxes, image_size, config)]
        for detections, window in zip(zoom_detections, windows, strict=True)
    ]
    return fuse_detections(
        full_detections,
        Detections.concatenate(*untruncated).apply_nms(config.nms_iou_threshold),
        config.zoom_weight,
        covered_mask=_compute_covered_mask(windows, full_detections.boxes, image_size, config),
        iou_threshold=config.match_iou_threshold,
    ).apply_nms(config.nms_iou_threshold)


def _compute_covered_mask(
    windows: Tensor, boxes: Tensor, image_size: tuple[int, int], config: InferenceConfig
) -> Tensor:
    """Return a mask (N,) of the `boxes` (N, 4) that lie inside one of `windows` (W, 4).

    A box must keep a margin from each window edge that is not also an edge of the image.
    """
    margins = config.window_edge_margin * compute_side_lengths(windows)
    is_interior_edge = windows != torch.tensor([0, 0, image_size[1], image_size[0]])
    inner_windows = windows + margins * torch.tensor([1, 1, -1, -1]) * is_interior_edge
    return (compute_ioa(boxes, inner_windows) > 0.999).any(dim=1)
