"""The interface of a backbone.

Shapes: B images give `features`, a list of feature maps (B, C, h, w) with the finest first.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

type FeatureMaps = list[Tensor]


@dataclass(frozen=True)
class FeatureSpec:
    channels: tuple[int, ...]
    strides: tuple[int, ...]
    # The height and width of an input image are multiples of this many pixels.
    grid_stride: int
    # The number of trailing channels of the last feature map that embeddings are pooled from.
    embedding_channels: int

    def get_input_size(self, features: FeatureMaps) -> tuple[int, int]:
        """Return the height and width of the images that produced `features`."""
        return features[0].shape[2] * self.strides[0], features[0].shape[3] * self.strides[0]

    def get_embedding_features(self, features: FeatureMaps) -> Tensor:
        """Return the map (embedding_channels, h, w) of the first image in `features`."""
        return features[-1][0, -self.embedding_channels :]


class Backbone(nn.Module, ABC):
    """A feature extractor that consists of frozen layers followed by trainable layers."""

    FEATURE_SPEC: ClassVar[FeatureSpec]

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(255 * torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.std = nn.Buffer(255 * torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, images: Tensor) -> FeatureMaps:
        """Return the feature maps (B, C, h, w) of uint8 `images` (B, 3, H, W)."""
        return self.run_trainable_layers(self.run_frozen_layers(images))

    @abstractmethod
    def run_frozen_layers(self, images: Tensor) -> FeatureMaps:
        """Run the layers whose output base training caches, on uint8 `images` (B, 3, H, W)."""

    def run_trainable_layers(self, frozen_features: FeatureMaps) -> FeatureMaps:
        """Return the final feature maps, given the maps (B, C, h, w) of `run_frozen_layers`."""
        return frozen_features

    def normalize_images(self, images: Tensor) -> Tensor:
        """Normalize uint8 `images` (B, 3, H, W) with the ImageNet mean and standard deviation."""
        return (images.float() - self.mean) / self.std
