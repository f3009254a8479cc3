"""How many distinct cells of the observation space an agent has been in.

The grid depends on the space alone, so counts can be compared between agents and seeds.
"""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from sb3_ou_explore.observations import copied, image_axes, parts_of

#: A Box of real numbers is cut into about this many cells, but into at least ``MIN_BINS`` along each number.
GRID_CELLS, MIN_BINS = 4096, 3
#: Without bounds, bins widen with the distance from zero, beyond ``UNIT``. As many again cover each ``SPAN`` e-folds.
UNIT, SPAN = 0.05, 6.0
#: An image is shrunk to this many blocks a side, of this many shades, as in Go-Explore.
IMAGE_BLOCKS, IMAGE_SHADES = 8, 8
#: The count is exact up to this many cells. Beyond, it is estimated from their smallest hashes, to about 0.5%.
MAX_HASHES = 2**16
#: Observations are put on the grid in batches of about this many numbers, and at most ``MAX_WAITING`` observations.
BATCH_NUMBERS, MAX_WAITING = 2**18, 4096
_UNBOUNDED = 1e30


class Coverage:
    """Counts cells in bounded memory. Discrete observations, and whole numbers, are their own cells.

    >>> coverage = Coverage(spaces.Box(0, 1, (2,)))
    >>> coverage.add_batch(np.array([[0.1, 0.1], [0.101, 0.1], [0.9, 0.1]]))
    >>> coverage.cells
    2

    :param space: The observation space. Parts of no fixed size, such as text, are left out.
    """

    def __init__(self, space: Space) -> None:
        self._parts = parts_of(space)
        size = sum(part.width for part in self._parts)
        self._capacity = min(MAX_WAITING, BATCH_NUMBERS // max(size, 1) + 1)
        self._waiting: list[Any] = []
        #: The smallest hashes of the cells, sorted. Once ``cells`` has been read, they are the whole state.
        self.hashes = np.zeros(0, np.uint64)

    def add(self, observation: Any) -> None:
        """Count one observation."""
        self._waiting.append(copied(observation))
        if len(self._waiting) >= self._capacity:
            self._flush()

    def add_batch(self, observations: Any) -> None:
        """Count a vector env's observations: an array, or a dict of arrays, with a row for each env."""
        if isinstance(observations, dict):
            observations = [
                dict(zip(observations, row, strict=True)) for row in zip(*observations.values(), strict=True)
            ]
        for index in range(len(observations)):
            self.add(observations[index])

    @property
    def cells(self) -> int:
        """The number of distinct cells so far."""
        self._flush()
        if len(self.hashes) < MAX_HASHES:
            return len(self.hashes)
        return round((MAX_HASHES - 1) * 2.0**64 / float(self.hashes[-1]))

    def _flush(self) -> None:
        if not self._waiting:
            return
        hashes = np.zeros(len(self._waiting), np.uint64)
        for path, space in self._parts:
            values = self._waiting
            for key in path:
                values = [value[key] for value in values]
            bins = _bins(space, np.array(values).reshape(len(values), -1)).astype(np.uint64)
            weights = scrambled(bins.shape[1]) | np.uint64(1)
            hashes = mixed(hashes + bins @ weights + np.uint64(1))
        self._waiting = []
        hashes = np.unique(hashes)
        places = np.searchsorted(self.hashes, hashes)
        new = places == np.searchsorted(self.hashes, hashes, "right")
        self.hashes = np.insert(self.hashes, places[new], hashes[new])[:MAX_HASHES]


def _bins(space: Space, values: np.ndarray) -> np.ndarray:
    """Each row of ``values`` as whole numbers, which are equal within a cell."""
    if not isinstance(space, spaces.Box):
        return values.astype(np.int64)
    low, high = (bound.astype(float).ravel() for bound in (space.low, space.high))
    bounded = (low > -_UNBOUNDED) & (high < _UNBOUNDED)
    if (axes := image_axes(space)) and bounded.all():
        shades = (_shrunk(values.reshape(-1, *space.shape), axes) - low.min()) / (high.max() - low.min() or 1.0)
        return np.minimum(shades * IMAGE_SHADES, IMAGE_SHADES - 1).astype(np.int64)
    if not np.issubdtype(space.dtype or float, np.floating):
        return values.astype(np.int64)
    bins = max(MIN_BINS, round(GRID_CELLS ** (1 / max(len(low), 1))))
    with np.errstate(all="ignore"):
        even = np.clip((values - low) / (high - low) * bins, 0, bins - 1)
        return np.floor(np.where(bounded, even, np.arcsinh(values / UNIT) * bins / SPAN + 0.5)).astype(np.int64)


def _shrunk(images: np.ndarray, axes: list[int]) -> np.ndarray:
    """Mean brightness in blocks of the two longest axes, over every other pixel and all channels or frames."""
    images = np.moveaxis(images, np.add(axes, 1), (1, 2))[:, ::2, ::2]
    rows, columns = (side // IMAGE_BLOCKS for side in images.shape[1:3])
    whole = images[:, : rows * IMAGE_BLOCKS, : columns * IMAGE_BLOCKS]
    blocks = whole.reshape(len(images), IMAGE_BLOCKS, rows, IMAGE_BLOCKS, -1)
    return blocks.sum(axis=2, dtype=np.float32).mean(axis=3).reshape(len(images), -1) / rows


def scrambled(n: int) -> np.ndarray:
    """``n`` random-looking words that are the same in every process and release."""
    return mixed(np.arange(1, n + 1, dtype=np.uint64))


def mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser: a one-to-one scramble of 64-bit words."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
