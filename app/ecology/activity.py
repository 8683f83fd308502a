"""Daily activity as a von Mises kernel density on the 24-hour circle.

The bandwidth is Taylor's (2008) plug-in rule, with the concentration that Ridout and Linkie (2009)
estimate from the first three trigonometric moments. The R package overlap does the same.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from app.domain.filters import IntArray
from app.domain.survey import SECONDS_PER_DAY

MINUTES_PER_DAY = 1440
MIN_DENSITY_EVENT_COUNT = 2
# With fewer events, the mode of the density is mostly chance.
MIN_PEAK_EVENT_COUNT = 10
_MOMENT_ORDERS = (1, 2, 3)
_CONCENTRATIONS = np.geomspace(1e-4, 345, 600)
_ANGLES = np.linspace(0, 2 * np.pi, MINUTES_PER_DAY, endpoint=False)
_QUADRATURE_ANGLES = _ANGLES[::6]  # enough for double precision at twice the largest concentration


@dataclass(frozen=True, eq=False)
class ActivityDensity:
    values: NDArray[np.float64]  # (MINUTES_PER_DAY,) per hour, so the integral over a day is 1
    event_count: int

    @property
    def peak_minute(self) -> int | None:
        return int(self.values.argmax()) if self.event_count >= MIN_PEAK_EVENT_COUNT else None


def estimate_activity(timestamps: IntArray) -> ActivityDensity | None:
    """Return the density of the clock times of `timestamps` (N,), or None if there are too few."""
    if len(timestamps) < MIN_DENSITY_EVENT_COUNT:
        return None
    minutes = (timestamps + 30) % SECONDS_PER_DAY // 60
    spectrum = np.fft.rfft(np.bincount(minutes, minlength=MINUTES_PER_DAY) / len(timestamps))
    concentration = _select_concentration(np.abs(spectrum), len(timestamps))
    kernel = np.exp(concentration * (np.cos(_ANGLES) - 1))
    fractions = np.fft.irfft(spectrum * np.fft.rfft(kernel / kernel.sum()))
    return ActivityDensity(60 * fractions.clip(0), len(timestamps))


def _select_concentration(moment_lengths: NDArray[np.float64], sample_count: int) -> float:
    """Return the kernel's concentration. `moment_lengths` is indexed by the moment's order."""
    # The moment of order k of a von Mises distribution is I_k / I_0, which rises with kappa.
    bessel = _tabulate_scaled_bessel()
    kappa = max(
        np.interp(moment_lengths[order], bessel[:, order] / bessel[:, 0], _CONCENTRATIONS)
        for order in _MOMENT_ORDERS
    )
    single, double = _compute_scaled_bessel(np.array([kappa, 2 * kappa]))
    ratio = double[2] / single[0] ** 2
    return float(3 * sample_count * kappa**2 * ratio / (4 * np.sqrt(np.pi))) ** 0.4


@cache
def _tabulate_scaled_bessel() -> NDArray[np.float64]:
    return _compute_scaled_bessel(_CONCENTRATIONS)


def _compute_scaled_bessel(arguments: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return exp(-x) I_k(x), shape (N, 4), for each x of `arguments` (N,) and k from 0 to 3."""
    # These are the Fourier coefficients of the kernel.
    kernels = np.exp(arguments[:, None] * (np.cos(_QUADRATURE_ANGLES) - 1))
    return np.fft.rfft(kernels, norm="forward")[:, : max(_MOMENT_ORDERS) + 1].real.clip(0)
