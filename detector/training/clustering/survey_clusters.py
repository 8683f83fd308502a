"""Clustering a survey's groups of boxes by species, without labels.

Shapes: U sampled descriptors and M others of size V, and K clusters in a feature space of size F.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.survey import SURVEY_CONFIG
from detector.layers.similarity import compute_dot_products
from detector.models.survey_head import SurveyHead
from detector.training.survey_statistics import fit_survey_statistics, take_evenly

# These were chosen on the development species of the karoo benchmark.
# The least mean similarity between two clusters that merge, and between a cluster and a member.
MIN_LINK_SIMILARITY, MIN_MEMBER_SIMILARITY = 0.42, 0.5
MIN_CLUSTER_SIZE = 3
# At this sample size, the survey's whitened space weighs as much as the plain descriptors.
EQUAL_WEIGHT_SAMPLE_SIZE = 400


@dataclass(frozen=True)
class _FeatureSpace:
    head: SurveyHead
    weights: Tensor  # (V,)

    def compute_features(self, descriptors: Tensor) -> Tensor:
        """Map `descriptors` (M, V) to unit vectors (M, F).

        Whitening separates similar species, but removes the structure of a small sample.
        """
        count = len(self.head.landmarks)
        survey_weight = count / (count + EQUAL_WEIGHT_SAMPLE_SIZE)
        plain = functional.normalize(descriptors.float() * self.weights)
        smoothed = self.head.project_vectors(descriptors).smoothed
        return torch.cat([(1 - survey_weight) ** 0.5 * plain, survey_weight**0.5 * smoothed], dim=1)


class SurveyClusters:
    """The clusters of `sample` (U, D + E), descriptors whose first `embedding_size` values are D.

    Descriptors with and without a crop embedding are not comparable, and are clustered apart.
    """

    @torch.no_grad()
    def __init__(self, sample: Tensor, embedding_size: int) -> None:
        self._embedding_size = embedding_size
        # By whether a descriptor has a crop embedding: its space, and the mean features (K, F).
        self._partitions: dict[bool, tuple[_FeatureSpace, Tensor]] = {}
        crop_weights = torch.ones(sample.shape[1])
        crop_weights[:embedding_size] = SURVEY_CONFIG.stored_embedding_weight
        for has_crop, weights in ((True, crop_weights), (False, torch.ones(embedding_size))):
            rows = sample[self._mask_crops(sample) == has_crop, : len(weights)]
            if len(rows) >= MIN_CLUSTER_SIZE:
                space = _fit_feature_space(rows, weights)
                if len(means := _compute_cluster_means(space.compute_features(rows))):
                    self._partitions[has_crop] = space, means

    @torch.no_grad()
    def assign_descriptors(self, descriptors: Tensor) -> Tensor:
        """Return the cluster index (M,) of `descriptors` (M, D + E), or -1 for an outlier."""
        cluster_indices = torch.full((len(descriptors),), -1)
        offset = 0
        for has_crop, (space, means) in self._partitions.items():
            if (mask := self._mask_crops(descriptors) == has_crop).any():
                features = space.compute_features(descriptors[mask, : len(space.weights)])
                similarities, indices = compute_dot_products(features, means).max(dim=1)
                is_member = similarities >= MIN_MEMBER_SIMILARITY
                cluster_indices[mask] = torch.where(is_member, offset + indices, -1)
            offset += len(means)
        return cluster_indices

    def _mask_crops(self, descriptors: Tensor) -> Tensor:
        return descriptors[:, self._embedding_size :].any(dim=1)


def link_by_average(similarities: Tensor, min_similarity: float) -> Tensor:
    """Return cluster indices (U,) by average linkage on the symmetric `similarities` (U, U).

    Each round merges every pair of mutual nearest neighbors, which gives the same clusters as
    merging one pair at a time.
    """
    cluster_indices, sizes = torch.arange(len(similarities)), torch.ones(len(similarities))
    sums = similarities
    while True:
        best, nearest = (sums / sizes.outer(sizes)).fill_diagonal_(-torch.inf).max(dim=1)
        indices = torch.arange(len(sizes))
        merge_mask = (nearest[nearest] == indices) & (best >= min_similarity)
        if not merge_mask.any():
            return cluster_indices
        targets = indices.minimum(nearest).where(merge_mask, indices).unique(return_inverse=True)[1]
        sums = _sum_rows(_sum_rows(sums, targets).T.contiguous(), targets)
        sizes, cluster_indices = _sum_rows(sizes, targets), targets[cluster_indices]


def _fit_feature_space(sample: Tensor, weights: Tensor) -> _FeatureSpace:
    head = SurveyHead(len(weights), species_count=0, uses_prototypes=False)
    landmarks = take_evenly(sample, SURVEY_CONFIG.max_landmarks)
    scores, species_mask = torch.ones(len(landmarks)), torch.zeros(0, 0, dtype=torch.bool)
    fit_survey_statistics(head, landmarks, scores, sample[:0], species_mask, weights)
    return _FeatureSpace(head, weights)


def _compute_cluster_means(features: Tensor) -> Tensor:
    """Return the means (K, F) of the large enough clusters of `features` (U, F).

    A dot product with a mean is the average similarity to the cluster's members.
    """
    cluster_indices = link_by_average(compute_dot_products(features, features), MIN_LINK_SIMILARITY)
    sizes = cluster_indices.bincount()
    return (_sum_rows(features, cluster_indices) / sizes[:, None])[sizes >= MIN_CLUSTER_SIZE]


def _sum_rows(rows: Tensor, targets: Tensor) -> Tensor:
    """Add up the `rows` (N, ...) that have equal `targets` (N,), which count from 0."""
    return rows.new_zeros(int(targets.max()) + 1, *rows.shape[1:]).index_add_(0, targets, rows)
