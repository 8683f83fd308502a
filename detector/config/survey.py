"""Hyperparameters of burst grouping and of the survey classifier. This module does not load torch.

None of them is saved in a model file. They were chosen on the development species of the karoo
benchmark.
"""

from dataclasses import dataclass

# The most groups that a fit takes from the survey, and from the answers.
MAX_SURVEY_SAMPLE = 20_000
MAX_ANSWERS = 2000
# The size of the whitened space. It is part of the model format.
PROJECTION_SIZE = 128


@dataclass(frozen=True, kw_only=True)
class GroupingConfig:
    # A second key box needs this detection score, and at most this similarity to the first.
    min_second_key_score: float = 0.15
    max_second_key_similarity: float = 0.7
    # The second key box maximizes score * (this value - its cosine similarity to the first).
    similarity_ceiling: float = 1.2
    # Between these similarities to its key, a box's share of the group's probability rises from 0
    # to 1. From the second, the box also contributes to the descriptor.
    link_similarity_range: tuple[float, float] = (0.2, 0.5)


@dataclass(frozen=True, kw_only=True)
class SurveyConfig:
    # Survey statistics.
    # With fewer groups, species keep the prior of `SpeciesClassifier`, and only answers change it.
    min_sample_size: int = 100
    # With fewer groups, no head is fitted.
    min_statistics_size: int = 8
    max_covariance_rows: int = 4096
    # The weight of the stored embedding beside the crop embedding.
    stored_embedding_weight: float = 0.4
    # Added to each component's variance before whitening, as a fraction of the total variance.
    whitening_shrinkage: float = 0.008
    # The fraction that is removed of the whitened direction that best predicts the detection score.
    # Along it, blurred and partial crops of different species resemble each other.
    score_direction_shrinkage: float = 0.75
    # A larger sample gives `uniform_landmark_count` landmarks, and the rest lie near the examples.
    max_landmarks: int = 1536
    uniform_landmark_count: int = 1024

    # Diffusion on the nearest-neighbor graph of the landmarks.
    neighbor_count: int = 5
    affinity_exponent: float = 3.0
    diffusion_weight: float = 0.85
    diffusion_step_count: int = 12

    # Weighted prototypes, and the feature scale that their triplet loss trains.
    prototype_sigma: float = 1.2
    max_supports_per_species: int = 128
    scale_step_count: int = 5
    scale_learning_rate: float = 0.04
    triplet_margin: float = 1.0
    # The fraction of the landmarks, least similar to any species, that form a background class.
    background_fraction: float = 0.5
    background_sigma: float = 0.35

    # The prior logit is linear in these six terms.
    intercept: float = -4.6
    similarity_weight: float = 8.25
    inverse_sqrt_burst_count_weight: float = 2.45
    # The fraction of the survey above half the peak similarity, which is that of the
    # `peak_landmark_count` best landmarks. The weights were not fitted below `min_prevalence`.
    log_prevalence_weight: float = 0.46
    min_prevalence: float = 0.015
    peak_landmark_count: int = 5
    # The ratio of the landmarks above half the peak similarity to those above `peak_fraction` of
    # it, which is high if another animal resembles the species. `prior_landmark_count` is added to
    # both counts.
    log_lookalike_ratio_weight: float = -0.95
    peak_fraction: float = 0.8
    prior_landmark_count: int = 3
    # The rank of an example that is held out with its burst, as a fraction of the survey. Unlike
    # the prevalence above, it excludes look-alikes. Its logarithm is shrunk towards
    # `prior_log_rank`, which counts as `prior_burst_count` bursts.
    log_rank_weight: float = 1.4
    prior_log_rank: float = -4.0
    prior_burst_count: float = 2.0
    max_held_out_examples: int = 32
    # The terms above give the odds against every other animal. Against an unknown one they are
    # higher by the part of the survey that the other species take, which leaves at least this.
    min_unknown_fraction: float = 0.1
    # Centering cancels a species that makes up most of the survey. It keeps the prior of
    # `SpeciesClassifier` if that accepts this fraction of the sample, and if its held-out examples
    # are less similar than `max_dominant_similarity`.
    min_dominant_fraction: float = 0.5
    max_dominant_similarity: float = 0.25

    # The Gaussian process that corrects the prior logit. Variances are in squared logits.
    kernel_variance: float = 16.0
    kernel_sharpness: float = 2.0
    intercept_variance: float = 1.0
    slope_variance: float = 4.0
    max_labels_per_species: int = 256
    newton_step_count: int = 8

    # A missed visit is taken to cost twice as much as a wrong name, which review removes.
    probability_threshold: float = 1 / 3


GROUPING_CONFIG = GroupingConfig()
SURVEY_CONFIG = SurveyConfig()
