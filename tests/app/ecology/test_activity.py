import math

import numpy as np
import pytest

from app.ecology.activity import estimate_activity


def compute_bessel(order, x):
    return sum(
        math.exp(
            (2 * term + order) * math.log(x / 2)
            - math.lgamma(term + 1)
            - math.lgamma(term + order + 1)
        )
        for term in range(400)
    )


def compute_reference_density(hours):
    """Return the density per hour at each minute, by direct sums and bisection."""
    angles = np.asarray(hours) * math.tau / 24
    estimates = []
    for order in (1, 2, 3):
        moment, lower, upper = abs(np.exp(1j * order * angles).mean()), 1e-4, 345
        for _ in range(30):
            middle = (lower + upper) / 2
            is_low = compute_bessel(order, middle) / compute_bessel(0, middle) < moment
            lower, upper = (middle, upper) if is_low else (lower, middle)
        estimates.append(lower)
    kappa = max(estimates)
    numerator = 3 * len(angles) * kappa**2 * compute_bessel(2, 2 * kappa)
    concentration = (numerator / (4 * math.sqrt(math.pi) * compute_bessel(0, kappa) ** 2)) ** 0.4
    differences = np.arange(1440)[:, None] * math.tau / 1440 - angles
    return np.exp(concentration * np.cos(differences)).mean(1) / (
        24 * compute_bessel(0, concentration)
    )


@pytest.mark.parametrize("peaks", [(0,), (6, 18), (2, 9, 14, 21)])
def test_estimate_activity_matches_direct_computation(peaks):
    rng = np.random.default_rng(0)
    minutes = np.round(60 * (rng.choice(peaks, 80) + rng.normal(0, 1.5, 80))).astype(np.int64)
    density = estimate_activity(60 * minutes + 86400 * rng.integers(-9, 20_000, 80))
    assert density.values == pytest.approx(compute_reference_density(minutes / 60), abs=1e-4)
    assert density.values.sum() / 60 == pytest.approx(1)


def test_estimate_activity_wraps_at_midnight():
    density = estimate_activity(np.array([-1200, -600, 0, 600, 1200] * 2))
    assert density.peak_minute == 0
    assert density.values[-30] == pytest.approx(density.values[30])


@pytest.mark.parametrize("timestamps", [[86399] * 50, range(0, 86400, 3600), [0, 43200]])
def test_estimate_activity_is_a_density_for_degenerate_samples(timestamps):
    assert estimate_activity(np.array(timestamps)).values.sum() / 60 == pytest.approx(1)


def test_estimate_activity_withholds_what_few_events_cannot_support():
    assert estimate_activity(np.array([5])) is None
    assert estimate_activity(np.arange(9)).peak_minute is None
