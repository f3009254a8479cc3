"""Statistics over seeds. Resampling is seeded, so the same runs always give the same report."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000


class Estimate(NamedTuple):
    """A statistic and its 95% interval. Each is a number, or an array for a curve."""

    value: Any
    low: Any
    high: Any


def interquartile_mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The mean without the lowest and the highest quarter."""
    return stats.trim_mean(values, 0.25, axis=axis)


def estimate(values: Any, statistic: Callable[..., Any] = np.nanmean) -> Estimate:
    """The statistic over the first axis, with a percentile bootstrap interval. One seed gives no interval."""
    values = np.asarray(values, float)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NaN marks what a run could not measure.
        value = statistic(values, axis=0)
        if len(values) < 2:
            return Estimate(value, value * np.nan, value * np.nan)
        batch, rng = max(1, 2**20 // values.size), np.random.default_rng(0)
        result = stats.bootstrap((values,), statistic, n_resamples=RESAMPLES, batch=batch, method="percentile", rng=rng)
    return Estimate(value, *result.confidence_interval)


def p_value(first: np.ndarray, second: np.ndarray) -> float:
    """A two-sided permutation test of equal means. Unlike a bootstrap, it cannot be fooled by having few seeds."""
    if min(len(first), len(second)) < 2:
        return 1.0

    def difference(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
        return a.mean(axis) - b.mean(axis)

    # Rounding keeps the last bits of two equal exact values from counting as a difference.
    scale = max(abs(first).max(), abs(second).max()) or 1.0
    samples = np.round(first / scale, 9), np.round(second / scale, 9)
    batch, rng = max(1, 2**20 // (len(first) + len(second))), np.random.default_rng(0)
    return float(stats.permutation_test(samples, difference, n_resamples=5 * RESAMPLES, batch=batch, rng=rng).pvalue)
