"""An observation of any space as a *fingerprint*, equal only for equal observations, and a *sketch* of few numbers."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from sb3_ou_explore.exploration.coverage import image_axes, mixed, parts_of
from sb3_ou_explore.jit import jitable, vectorised

#: An image is shrunk to this many blocks a side, over all channels or frames. Go-Explore has 11×8.
IMAGE_BLOCKS = 10
#: Of a larger part of an observation, the sketch reads a fixed sample of this many numbers.
MAX_SOURCES = 2048
KEY_BITS = 2**62 - 1


class Sketcher(NamedTuple):
    """Number ``sources[i]`` of a flattened observation is added to column ``columns[i]`` of its sketch."""

    sources: np.ndarray
    columns: np.ndarray
    #: A random odd factor for each number, for hashing.
    weights: np.ndarray


def sketcher_for(space: Space) -> Sketcher:
    sources, columns, size, width = [], [], 0, 0
    for _, part in parts_of(space):
        n = math.prod(part.shape)
        picked = np.sort(np.argsort(_scrambled(n))[:MAX_SOURCES])
        places = np.arange(len(picked))
        if axes := image_axes(part):
            position = np.unravel_index(picked, part.shape)
            row, column = (position[axis] * IMAGE_BLOCKS // part.shape[axis] for axis in axes)
            places = row * IMAGE_BLOCKS + column
        sources.append(size + picked)
        columns.append(width + places)
        size, width = size + n, width + int(places.max(initial=-1)) + 1
    return Sketcher(np.concatenate(sources), np.concatenate(columns), _scrambled(size) | 1)


def _scrambled(n: int) -> np.ndarray:
    """Random-looking numbers that are the same in every process and release."""
    return mixed(np.arange(1, n + 1, dtype=np.uint64)).view(np.int64)


class Flattener:
    """Copies a vector env's observations into ``rows``, one for each env."""

    def __init__(self, space: Space, n_envs: int) -> None:
        sizes = {path: math.prod(part.shape) for path, part in parts_of(space)}
        self.rows = np.zeros((n_envs, sum(sizes.values())), np.float32)
        self._views = dict(zip(sizes, np.split(self.rows, np.cumsum(list(sizes.values()))[:-1], axis=1), strict=True))

    def fill(self, observations: Any) -> None:
        for path, view in self._views.items():
            view[...] = (observations[path[0]] if path else observations).reshape(view.shape)


@vectorised
def fingerprint(sketcher: Sketcher, bits: np.ndarray) -> int:
    """A hash of a row's bits. Compiled, the sum wraps around, which leaves its low bits as they are in Python."""
    total = 0
    for i in range(len(bits)):
        total += int(bits[i]) * int(sketcher.weights[i])
    return total & KEY_BITS


@jitable
def draw_sketch(sketcher: Sketcher, row: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(out)):
        out[column] = 0
    for i in range(len(sketcher.sources)):
        out[sketcher.columns[i]] += row[sketcher.sources[i]]
