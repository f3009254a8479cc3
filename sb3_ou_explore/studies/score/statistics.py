"""Statistics over seeds. Resampling is seeded, so the same runs always give the same report."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLES, PERMUTATIONS = 2000, 10_000
#: Values this close, as a share of their size, differ by rounding alone.
ROUNDING = 1e-12


class Estimate(NamedTuple):
    """A statistic and its 95% interval. Each is a number, or an array for a curve."""

    value: Any
    low: Any
    high: Any


class FreshScore(NamedTuple):
    """A kept model's mean return on new episodes, with its 95% interval. An exact value has no episodes."""

    value: float
    low: float
    high: float
    episodes: int


def mean_interval(values: list[float]) -> Estimate:
    """The mean with Student's interval, since a bootstrap of a few long episodes would be far too narrow."""
    mean, half = np.mean(values), stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / math.sqrt(len(values))
    return Estimate(float(mean), float(mean - half), float(mean + half))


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

    size = len(first) + len(second)
    batch, rng = max(1, 2**20 // size), np.random.default_rng(0)
    test = stats.permutation_test((first, second), difference, n_resamples=PERMUTATIONS, batch=batch, rng=rng)
    # SciPy's allowance for rounding follows the size of the difference, but the error follows that of the values.
    slack, null = ROUNDING * max(abs(first).max(), abs(second).max()), test.null_distribution
    extreme = min(np.sum(null >= test.statistic - slack), np.sum(null <= test.statistic + slack))
    sampled = math.comb(size, len(first)) > PERMUTATIONS
    return min(1.0, 2 * float(extreme + sampled) / (len(null) + sampled))


def holm(p_values: list[float]) -> list[float]:
    """Holm's correction: calling those under 5% clear errs, on any of them, at most 5% of the time."""
    order, corrected = np.argsort(p_values), np.zeros(len(p_values))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0).tolist()


def reaches(scores: Any, threshold: float) -> np.ndarray:
    """Whether each score is at least ``threshold``. The mean of ten returns of 0.9 may round to less than 0.9."""
    return np.asarray(scores) >= threshold - ROUNDING * abs(threshold)
