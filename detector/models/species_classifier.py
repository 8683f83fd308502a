"""Modules that classify a box from its stored embedding alone, without the image.

`SpeciesClassifier` is open-set, with a cosine branch and a weighted-prototype branch.

Shapes: N query embeddings of size D and unit length, K species, S supports, T negatives, and a
whitening basis of rank R.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from detector.config.training import DEFAULT_CLASSIFIER_CONFIG, ClassifierConfig
from detector.layers.similarity import (
    COSINE_LOGIT_SCALE,
    CosineClassifier,
    compute_class_similarities,
    compute_dot_products,
    mix_branches,
)
from detector.structures import SpeciesPredictions

# Between these cosine similarities to a background embedding, a box's score factor falls linearly
# from 1 towards 0.
SUPPRESSION_START, SUPPRESSION_END = 0.8, 0.9


class ResizableBufferModule(nn.Module):
    # The buffers that take their row counts from the state dict being loaded.
    RESIZABLE_BUFFERS: tuple[str, ...] = ()

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        for name in self.RESIZABLE_BUFFERS:
            buffer = self.get_buffer(name)
            setattr(self, name, buffer.new_zeros(len(state_dict[prefix + name]), *buffer.shape[1:]))
        super()._load_from_state_dict(state_dict, prefix, *args)


class BackgroundSuppressor(ResizableBufferModule):
    """Lowers the scores of near duplicates of known false detections, such as rocks and stumps."""

    RESIZABLE_BUFFERS = ("embeddings",)

    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        # (M, D) of the detections in images that the user labeled blank
        self.embeddings: Tensor = nn.Buffer(torch.zeros(0, embedding_size))

    def forward(self, embeddings: Tensor) -> Tensor:
        """Return a score factor (N,) of at most 1 for `embeddings` (N, D)."""
        if not len(self.embeddings):
            return embeddings.new_ones(len(embeddings))
        similarity = (embeddings @ self.embeddings.T).amax(dim=1)
        return torch.clamp(
            (SUPPRESSION_END - similarity) / (SUPPRESSION_END - SUPPRESSION_START), min=0.05, max=1
        )


class SpeciesClassifier(ResizableBufferModule):
    RESIZABLE_BUFFERS = (
        "supports",
        "support_species",
        "whitening_basis",
        "negative_embeddings",
        "negative_mask",
    )

    def __init__(
        self,
        embedding_size: int,
        species_count: int,
        uses_prototypes: bool,
        config: ClassifierConfig = DEFAULT_CLASSIFIER_CONFIG,
    ) -> None:
        super().__init__()
        self.config = config
        self.uses_prototypes = uses_prototypes
        self.log_feature_scale = nn.Parameter(torch.zeros(embedding_size))
        self.classifier = CosineClassifier(embedding_size, species_count)
        # (S, D) embeddings of the labeled boxes, and (S,) their species indices
        self.supports: Tensor = nn.Buffer(torch.zeros(0, embedding_size))
        self.support_species: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.long))
        # (R, D) scaled directions of within-species variance
        self.whitening_basis: Tensor = nn.Buffer(torch.zeros(0, embedding_size))
        # (T, D) embeddings of other animals, and (T, K) the species for which each is a negative
        self.negative_embeddings: Tensor = nn.Buffer(torch.zeros(0, embedding_size))
        self.negative_mask: Tensor = nn.Buffer(torch.zeros(0, species_count, dtype=torch.bool))
        # (K,) the similarity to a species' supports at which the in-class probability is 0.5
        self.similarity_thresholds: Tensor = nn.Buffer(torch.zeros(species_count))
        # (K,) how far an accepted box's similarity to negatives may exceed that to the supports
        self.negative_margins: Tensor = nn.Buffer(torch.zeros(species_count))
        # (K,) the similarity margin at which the in-class probability is 0.75
        self.temperatures: Tensor = nn.Buffer(torch.ones(species_count))

    def get_support_mask(self) -> Tensor:
        """Return a mask (1, K, S) of the supports that belong to each species."""
        species_count = len(self.similarity_thresholds)
        return functional.one_hot(self.support_species, species_count).T.bool()[None]

    def project_embeddings(self, embeddings: Tensor) -> Tensor:
        """Whiten, scale and normalize `embeddings` (N, D), giving (N, D): the paper's function f.

        Whitening attenuates pose and lighting. The scale of each dimension is learned.
        """
        return functional.normalize(self._whiten_vectors(embeddings) * self.log_feature_scale.exp())

    def _whiten_vectors(self, vectors: Tensor) -> Tensor:
        """Subtract from `vectors` (N, D) their projection on the whitening basis."""
        return vectors - vectors @ self.whitening_basis.T @ self.whitening_basis

    def _compute_projected_cosines(self, embeddings: Tensor, targets: Tensor) -> Tensor:
        """Return `project_embeddings(embeddings) @ targets.T` without materializing the projection.

        Args:
            embeddings: (N, D).
            targets: Unit vectors (M, D) in the projected space.

        Returns:
            Cosine similarities (N, M).
        """
        scale = self.log_feature_scale.exp()
        rank = len(self.whitening_basis)
        scaled_basis = self.whitening_basis * scale
        columns = [
            self._whiten_vectors(targets * scale),
            self.whitening_basis,
            scaled_basis * scale,
        ]
        products = compute_dot_products(embeddings, torch.cat(columns))
        target_dots, coefficients, cross_terms = products.split([len(targets), rank, rank], dim=1)
        # |a - b|² = |a|² + (b - 2a)·b, where b is the component that whitening subtracts from a.
        correction = torch.linalg.vecdot(
            coefficients @ (scaled_basis @ scaled_basis.T) - 2 * cross_terms, coefficients
        )
        squared_norms = (embeddings * scale).norm(dim=1).square() + correction
        return target_dots * squared_norms.clamp_min(1e-12).rsqrt()[:, None]

    def compute_branch_similarities(
        self, embeddings: Tensor, support_mask: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Compare `embeddings` with each species in the projected space.

        Args:
            embeddings: (N, D).
            support_mask: (N or 1, K, S), the supports that form each query's prototypes.

        Returns:
            The weighted mean (N, K) of both branches' cosine similarities, and those (N, K) of the
            prototype branch. Without prototypes, the cosine branch's similarities and None.
        """
        class_vectors = functional.normalize(self.classifier.weight)
        supports = self.project_embeddings(self.supports)
        cosines = self._compute_projected_cosines(embeddings, torch.cat([class_vectors, supports]))
        class_cosines, support_cosines = cosines.split([len(class_vectors), len(supports)], dim=1)
        if not self.uses_prototypes:
            return class_cosines, None
        similarity = compute_class_similarities(
            support_cosines, supports, support_mask, self.config.prototype_sigma
        )
        return mix_branches(class_cosines, similarity, self.config.classifier_weight), similarity

    def compute_raw_similarity(self, embeddings: Tensor, support_mask: Tensor) -> Tensor:
        """Compare `embeddings` with each species' prototype, without `project_embeddings`.

        No fitted weight affects these similarities, so fixed thresholds apply to any support set.

        Args:
            embeddings: (N, D).
            support_mask: (N or 1, K, S), the supports that form each query's prototypes.

        Returns:
            Cosine similarities (N, K).
        """
        return compute_class_similarities(
            compute_dot_products(embeddings, self.supports),
            self.supports,
            support_mask,
            self.config.prototype_sigma if self.uses_prototypes else torch.inf,
        )

    def predict_probabilities(self, embeddings: Tensor) -> Tensor:
        """Return species probabilities (N, K) for `embeddings` (N, D).

        A row sums to at most 1. The remainder is the probability of an unknown species.
        """
        embeddings = embeddings.float()
        support_mask = self.get_support_mask()
        cosines, _ = self.compute_branch_similarities(embeddings, support_mask)
        closed_set = (COSINE_LOGIT_SCALE * cosines).softmax(dim=1)
        similarity = self.compute_raw_similarity(embeddings, support_mask)
        # With a single species, the softmax alone would be 1 for any animal.
        open_set = closed_set * self._compute_in_class_probability(
            similarity - self.similarity_thresholds
        )
        candidate_mask = open_set > self.config.negative_probability_floor
        row_mask = candidate_mask.any(dim=1)
        negative_similarity = torch.zeros_like(open_set)
        negative_similarity[row_mask] = compute_class_similarities(
            compute_dot_products(embeddings[row_mask], self.negative_embeddings),
            self.negative_embeddings,
            self.negative_mask.T[None],
            self.config.prototype_sigma,
            candidate_mask[row_mask],
        )
        upper_bound = closed_set * self._compute_in_class_probability(
            similarity - negative_similarity + self.negative_margins
        )
        return open_set.minimum(upper_bound.clamp_min(self.config.negative_probability_floor))

    def predict_logits(self, embeddings: Tensor) -> Tensor:
        """Return each species' log-odds (N, K) against an unknown species."""
        probabilities = self.predict_probabilities(embeddings)
        unknown = 1 - probabilities.sum(dim=1, keepdim=True)
        return probabilities.clamp_min(1e-6).log() - unknown.clamp_min(1e-6).log()

    def _compute_in_class_probability(self, margins: Tensor) -> Tensor:
        """Map similarity `margins` (N, K) to probabilities (N, K)."""
        # Softsign has heavy tails. A sigmoid would rank an animal in an unusual pose below a false
        # detection that resembles the supports.
        return (1 + functional.softsign(margins / self.temperatures)) / 2

    @torch.no_grad()
    def forward(self, embeddings: Tensor) -> SpeciesPredictions:
        """Return the most probable species for each row of `embeddings` (N, D)."""
        probabilities = self.predict_probabilities(embeddings.to(self.supports.device))
        scores, species_indices = probabilities.max(dim=1)
        return SpeciesPredictions(
            species_indices, scores, accepted_mask=scores >= self.config.species_score_threshold
        )
