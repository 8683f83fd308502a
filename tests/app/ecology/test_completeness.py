from dataclasses import replace

import numpy as np

from app.ecology.completeness import (
    SAMPLE_SIZE,
    UNLIKELY_PROBABILITY,
    BurstEvidence,
    compute_sample_keys,
    estimate_unfound,
    select_random_sample,
)

BURST_COUNT = 2000


def create_survey(seed):
    """Return unreviewed evidence with calibrated probabilities, and the true mask."""
    rng = np.random.default_rng(seed)
    blank_mask = np.arange(BURST_COUNT) % 2 == 0
    probabilities = np.where(blank_mask, 0, 1 / (1 + np.exp(rng.normal(7, 4, BURST_COUNT))))
    empty_mask = np.zeros(BURST_COUNT, np.bool_)
    evidence = BurstEvidence(
        probabilities,
        named_mask=probabilities >= 0.5,
        confirmed_mask=empty_mask,
        pending_mask=~empty_mask,
        blank_mask=blank_mask,
        surprise_mask=empty_mask,
        sample_keys=compute_sample_keys(np.arange(BURST_COUNT) + seed * BURST_COUNT + 1),
    )
    return evidence, rng.random(BURST_COUNT) < probabilities


def review_bursts(evidence, true_mask, indices):
    reviewed_mask = np.isin(np.arange(BURST_COUNT), indices)
    confirmed_mask = evidence.confirmed_mask | (reviewed_mask & true_mask)
    return replace(
        evidence,
        named_mask=(evidence.named_mask & ~reviewed_mask) | confirmed_mask,
        confirmed_mask=confirmed_mask,
        pending_mask=evidence.pending_mask & ~reviewed_mask,
        surprise_mask=confirmed_mask & (evidence.probabilities < UNLIKELY_PROBABILITY),
    )


def test_interval_covers_the_truth_and_narrows_with_review():
    covered_flags = []
    for seed in range(8):
        evidence, true_mask = create_survey(seed)
        widths = []
        for review_count in (0, 200, BURST_COUNT):
            indices = np.argsort(-evidence.probabilities)[:review_count]
            reviewed = review_bursts(evidence, true_mask, indices)
            estimate = estimate_unfound(reviewed)
            unfound_count = np.count_nonzero(true_mask & ~reviewed.named_mask)
            covered_flags.append(estimate.lower <= unfound_count <= estimate.upper)
            widths.append(estimate.upper - estimate.lower)
        assert widths[0] > widths[1] > widths[2] == 0
    assert np.mean(covered_flags) >= 0.85


def test_random_sample_reveals_visits_that_were_filed_as_blank():
    evidence, true_mask = create_survey(0)
    true_mask |= np.arange(BURST_COUNT) % 6 == 0
    sample = select_random_sample(evidence)
    assert evidence.blank_mask[sample].tolist() == [False, True] * SAMPLE_SIZE
    reviewed = review_bursts(evidence, true_mask, sample)
    unfound_count = np.count_nonzero(true_mask & ~reviewed.named_mask)
    estimate = estimate_unfound(reviewed)
    assert estimate_unfound(evidence).upper < unfound_count / 2 < estimate.median
    assert len(select_random_sample(reviewed)) == 0
