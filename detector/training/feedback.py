"""Training data from reviewed detections, whose stored embeddings make the images unnecessary."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import torch
from torch import Tensor
from torch.nn import functional

from detector.backbones.dinov2 import EMBED_DIM
from detector.training.support_set import SCENE_GRID, EncodedImage, LabeledImage


def select_diverse_indices(embeddings: Tensor, count: int) -> list[int]:
    """Select up to `count` rows of `embeddings` (N, D) by farthest-point sampling from the last."""
    vectors = embeddings.float()
    selected_indices: list[int] = []
    # Below any cosine similarity, and lowest for the last row.
    max_similarity = -torch.arange(len(vectors)) - 2.0
    for _ in range(min(count, len(vectors))):
        selected_indices.append(int(max_similarity.argmin()))
        max_similarity = max_similarity.maximum(vectors @ vectors[selected_indices[-1]])
        max_similarity[selected_indices[-1]] = torch.inf
    return selected_indices


@dataclass(frozen=True)
class ReviewFeedback:
    confirmed_embeddings: Tensor  # (C, D), grouped by image
    confirmed_species: list[list[int]]  # per image, the species index of each confirmed box
    capture_times: list[datetime | None]  # per image
    # Per species, (M, D): the animals that were wrongly classified as that species.
    misclassified_embeddings: list[Tensor]
    rejected_embeddings: Tensor  # (R, D) false detections

    def to_encoded_images(
        self,
        labeled_images: Sequence[EncodedImage],
        device: torch.device,
        max_background_similarity: float,
    ) -> list[EncodedImage]:
        """Convert the feedback to entries that have embeddings but no training views.

        A rejected box is dropped if its cosine similarity to a confirmed box, or to a box of
        `labeled_images`, reaches `max_background_similarity`.
        """
        confirmed = self.confirmed_embeddings.to(device).float()
        rejected = self.rejected_embeddings.to(device).float()
        empty = confirmed[:0]
        positives = torch.cat([confirmed, *(image.embeddings[:, 0] for image in labeled_images)])
        background = rejected[(rejected @ positives.T).amax(dim=1) < max_background_similarity]
        images = [
            _create_encoded_image(embeddings, species, empty, taken_at=taken_at)
            for embeddings, species, taken_at in zip(
                confirmed.split([*map(len, self.confirmed_species)])
                if self.confirmed_species
                else (),
                self.confirmed_species,
                self.capture_times,
                strict=True,
            )
        ]
        images += [
            _create_encoded_image(empty, [], embeddings.to(empty), absent_species=(species_index,))
            for species_index, embeddings in enumerate(self.misclassified_embeddings)
        ]
        images.append(_create_encoded_image(empty, [], background, is_blank=True))
        return [
            image for image in images if len(image.embeddings) or len(image.negative_embeddings)
        ]


def _create_encoded_image(
    embeddings: Tensor,
    species: list[int],
    negative_embeddings: Tensor,
    is_blank: bool = False,
    absent_species: tuple[int, ...] = (),
    taken_at: datetime | None = None,
) -> EncodedImage:
    """Wrap `embeddings` (G, D) and `negative_embeddings` (M, D), with placeholder boxes."""
    # The embeddings serve as the scene descriptor, so undated near duplicates form one burst.
    descriptor = functional.normalize(embeddings.sum(dim=0)[-EMBED_DIM:], dim=0).cpu()
    return EncodedImage(
        labels=LabeledImage(
            load_image=None,
            boxes=torch.zeros(len(species), 4),
            species=torch.tensor(species).long(),
            is_blank=is_blank,
            absent_species=absent_species,
            taken_at=taken_at,
        ),
        views=[],
        embeddings=embeddings[:, None],
        detected_mask=torch.ones(len(embeddings), dtype=torch.bool),
        negative_embeddings=negative_embeddings,
        scene_descriptor=descriptor.expand(SCENE_GRID[0] * SCENE_GRID[1], -1),
        is_night=None,
    )
