"""Fitting the label-free part of a `SurveyHead`: its whitening, landmarks and diffusion.

Shapes: U survey vectors and P positive vectors of size V, a whitened space of size R, L landmarks,
and K species.
"""

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.survey import PROJECTION_SIZE, SURVEY_CONFIG
from detector.inference.bursts import find_segment_maxima
from detector.models.survey_head import SurveyHead

_ROWS_PER_BATCH = 4096


def fit_survey_statistics(
    head: SurveyHead,
    survey: Tensor,
    scores: Tensor,
    positives: Tensor,
    species_mask: Tensor,
    weights: Tensor,
) -> None:
    """Fit the statistics of `head` in place.

    Args:
        head: The head to fit.
        survey: (U, V), a uniform sample of the survey's groups.
        scores: (U,), the highest detection score in each group's burst.
        positives: (P, V), the groups that are labeled with a species.
        species_mask: (P, K), their species.
        weights: (V,), the scale of each input dimension.
    """
    config = SURVEY_CONFIG
    sample = take_evenly(survey, config.max_covariance_rows).float()
    head.mean = sample.mean(dim=0, keepdim=True)
    # With the positives, the principal components also span a species that the sample lacks.
    rows = torch.cat([sample, take_evenly(positives, len(sample) // 4).float()])
    head.basis = _shrink_score_direction(
        _compute_whitening_basis((rows - head.mean) * weights) * weights,
        sample - head.mean,
        take_evenly(scores, config.max_covariance_rows),
    )
    whitened = torch.cat([*map(head.whiten_vectors, survey.split(_ROWS_PER_BATCH))])
    whitened_positives = head.whiten_vectors(positives)
    uniform_indices, focused_indices = _select_landmarks(
        whitened, functional.normalize(species_mask.T.float() @ whitened_positives)
    )
    head.landmarks = whitened[torch.cat([uniform_indices, focused_indices])]
    head.uniform_mask = torch.arange(len(head.landmarks)) < len(uniform_indices)
    head.diffused_landmarks = _diffuse_landmarks(head)


def take_evenly(rows: Tensor, max_count: int) -> Tensor:
    """Return up to `max_count` evenly spaced `rows`."""
    count = min(len(rows), max_count)
    return rows[torch.arange(count) * len(rows) // max(count, 1)]


def _compute_whitening_basis(deviations: Tensor) -> Tensor:
    """Return the leading principal components (R, V) of `deviations` (N, V), scaled to whiten.

    Rows beyond the rank of `deviations` are 0.
    """
    # The smaller of the two Gram matrices has the same nonzero eigenvalues.
    is_wide = len(deviations) < deviations.shape[1]
    gram = deviations @ deviations.T if is_wide else deviations.T @ deviations
    eigenvalues, eigenvectors = torch.linalg.eigh(gram)
    variances = eigenvalues.flip(0)[:PROJECTION_SIZE] / gram.trace().clamp_min(1e-12)
    directions = eigenvectors.flip(1)[:, :PROJECTION_SIZE].T
    if is_wide:
        directions = functional.normalize(directions @ deviations)
    scales = (variances.relu() + SURVEY_CONFIG.whitening_shrinkage).rsqrt() * (variances > 1e-6)
    return functional.pad(directions * scales[:, None], (0, 0, 0, PROJECTION_SIZE - len(scales)))


def _shrink_score_direction(basis: Tensor, deviations: Tensor, scores: Tensor) -> Tensor:
    """Return `basis` (R, V), shrunk along the covariance of `deviations` (N, V) and `scores` (N,).

    Constant `scores` leave it unchanged.
    """
    covariance = basis @ ((scores - scores.mean()) @ deviations) / len(scores)
    direction = functional.normalize(covariance, dim=0, eps=1e-4)
    return basis - SURVEY_CONFIG.score_direction_shrinkage * direction.outer(direction @ basis)


def _select_landmarks(whitened: Tensor, prototypes: Tensor) -> tuple[Tensor, Tensor]:
    """Select rows of `whitened` (U, R): a uniform sample, and those nearest `prototypes` (K, R).

    In a large survey, the uniform sample alone would contain few groups of a rare species.
    """
    config = SURVEY_CONFIG
    indices = torch.arange(len(whitened))
    if len(indices) <= config.max_landmarks:
        return indices, indices[:0]
    uniform_indices = take_evenly(indices, config.uniform_landmark_count)
    focused_count = config.max_landmarks - len(uniform_indices)
    similarities = prototypes[prototypes.any(dim=1)] @ whitened.T
    similarities[:, uniform_indices] = -torch.inf
    # The species take turns: every first neighbor, then every second one, and so on.
    candidates = similarities.topk(focused_count).indices.T.flatten()
    first_positions = find_segment_maxima(candidates, torch.zeros(len(candidates))).sort().values
    return uniform_indices, candidates[first_positions[:focused_count]]


def _diffuse_landmarks(head: SurveyHead) -> Tensor:
    """Return the landmarks (L, R) after a random walk with restarts on their neighbor graph."""
    indices, affinities = head.find_neighbors(head.landmarks)
    adjacency = torch.zeros(len(indices), len(indices)).scatter(1, indices, affinities)
    transitions = functional.normalize(adjacency + adjacency.T, p=1)
    diffused = head.landmarks
    for _ in range(SURVEY_CONFIG.diffusion_step_count):
        diffused = head.landmarks.lerp(transitions @ diffused, SURVEY_CONFIG.diffusion_weight)
    return diffused
