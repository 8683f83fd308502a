"""Box embeddings: features pooled over the box, concatenated with the class token of its crop.

The constants here define the embedding space that `ModelConfig.embedder` identifies. They are not
configurable, because stored embeddings must stay comparable with new ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import clip_boxes_to_image
from torchvision.transforms.v2.functional import resize

from detector.backbones.dinov2 import PATCH_SIZE, Dinov2Backbone, to_feature_map
from detector.layers.boxes import (
    compute_side_lengths,
    crop_to_window,
    expand_boxes,
    make_constant_tensor,
    pool_box_features,
    rescale_boxes,
)
from detector.models.box_refiner import CROP_GRID_SIZE
from detector.runtime.devices import Runtime

CROP_MARGIN = 0.05
# The number of patches along one side of a square crop.
PLAIN_CROP_PATCHES, DETAILED_CROP_PATCHES = 10, 16
# A crop with less area than a square of this side has no detail for the higher resolution.
MIN_DETAILED_SIDE_PIXELS = 100
# The class token's weight in a cosine similarity. It separates similar species, while the pooled
# features are more stable for small and occluded animals.
CLASS_TOKEN_WEIGHT = 0.8


class EmbeddingRequest(NamedTuple):
    image: Tensor  # (3, H, W)
    features: Tensor  # (C, h, w) from `FeatureSpec.get_embedding_features`
    boxes: Tensor  # (N, 4) in image pixels
    detailed_mask: Tensor  # (N,) the boxes to crop at the higher resolution


class CropFeatures(NamedTuple):
    vectors: Tensor  # (N, 1 or 2, D) from `pool_crop_tokens`
    patch_features: Tensor  # (N, D, CROP_GRID_SIZE, CROP_GRID_SIZE), or empty if not requested


@dataclass(frozen=True)
class Embedder:
    runtime: Runtime
    crop_backbone: Dinov2Backbone | None
    # If the detector has another backbone, the pooled DINOv2 features come from the crop. The
    # embeddings are close enough for both architectures to share an index and a classifier.
    pools_crops: bool

    def compute_embeddings(
        self, requests: Sequence[EmbeddingRequest]
    ) -> tuple[Tensor, Tensor | None]:
        """Embed the N boxes of all `requests`, in order.

        Returns:
            Unit embeddings (N, D), and `CropFeatures.patch_features` if `pools_crops` is set.
        """
        if self.crop_backbone is None:
            return self.combine_vectors(requests, None), None
        crops = [
            crop
            for request in requests
            for crop in extract_crops(request.image, request.boxes, request.detailed_mask)
        ]
        encoded = encode_crops(self.crop_backbone, self.runtime, crops, self.pools_crops)
        return (
            self.combine_vectors(requests, encoded.vectors),
            encoded.patch_features if self.pools_crops else None,
        )

    def combine_vectors(
        self, requests: Sequence[EmbeddingRequest], crop_vectors: Tensor | None
    ) -> Tensor:
        """Return the embeddings (N, D) of `requests`, given any `crop_vectors` (N, 1 or 2, C)."""
        if crop_vectors is not None and self.pools_crops:
            pooled = crop_vectors[:, 0]
        else:
            pooled = functional.normalize(torch.cat([*map(_pool_image_features, requests)]))
        if crop_vectors is None:
            return pooled
        return torch.cat(
            [
                (1 - CLASS_TOKEN_WEIGHT) ** 0.5 * pooled,
                CLASS_TOKEN_WEIGHT**0.5 * crop_vectors[:, -1],
            ],
            dim=1,
        )


def _pool_image_features(request: EmbeddingRequest) -> Tensor:
    boxes = rescale_boxes(request.boxes, request.image.shape, request.features.shape)
    return pool_box_features(
        request.features, boxes.to(request.features.device, non_blocking=True), 1
    )


def compute_crop_windows(image: Tensor, boxes: Tensor) -> Tensor:
    """Return integer windows (N, 4): `boxes` (N, 4) plus a margin, within `image` (3, H, W)."""
    expanded = expand_boxes(boxes, CROP_MARGIN, pixels=1)
    return clip_boxes_to_image(expanded, image.shape[1:]).round().long()


def compute_crop_size(height: int, width: int, is_detailed: bool) -> tuple[int, int]:
    """Return the input size for a crop of `height` x `width`, at the nearest of 7 aspect ratios.

    Distorting the aspect ratio further would make species harder to distinguish.
    """
    has_detail = is_detailed and height * width >= MIN_DETAILED_SIDE_PIXELS**2
    patches = DETAILED_CROP_PATCHES if has_detail else PLAIN_CROP_PATCHES
    stretch = 2 ** (min(max(round(2 * math.log2(height / width)), -3), 3) / 4)
    return PATCH_SIZE * round(patches * stretch), PATCH_SIZE * round(patches / stretch)


def extract_crops(image: Tensor, boxes: Tensor, detailed_mask: Tensor) -> list[Tensor]:
    """Crop each box and resize it for DINOv2.

    Args:
        image: (3, H, W).
        boxes: (N, 4).
        detailed_mask: (N,) the boxes to crop at the higher resolution.

    Returns:
        N crops (3, H', W') of varying size.
    """
    crops = [crop_to_window(image, window) for window in compute_crop_windows(image, boxes)]
    return [
        resize(crop, [*compute_crop_size(crop.shape[1], crop.shape[2], is_detailed)])
        for crop, is_detailed in zip(crops, detailed_mask.tolist(), strict=True)
    ]


@torch.no_grad()
def encode_crops(
    backbone: Dinov2Backbone, runtime: Runtime, crops: Sequence[Tensor], with_patch_tokens: bool
) -> CropFeatures:
    """Run `backbone` on `crops`, each (3, H, W), batched by shape."""
    vectors = torch.empty(len(crops), 1 + with_patch_tokens, backbone.width, device=runtime.device)
    grid_size = [CROP_GRID_SIZE, CROP_GRID_SIZE]
    patch_features = vectors.new_empty(
        len(crops) if with_patch_tokens else 0, *grid_size, backbone.width
    ).permute(0, 3, 1, 2)
    for indices in runtime.batch_indices_by_shape([crop.shape for crop in crops]):
        batch = runtime.stack_images([crops[index] for index in indices])
        device_indices = torch.tensor(indices).to(runtime.device, non_blocking=True)
        tokens = runtime.run_network(backbone.encode_crops, batch, with_patch_tokens).float()
        vectors[device_indices] = pool_crop_tokens(tokens, batch)
        if with_patch_tokens:
            patch_features[device_indices] = resize(to_feature_map(tokens[:, 1:], batch), grid_size)
    return CropFeatures(vectors, patch_features)


def pool_crop_tokens(tokens: Tensor, crops: Tensor) -> Tensor:
    """Reduce the tokens of each crop to unit vectors.

    Args:
        tokens: (N, T, D) the class token, optionally followed by the patch tokens.
        crops: (N, 3, H, W) the images that were encoded.

    Returns:
        (N, 2, D) with the pooled patch tokens and then the class token, or (N, 1, D) if T is 1.
    """
    vectors = [tokens[:, 0]]
    if tokens.shape[1] > 1:
        features = to_feature_map(tokens[:, 1:], crops)
        full_box = make_constant_tensor([[0, 0, features.shape[3], features.shape[2]]], features)
        vectors.insert(
            0, pool_box_features(features.flatten(0, 1), full_box, 1).view(len(crops), -1)
        )
    return functional.normalize(torch.stack(vectors, dim=1), dim=2)


def blend_refined_boxes(
    image: Tensor, boxes: Tensor, refined_boxes: Tensor, refined_weight: float
) -> Tensor:
    """Interpolate between detected boxes and the output of a `BoxRefiner`.

    Args:
        image: (3, H, W).
        boxes: (N, 4) in image pixels.
        refined_boxes: (N, 4) as fractions of each box's crop window.
        refined_weight: the weight of `refined_boxes`.

    Returns:
        (N, 4) in image pixels. A box that would get a side under one pixel is unchanged.
    """
    windows = compute_crop_windows(image, boxes)
    targets = refined_boxes * compute_side_lengths(windows) + windows[:, :2].repeat(1, 2)
    blended = clip_boxes_to_image(boxes.lerp(targets, refined_weight), image.shape[1:])
    return torch.where(compute_side_lengths(blended).amin(dim=1, keepdim=True) >= 1, blended, boxes)
