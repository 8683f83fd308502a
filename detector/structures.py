"""Tensor containers for the inputs and outputs of a detector.

Throughout the package, an image is a uint8 RGB tensor (3, H, W), and boxes are (N, 4) tensors of
x1, y1, x2, y2 in pixels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import nms


@dataclass(frozen=True)
class Targets:
    """The ground truth of one training view."""

    boxes: Tensor  # (N, 4)
    categories: Tensor  # (N,) indices into `CATEGORIES`
    classes: Tensor  # (N,) class or species indices
    ignored_boxes: Tensor  # (M, 4) regions that count as neither foreground nor background

    def to(self, device: torch.device) -> Targets:
        return Targets(**{name: value.to(device) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Detections:
    """The detected boxes of one image. Detectors return them in descending order of score."""

    boxes: Tensor  # (N, 4)
    scores: Tensor  # (N,)
    categories: Tensor  # (N,) indices into `CATEGORIES`
    person_scores: Tensor  # (N,) the score of each box as a person, whatever its category

    def __getitem__(self, index: Tensor | slice) -> Detections:
        """Select rows by `index`: a slice, a boolean mask (N,) or indices (M,)."""
        return Detections(*(tensor[index] for tensor in self._get_tensors()))

    @staticmethod
    def concatenate(*parts: Detections) -> Detections:
        return Detections(
            *map(torch.cat, zip(*(part._get_tensors() for part in parts), strict=True))
        )

    def apply_nms(self, iou_threshold: float) -> Detections:
        """Apply class-agnostic non-maximum suppression, which also sorts by descending score."""
        return self[nms(self.boxes.detach(), self.scores.detach(), iou_threshold)]

    def _get_tensors(self) -> tuple[Tensor, ...]:
        return self.boxes, self.scores, self.categories, self.person_scores


@dataclass(frozen=True)
class EmbeddedDetections(Detections):
    """Detections with the frozen backbone's embeddings of the E boxes to be classified."""

    embedded_indices: Tensor  # (E,) indices into `boxes`
    embeddings: Tensor  # (E, D) in float16, the precision at which they are stored


@dataclass(frozen=True)
class SpeciesPredictions:
    """The most probable species of each of N embeddings."""

    species_indices: Tensor  # (N,)
    scores: Tensor  # (N,) the probability of that species
    accepted_mask: Tensor  # (N,) whether the probability reaches the species threshold
