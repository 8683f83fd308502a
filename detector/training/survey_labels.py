"""Fitting the part of a `SurveyHead` that depends on labels, which takes a fraction of a second.

Each species gets weighted prototypes, a prior logit that is scaled to its similarities in this
survey, and a Gaussian process that corrects the logit near the labeled groups.

Shapes: S labeled groups, L landmarks, a whitened space of size R, and K species.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from detector.config.survey import SURVEY_CONFIG
from detector.layers.similarity import compute_class_similarities, prototype_loss
from detector.models.survey_classifier import Answers
from detector.models.survey_head import ProjectedVectors, SurveyHead
from detector.training.survey_statistics import take_evenly

# A landmark this similar to an example shows the same animal in the same burst.
SAME_BOX_SIMILARITY = 0.95
# The rank of a support that no landmark outranks.
MIN_RANK = 2
# Bounds the queries of the triplet loss, and the supports of its background class.
MAX_LOSS_ROWS = 256
# With many species, fewer queries keep their mask (queries, K, S) under this many elements.
MAX_LOSS_MASK_SIZE = 20_000_000
# Newton's method stops when no logit changes by more than this.
LOGIT_TOLERANCE = 1e-3


@torch.no_grad()
def fit_labels(
    head: SurveyHead,
    labeled: Answers,
    example_mask: Tensor,
    compute_fallback_logits: Callable[[], Tensor],
) -> None:
    """Fit `head`, which has its survey statistics, to `labeled` in place.

    Args:
        head: The head to fit.
        labeled: S groups in the head's input space, each with labels of its own.
        example_mask: (S,), the examples. The others are answers, which are a biased sample.
        compute_fallback_logits: Returns another classifier's logits (S, K) for `labeled`.
    """
    config = SURVEY_CONFIG
    supports = _set_supports(head, labeled)
    _fit_prior(head, labeled.burst_ids, example_mask)

    similarities = head.compute_similarities(supports.smoothed) * ~head.fallback_mask
    logits = head.intercepts + head.slopes * similarities
    if head.fallback_mask.any():
        logits += head.fallback_mask * compute_fallback_logits()
    # The fallback classifier was fitted to the examples already.
    label_mask = (labeled.labels != 0) & ~(example_mask[:, None] & head.fallback_mask)
    # Examples are selected for being the species, so they are no evidence that its prior is too
    # low. With the prior as their target, they only limit how far answers move the logits.
    positive_mask = labeled.labels > 0
    targets = logits.sigmoid().where(positive_mask & example_mask[:, None], positive_mask.float())
    kernel = head.compute_kernel(supports)
    head.kernel_coefficients = torch.stack(
        [
            _fit_gaussian_process(kernel, *columns)
            for columns in zip(label_mask.T, targets.T, logits.T, similarities.T, strict=True)
        ],
        dim=1,
    )
    head.intercepts += config.intercept_variance * head.kernel_coefficients.sum(dim=0)
    head.slopes += config.slope_variance * (head.kernel_coefficients * similarities).sum(dim=0)
    used_mask = (head.prototype_mask | (head.kernel_coefficients != 0)).any(dim=1)
    for name in head.SUPPORT_BUFFERS:
        setattr(head, name, head.get_buffer(name)[used_mask])


def _set_supports(head: SurveyHead, labeled: Answers) -> ProjectedVectors:
    supports = head.project_vectors(labeled.descriptors)
    head.whitened_supports, head.smoothed_supports = supports
    head.prototype_mask = torch.zeros_like(labeled.labels, dtype=torch.bool)
    for species_index, labels in enumerate(labeled.labels.T):
        indices = take_evenly((labels > 0).nonzero()[:, 0], SURVEY_CONFIG.max_supports_per_species)
        head.prototype_mask[indices, species_index] = True
    return supports


@torch.no_grad()
def train_feature_scale(head: SurveyHead, examples: Answers) -> None:
    """Train the scale of each dimension with AR-FSOD's triplet loss on the weighted prototypes.

    `examples` are in the input space of `head`. The landmarks that are least like any species form
    one more class, so that the loss also applies to a single species.
    """
    config = SURVEY_CONFIG
    _set_supports(head, examples)
    landmarks = head.smooth_vectors(head.landmarks)
    other_burst_mask = examples.burst_ids[:, None] != examples.burst_ids
    has_prototype = other_burst_mask.float() @ head.prototype_mask.float() > 0
    row_count = min(MAX_LOSS_ROWS, MAX_LOSS_MASK_SIZE // (has_prototype.numel() + 1))
    rows, species = take_evenly((head.prototype_mask & has_prototype).nonzero(), row_count).T
    if not len(rows):
        return
    order = head.compute_similarities(landmarks).amax(dim=1).argsort(stable=True)
    background_count = max(int(config.background_fraction * len(order)), 1)
    background = landmarks[take_evenly(order[:background_count], MAX_LOSS_ROWS)]
    background_mask = torch.ones(1, 1, len(background), dtype=torch.bool)
    queries, support_mask = head.smoothed_supports[rows], other_burst_mask[rows]
    for _ in range(config.scale_step_count):
        with torch.enable_grad():
            log_scale = head.log_feature_scale.requires_grad_()
            scaled_background = head.scale_features(background)
            background_similarity = compute_class_similarities(
                head.scale_features(queries) @ scaled_background.T,
                scaled_background,
                background_mask,
                config.background_sigma,
            )
            similarities = [head.compute_similarities(queries, support_mask), background_similarity]
            loss = prototype_loss(torch.cat(similarities, dim=1), species, config.triplet_margin)
            (gradient,) = torch.autograd.grad(loss, log_scale)
        step = config.scale_learning_rate * gradient / gradient.abs().amax().clamp_min(1e-6)
        head.log_feature_scale = log_scale.detach() - step


def _fit_prior(head: SurveyHead, burst_ids: Tensor, example_mask: Tensor) -> None:
    """Set the slopes, intercepts and fallback mask of `head`.

    `burst_ids` (S,) and `example_mask` (S,) describe its supports.
    """
    config = SURVEY_CONFIG
    landmarks = head.smooth_vectors(head.landmarks)
    similarities = head.compute_similarities(landmarks)
    is_support = (
        head.landmarks @ head.whitened_supports[example_mask].T > SAME_BOX_SIMILARITY
    ).any(dim=1)
    unlabeled = similarities.masked_fill(is_support[:, None], 0)
    peak = unlabeled.topk(min(config.peak_landmark_count, len(landmarks)), dim=0).values.mean(dim=0)
    similar_counts, typical_counts = (
        (unlabeled > fraction * peak).sum(dim=0) + config.prior_landmark_count
        for fraction in (0.5, config.peak_fraction)
    )
    prevalence = (similarities[head.uniform_mask] > peak / 2).float().mean(dim=0)

    # Answers count only for a species without examples, since review picks untypical bursts.
    query_mask = head.prototype_mask & example_mask[:, None]
    query_mask |= head.prototype_mask & ~query_mask.any(dim=0)
    held_out = _compute_held_out_similarities(head, query_mask, burst_ids)
    burst_counts = torch.tensor([len(burst_ids[mask].unique()) for mask in query_mask.T])
    other_counts = (burst_counts - 1).clamp_min(0)
    log_ranks = _compute_held_out_log_ranks(
        head, query_mask, burst_ids, head.landmarks[head.uniform_mask & ~is_support]
    )
    rank_offsets = (
        (log_ranks - config.prior_log_rank)
        * other_counts
        / (other_counts + config.prior_burst_count)
    )

    is_dominant = (head.accepted_fractions > config.min_dominant_fraction) & (
        held_out < config.max_dominant_similarity
    )
    is_small_survey = len(landmarks) < config.min_sample_size
    head.fallback_mask = is_dominant | (burst_counts == 0) | is_small_survey
    head.slopes = config.similarity_weight * ~head.fallback_mask
    head.intercepts = ~head.fallback_mask * (
        config.intercept
        + config.log_rank_weight * rank_offsets
        + config.log_prevalence_weight * prevalence.clamp_min(config.min_prevalence).log()
        + config.inverse_sqrt_burst_count_weight * burst_counts.clamp_min(1).rsqrt()
        + config.log_lookalike_ratio_weight * (similar_counts / typical_counts).log()
    )
    _condition_on_other_species(head, similarities[head.uniform_mask])


def _condition_on_other_species(head: SurveyHead, similarities: Tensor) -> None:
    """Convert the odds of `head` from those against any other animal to those against an unknown.

    `similarities` (L, K) are those of a uniform sample of the survey.
    """
    logits = (head.intercepts + head.slopes * similarities).masked_fill(
        head.fallback_mask, -torch.inf
    )
    fractions = functional.pad(logits, (0, 1)).softmax(dim=1).mean(dim=0)
    unknown_fraction = fractions[-1].clamp_min(SURVEY_CONFIG.min_unknown_fraction)
    other_fractions = fractions[:-1].sum() - fractions[:-1]
    head.intercepts += ~head.fallback_mask * (other_fractions / unknown_fraction).log1p()


def _compute_held_out_log_ranks(
    head: SurveyHead, query_mask: Tensor, burst_ids: Tensor, landmarks: Tensor
) -> Tensor:
    """Return each species' mean log rank (K,) of a support, as a fraction of the survey.

    A support in `query_mask` (S, K) is ranked among the whitened `landmarks` (L, R) by its
    similarity to the mean of the species' other bursts. About half of the species' landmarks rank
    above it, so the rank estimates the prevalence. `burst_ids` is (S,).
    """
    supports = head.whitened_supports
    log_ranks = []
    for row_mask, column_mask in zip(query_mask.T, head.prototype_mask.T, strict=True):
        rows = take_evenly(row_mask.nonzero()[:, 0], SURVEY_CONFIG.max_held_out_examples)
        other_burst_mask = burst_ids[rows, None] != burst_ids[column_mask]
        prototypes = functional.normalize(other_burst_mask.float() @ supports[column_mask])
        counts = (landmarks @ prototypes.T > (supports[rows] * prototypes).sum(dim=1)).sum(dim=0)
        fractions = (counts + MIN_RANK) / head.uniform_mask.sum()
        log_ranks.append(fractions.log().sum() / max(len(rows), 1))
    return torch.stack(log_ranks)


def _compute_held_out_similarities(
    head: SurveyHead, query_mask: Tensor, burst_ids: Tensor
) -> Tensor:
    """Return each species' mean similarity (K,) between a support and its other bursts' prototype.

    The mean is over the supports in `query_mask` (S, K). `burst_ids` is (S,).
    """
    supports = head.scale_features(head.smoothed_supports)
    sums = [
        compute_class_similarities(
            supports[rows] @ supports[columns].T,
            supports[columns],
            burst_ids[rows, None, None] != burst_ids[columns],
            head.sigma,
        ).sum()
        for rows, columns in zip(query_mask.T, head.prototype_mask.T, strict=True)
    ]
    return torch.stack(sums) / query_mask.sum(dim=0).clamp_min(1)


def _fit_gaussian_process(
    kernel: Tensor, label_mask: Tensor, targets: Tensor, prior_logits: Tensor, similarities: Tensor
) -> Tensor:
    """Return one species' coefficients (S,) at the posterior mode of a logistic Gaussian process.

    Args:
        kernel: (S, S) covariances. Those of an intercept and of a slope are added here.
        label_mask: (S,), the supports to fit.
        targets: (S,), their probabilities of being the species.
        prior_logits: (S,), the mean of the process.
        similarities: (S,), to which the slope applies.
    """
    config = SURVEY_CONFIG
    # Of too many labels, those that the prior gets most wrong carry nearly all the weight.
    indices = label_mask.nonzero()[:, 0]
    errors = (targets - prior_logits.sigmoid())[indices].abs()
    indices = indices[errors.argsort(descending=True, stable=True)]
    indices = indices[: config.max_labels_per_species]
    covariance = (
        kernel[indices][:, indices]
        + config.intercept_variance
        + config.slope_variance * similarities[indices].outer(similarities[indices])
    ).double()
    targets, means = targets[indices].double(), prior_logits[indices].double()

    def compute_loss(coefficients: Tensor) -> Tensor:
        offsets = covariance @ coefficients
        return coefficients @ offsets / 2 + functional.binary_cross_entropy_with_logits(
            means + offsets, targets, reduction="sum"
        )

    coefficients = torch.zeros_like(means)
    for _ in range(config.newton_step_count):
        offsets = covariance @ coefficients
        probabilities = (means + offsets).sigmoid()
        curvatures = probabilities * (1 - probabilities)
        target = torch.linalg.solve(
            torch.eye(len(indices)) + curvatures[:, None] * covariance,
            curvatures * offsets + targets - probabilities,
        )
        if (covariance @ target - offsets).abs().le(LOGIT_TOLERANCE).all():
            break
        # A full Newton step diverges where the prior is confident and wrong.
        candidates = [coefficients.lerp(target, size) for size in (1, 1 / 4, 1 / 16, 1 / 128, 0)]
        coefficients = min(candidates, key=lambda candidate: float(compute_loss(candidate)))
    return torch.zeros(len(label_mask)).index_copy(0, indices, coefficients.float())
