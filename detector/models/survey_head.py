"""Weighted prototypes in a space that is fitted to a survey, corrected by a Gaussian process.

Shapes: M input vectors of size V, a whitened space of size R, L landmarks (groups of the survey),
S labeled supports, and K species.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from detector.config.survey import PROJECTION_SIZE, SURVEY_CONFIG
from detector.layers.similarity import compute_class_similarities, compute_dot_products
from detector.models.species_classifier import ResizableBufferModule

# A landmark this similar to a vector is the vector itself, and not its neighbor.
SELF_SIMILARITY = 0.9999


class ProjectedVectors(NamedTuple):
    whitened: Tensor  # (M, R) unit vectors
    smoothed: Tensor  # (M, R) unit vectors, mixed with those of their neighbors in the survey


class SurveyHead(ResizableBufferModule):
    SUPPORT_BUFFERS = (
        "whitened_supports",
        "smoothed_supports",
        "prototype_mask",
        "kernel_coefficients",
    )
    # The buffers in each tuple have the same number of rows.
    BUFFER_GROUPS = (
        ("mean",),
        ("basis",),
        ("landmarks", "diffused_landmarks", "uniform_mask"),
        SUPPORT_BUFFERS,
    )
    RESIZABLE_BUFFERS = tuple(name for group in BUFFER_GROUPS for name in group)

    def __init__(self, input_size: int, species_count: int, uses_prototypes: bool) -> None:
        super().__init__()
        self.sigma = SURVEY_CONFIG.prototype_sigma if uses_prototypes else torch.inf
        # (1, V) and (R, V): the centering and the whitening. Both are empty until fitted.
        self.mean: Tensor = nn.Buffer(torch.zeros(0, input_size))
        self.basis: Tensor = nn.Buffer(torch.zeros(0, input_size))
        # (L, R) whitened, (L, R) after diffusion, and (L,) those that are a uniform sample
        self.landmarks: Tensor = nn.Buffer(torch.zeros(0, PROJECTION_SIZE))
        self.diffused_landmarks: Tensor = nn.Buffer(torch.zeros(0, PROJECTION_SIZE))
        self.uniform_mask: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.bool))
        # (S, R) twice, (S, K) the supports of each prototype, and (S, K) their kernel weights
        self.whitened_supports: Tensor = nn.Buffer(torch.zeros(0, PROJECTION_SIZE))
        self.smoothed_supports: Tensor = nn.Buffer(torch.zeros(0, PROJECTION_SIZE))
        self.prototype_mask: Tensor = nn.Buffer(torch.zeros(0, species_count, dtype=torch.bool))
        self.kernel_coefficients: Tensor = nn.Buffer(torch.zeros(0, species_count))
        self.log_feature_scale: Tensor = nn.Buffer(torch.zeros(PROJECTION_SIZE))
        # (K,) the coefficients of the logit as a linear function of the prototype similarity
        self.slopes: Tensor = nn.Buffer(torch.zeros(species_count))
        self.intercepts: Tensor = nn.Buffer(torch.zeros(species_count))
        # (K,) the species whose prior logit comes from another classifier
        self.fallback_mask: Tensor = nn.Buffer(torch.ones(species_count, dtype=torch.bool))
        # (K,) the fraction of the survey that `SpeciesClassifier` accepts as each species
        self.accepted_fractions: Tensor = nn.Buffer(torch.zeros(species_count))

    @property
    def is_fitted(self) -> bool:
        return len(self.basis) > 0

    def whiten_vectors(self, vectors: Tensor) -> Tensor:
        """Map `vectors` (M, V) to unit vectors (M, R)."""
        projected = compute_dot_products(vectors.float(), self.basis)
        return functional.normalize(projected - self.mean @ self.basis.T)

    def find_neighbors(self, whitened: Tensor) -> tuple[Tensor, Tensor]:
        """Return the indices and affinities, both (M, k), of the landmarks nearest `whitened`."""
        cosines = compute_dot_products(whitened, self.landmarks)
        cosines.masked_fill_(cosines > SELF_SIMILARITY, -1)
        nearest, indices = cosines.topk(min(SURVEY_CONFIG.neighbor_count, len(self.landmarks)))
        return indices, nearest.clamp_min(1e-3) ** SURVEY_CONFIG.affinity_exponent

    def smooth_vectors(self, whitened: Tensor) -> Tensor:
        """Apply one step of the landmarks' diffusion to `whitened` (M, R), giving (M, R)."""
        indices, affinities = self.find_neighbors(whitened)
        neighbors = functional.embedding_bag(
            indices,
            self.diffused_landmarks,
            per_sample_weights=functional.normalize(affinities, p=1),
            mode="sum",
        )
        return functional.normalize(whitened.lerp(neighbors, SURVEY_CONFIG.diffusion_weight))

    def project_vectors(self, vectors: Tensor) -> ProjectedVectors:
        whitened = self.whiten_vectors(vectors)
        return ProjectedVectors(whitened, self.smooth_vectors(whitened))

    def scale_features(self, smoothed: Tensor) -> Tensor:
        """Apply the learned scale of each dimension to `smoothed` (M, R), and normalize."""
        return functional.normalize(smoothed * self.log_feature_scale.exp())

    def compute_similarities(self, smoothed: Tensor, support_mask: Tensor | None = None) -> Tensor:
        """Return the cosines (M, K) between `smoothed` (M, R) and its weighted prototypes.

        `support_mask` (M, S) restricts the supports that each row may use.
        """
        used_mask = self.prototype_mask.any(dim=1)
        supports = self.scale_features(self.smoothed_supports[used_mask])
        class_mask = self.prototype_mask[used_mask].T[None]
        if support_mask is not None:
            class_mask = class_mask & support_mask[:, None, used_mask]
        cosines = compute_dot_products(self.scale_features(smoothed), supports)
        return compute_class_similarities(cosines, supports, class_mask, self.sigma)

    def compute_kernel(self, vectors: ProjectedVectors) -> Tensor:
        """Return the Gaussian process's covariances (M, S) between `vectors` and the supports."""
        supports = torch.cat([self.whitened_supports, self.smoothed_supports], dim=1)
        cosines = compute_dot_products(torch.cat([*vectors], dim=1), supports) / 2
        config = SURVEY_CONFIG
        return config.kernel_variance * (config.kernel_sharpness * (cosines - 1)).exp()

    def forward(self, vectors: Tensor, compute_fallback_logits: Callable[[], Tensor]) -> Tensor:
        """Return each species' logit (M, K) against an unknown species, for `vectors` (M, V).

        `compute_fallback_logits` returns another classifier's logits (M, K), and is called only if
        a species needs them.
        """
        if not self.is_fitted or not len(self.smoothed_supports):
            return compute_fallback_logits()
        projected = self.project_vectors(vectors)
        logits = self.intercepts + self.compute_kernel(projected) @ self.kernel_coefficients
        logits += self.slopes * self.compute_similarities(projected.smoothed)
        if self.fallback_mask.any():
            logits += self.fallback_mask * compute_fallback_logits()
        return logits

    def check_shapes(self) -> None:
        """Raise ValueError unless the row counts of the buffers are consistent."""
        row_counts = [
            {len(self.get_buffer(name)) for name in names} for names in self.BUFFER_GROUPS
        ]
        is_valid = all(len(counts) == 1 for counts in row_counts) and (
            row_counts[:2] == [{1}, {PROJECTION_SIZE}] and bool(self.uniform_mask.any())
            if self.is_fitted
            else row_counts == [{0}] * len(row_counts)
        )
        if not is_valid:
            raise ValueError(f"{self.BUFFER_GROUPS} have the inconsistent row counts {row_counts}")
