"""An observation of any space as a *fingerprint*, equal only for equal observations, and a *sketch* of few numbers."""

import math
from typing import NamedTuple

import numpy as np
from gymnasium import Space

from sb3_ou_explore.exploration.coverage import scrambled
from sb3_ou_explore.jit import jitable, vectorised
from sb3_ou_explore.observations import image_axes, parts_of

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
        picked = np.sort(np.argsort(scrambled(n).view(np.int64))[:MAX_SOURCES])
        places = np.arange(len(picked))
        if axes := image_axes(part):
            position = np.unravel_index(picked, part.shape)
            row, column = (position[axis] * IMAGE_BLOCKS // part.shape[axis] for axis in axes)
            places = row * IMAGE_BLOCKS + column
        sources.append(size + picked)
        columns.append(width + places)
        size, width = size + n, width + int(places.max(initial=-1)) + 1
    return Sketcher(np.concatenate(sources), np.concatenate(columns), scrambled(size).view(np.int64) | 1)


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
