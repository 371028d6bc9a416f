"""Means and interquartile means, with 95% intervals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

RESAMPLES = 2000


class Estimate(NamedTuple):
    mean: float | None
    half_width: float | None  # of Student's interval; None for a single value

    def __str__(self) -> str:
        spread = "" if self.half_width is None else f" ± {figure(self.half_width, self.mean)}"
        return figure(self.mean) + spread


def figure(value: float | None, like: float | None = None) -> str:
    """A score with as many decimals as suit the size of `like`, or its own."""
    if value is None:
        return "none"
    size = abs(value if like is None else like)
    return f"{value:.{3 if size < 10 else 2 if size < 100 else 1}f}"


def estimate(values: Iterable[float | None]) -> Estimate:
    """Of the values that are there."""
    sample = np.array(list(values), float)
    sample = sample[np.isfinite(sample)]
    if len(sample) < 2:
        return Estimate(float(sample[0]) if len(sample) else None, None)
    error = sample.std(ddof=1) / np.sqrt(len(sample))
    return Estimate(float(sample.mean()), float(stdtrit(len(sample) - 1, 0.975) * error))


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis: the mean without the lowest and the highest quarter, each rounded down."""
    count = values.shape[-1]
    return np.sort(values, axis=-1)[..., count // 4 : count - count // 4].mean(axis=-1)


def interquartile_interval(values: np.ndarray) -> tuple[float, float]:
    """The percentile bootstrap's, from a fixed seed."""
    resampled = np.random.default_rng(0).choice(np.sort(values), (RESAMPLES, len(values)))
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5])
    return float(low), float(high)
