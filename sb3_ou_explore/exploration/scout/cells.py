"""Cells: which observations count as the same place.

Where observations repeat exactly, each is its own cell. Otherwise their sketches are put on a randomly offset grid over
the typical range of each number, so neither units nor an odd reading matter. Its width is searched so that n steps fill
about 3√n cells.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_ou_explore.exploration.scout.sketch import KEY_BITS
from sb3_ou_explore.jit import call, vectorised

#: Observations repeat if at most this share of those that a step moved to were new.
MAX_NEW_SHARE = 0.5
#: A number is noise if it changes at most steps, and its correlation from one step to the next is below this.
MIN_CORRELATION = 0.2
#: The number of bins over a range is searched between these powers of two, by so many bisections.
COARSEST, FINEST, BISECTIONS = -10.0, 10.0, 9
#: A number's typical range leaves out this share at each end, of a sample of this many sketches.
TAIL, SAMPLE = 0.01, 2048
#: A bin's number stays within this, whatever an env returns.
_FARTHEST = 1e9


class Grid(NamedTuple):
    """A number x falls into the bin ⌊(x − origin)·scale⌋."""

    origins: np.ndarray
    scales: np.ndarray
    #: A random odd factor for each number, for hashing.
    weights: np.ndarray


class Bounds(NamedTuple):
    lows: np.ndarray
    highs: np.ndarray


@vectorised
def grid_key(grid: Grid, sketch: np.ndarray) -> int:
    total = 0
    for i in range(len(sketch)):
        place = (sketch[i] - grid.origins[i]) * grid.scales[i]
        total += int(np.floor(place if abs(place) < _FARTHEST else _FARTHEST)) * int(grid.weights[i])
    return total & KEY_BITS


def _fill_keys(grid: Grid, sketches: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        keys[row] = grid_key(grid, sketches[row])


def grid_keys(grid: Grid, sketches: np.ndarray) -> np.ndarray:
    keys = np.empty(len(sketches), np.int64)
    call(_fill_keys, grid, sketches, keys)
    return keys


def repeat_exactly(fingerprints: np.ndarray, next_fingerprints: np.ndarray) -> bool:
    """Standing still, as against a wall, is no repeat."""
    moves = next_fingerprints[fingerprints != next_fingerprints]
    return _distinct(moves) <= MAX_NEW_SHARE * len(moves)


def typical_bounds(sketches: np.ndarray, rng: np.random.Generator) -> Bounds:
    """A number that is typically constant, such as a rare flag, gets its extremes."""
    sample = np.sort(sketches[rng.permutation(len(sketches))[:SAMPLE]], axis=0)
    tail = int(TAIL * len(sample))
    lows, highs = sample[tail], sample[-1 - tail]
    varies = lows < highs
    return Bounds(np.where(varies, lows, sketches.min(axis=0)), np.where(varies, highs, sketches.max(axis=0)))


def is_noise(sketches: np.ndarray, next_sketches: np.ndarray, bounds: Bounds) -> np.ndarray:
    """For each number, whether it is drawn afresh at each step. No action could steer towards a value of it."""
    values, changes = sketches.clip(*bounds), next_sketches.clip(*bounds)
    changes -= values
    values -= values.mean(0, np.float64)
    uncorrelated = _squares(changes) > 2 * (1 - MIN_CORRELATION) * _squares(values)
    return uncorrelated & (2 * np.count_nonzero(changes, axis=0) > len(changes))


def fit(
    grid: Grid, sketches: np.ndarray, bounds: Bounds, ignored: np.ndarray, density: float, rng: np.random.Generator
) -> None:
    """Set ``grid`` so that the n ``sketches`` fill about ``density``·√n cells."""
    lows = bounds.lows.astype(float)
    ranges = bounds.highs - lows
    used = ~ignored & (ranges > 0) & np.isfinite(ranges)
    lows, ranges = np.where(used, lows, 0.0), np.where(used, ranges, 1.0)
    offsets, coarse, fine = rng.random(len(lows)), COARSEST, FINEST
    for _ in range(BISECTIONS):
        middle = (coarse + fine) / 2
        widths = ranges / 2**middle
        grid.origins[:], grid.scales[:] = lows - offsets * widths, used / widths
        if _distinct(grid_keys(grid, sketches)) > density * math.sqrt(len(sketches)):
            fine = middle
        else:
            coarse = middle


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", values, values, dtype=np.float64)


def _distinct(keys: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(keys), prepend=-1)))
