"""Estimates how many visits of a species are still unfound, and picks the random sample.

Unfound visits are of two kinds. The model assigns some a probability, which is summed, allowing for
an error in its calibration. It misses the others altogether, among the animals or the blanks.
Their number has a wide prior that is proportional to the visits found, and that a random sample of
each stratum updates.

The sample needs no bookkeeping. Each burst has a fixed pseudo-random key in [0, 1), and samples are
requested in key order, so the lowest key still pending is the fraction that has been sampled.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.domain.filters import BoolArray, IntArray
from app.domain.review.completeness import UnfoundEstimate

type FloatArray = NDArray[np.float64]

# Below this probability, a burst is one in which the model does not expect the species.
UNLIKELY_PROBABILITY = 0.02
SAMPLE_SIZE = 30  # bursts of each stratum
_DRAW_COUNT = 20_000
_GRID_SIZE = 200
_INTERVAL_QUANTILES = (0.5, 0.05, 0.95)


@dataclass(frozen=True)
class CompletenessPrior:
    """Log-normal priors: a median, and the standard deviation of the logarithm.

    They were chosen on the development species of the karoo benchmark.
    """

    calibration_median: float = 0.6  # the factor on the odds of the model's probabilities
    calibration_spread: float = 0.7
    missed_animal_median: float = 0.02  # the missed visits per visit found
    missed_blank_median: float = 0.007
    missed_spread: float = 1.2
    # Review in ranked order reaches the missed visits sooner than chance would, by this exponent.
    ranking_gain: float = 2.0


@dataclass(frozen=True)
class BurstEvidence:
    """What is known about one species in each of N bursts."""

    probabilities: FloatArray  # the model's
    named_mask: BoolArray  # has the species' name, from the model or the user
    confirmed_mask: BoolArray
    pending_mask: BoolArray  # the user has neither confirmed nor excluded the species
    blank_mask: BoolArray  # has no visible box
    surprise_mask: BoolArray  # was confirmed while below `UNLIKELY_PROBABILITY`
    sample_keys: FloatArray  # from `compute_sample_keys`

    def select_bursts(self, mask: BoolArray) -> BurstEvidence:
        return BurstEvidence(**{name: column[mask] for name, column in vars(self).items()})

    def get_checked_mask(self, is_blank: bool) -> BoolArray:
        """Mask the reviewed bursts that have left a stratum, or were answered as something else."""
        is_unexpected = self.surprise_mask | ~self.confirmed_mask
        return (self.blank_mask == is_blank) & ~self.pending_mask & is_unexpected

    def list_strata(self) -> tuple[BoolArray, BoolArray]:
        """Return the masks of the pending unlikely bursts with a box, and of the pending blanks."""
        unnamed_mask = self.pending_mask & ~self.named_mask
        unlikely_mask = unnamed_mask & (self.probabilities < UNLIKELY_PROBABILITY)
        return unlikely_mask & ~self.blank_mask, unnamed_mask & self.blank_mask


def compute_sample_keys(image_ids: IntArray) -> FloatArray:
    """Return a key in [0, 1) for each burst, from the id of its first image, by SplitMix64."""
    values = image_ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(factor)
    return (values >> np.uint64(11)) / 2.0**53


def select_random_sample(evidence: BurstEvidence) -> IntArray:
    """Return the bursts that the sample of each stratum still lacks, alternating between strata."""
    samples = []
    for stratum_mask, is_blank in zip(evidence.list_strata(), (False, True), strict=True):
        indices = np.flatnonzero(stratum_mask)
        keys = evidence.sample_keys[indices]
        sampled_mask = evidence.get_checked_mask(is_blank)
        sampled_mask &= evidence.sample_keys < keys.min(initial=1)
        missing_count = max(SAMPLE_SIZE - int(np.count_nonzero(sampled_mask)), 0)
        samples.append(indices[np.argsort(keys)[:missing_count]])
    ranks = np.concatenate([np.arange(len(sample)) for sample in samples])
    return np.concatenate(samples)[np.argsort(ranks, kind="stable")]


def estimate_unfound(
    evidence: BurstEvidence,
    visit_weights: FloatArray | None = None,
    prior: CompletenessPrior = CompletenessPrior(),
) -> UnfoundEstimate:
    """Estimate the visits among the bursts of `evidence` that are pending and not named.

    `visit_weights` (N,) is the fraction of a new visit that each burst would add; by default 1.
    The result is deterministic.
    """
    rng = np.random.default_rng(0)
    probabilities = evidence.probabilities.clip(0, 0.999)
    weights = np.ones(len(probabilities)) if visit_weights is None else visit_weights
    unnamed_mask = evidence.pending_mask & ~evidence.named_mask
    unverified_mask = evidence.pending_mask & evidence.named_mask
    found_count = evidence.confirmed_mask.sum() + probabilities[unverified_mask].sum()

    # The expected count is smooth in the calibration factor, so a few points of it suffice.
    deviates = np.linspace(-4, 4, 17)
    odds = probabilities[unnamed_mask] / (1 - probabilities[unnamed_mask])
    factors = prior.calibration_median * np.exp(prior.calibration_spread * deviates)
    unnamed_weights = weights[unnamed_mask]
    expected_counts = [(1 - 1 / (1 + factor * odds)) @ unnamed_weights for factor in factors]
    rates = np.interp(rng.normal(size=_DRAW_COUNT), deviates, expected_counts)

    for stratum_mask, is_blank in zip(evidence.list_strata(), (False, True), strict=True):
        if stratum_mask.any():
            missed_counts = _draw_pending_misses(rng, evidence, is_blank, found_count, prior)
            rates += missed_counts * weights[stratum_mask].mean()
    counts = np.minimum(rng.poisson(rates), np.count_nonzero(weights[unnamed_mask]))
    return UnfoundEstimate(*map(int, np.quantile(counts, _INTERVAL_QUANTILES, method="nearest")))


def _draw_pending_misses(
    rng: np.random.Generator,
    evidence: BurstEvidence,
    is_blank: bool,
    found_count: float,
    prior: CompletenessPrior,
) -> FloatArray:
    """Draw the expected number of missed visits among the pending bursts of one stratum."""
    pending_keys = evidence.sample_keys[evidence.list_strata()[is_blank]]
    checked_mask = evidence.get_checked_mask(is_blank)
    burst_count = len(pending_keys) + np.count_nonzero(checked_mask)
    sampled_fraction = pending_keys.min()
    hit_count = np.count_nonzero(
        checked_mask & evidence.surprise_mask & (evidence.sample_keys < sampled_fraction)
    )

    # The posterior of the missed visits in the whole stratum, on a logarithmic grid.
    rate = prior.missed_blank_median if is_blank else prior.missed_animal_median
    log_median, log_maximum = np.log(rate * (found_count + 1)), np.log(burst_count)
    log_counts = np.linspace(
        min(log_median, log_maximum) - 4 * prior.missed_spread, log_maximum, _GRID_SIZE
    )
    log_density = -0.5 * ((log_counts - log_median) / prior.missed_spread) ** 2
    log_density += hit_count * log_counts - sampled_fraction * np.exp(log_counts)
    density = np.exp(log_density - log_density.max())
    counts: FloatArray = np.exp(rng.choice(log_counts, _DRAW_COUNT, p=density / density.sum()))

    # A hit at random shows that the ranking does not reach the missed visits first.
    exponent = 1 if is_blank or hit_count else prior.ranking_gain
    return counts * float(len(pending_keys) / burst_count) ** exponent
