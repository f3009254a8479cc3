"""Taking observations apart: their arrays, those side by side as rows of numbers, and copies."""

import math
from collections import OrderedDict
from collections.abc import Iterable
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces

#: A smaller array is no image.
MIN_IMAGE_SIDE = 32
_IMMUTABLE = {bool, int, float, str, np.bool_, np.int64, np.float32, np.float64}


class Part(NamedTuple):
    """One array of an observation, with the keys and indices that lead to it."""

    path: tuple[Any, ...]
    space: Any

    @property
    def key(self) -> str | None:
        """As in SB3, whose spaces are not nested: the key in a Dict, or None for the whole of another space."""
        return self.path[0] if self.path else None

    @property
    def width(self) -> int:
        return math.prod(self.space.shape)

    @property
    def is_one_hot(self) -> bool:
        return isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete)

    @property
    def classes(self) -> list[int]:
        """For each number, how many classes SB3 one-hot encodes it into; 0 if it is used as it is."""
        if not self.is_one_hot:
            return [0] * self.width
        return np.ravel(self.space.n if isinstance(self.space, spaces.Discrete) else self.space.nvec).tolist()

    def of(self, observations: Any) -> Any:
        for key in self.path:
            observations = observations[key]
        return observations


def parts_of(space: spaces.Space, path: tuple[Any, ...] = ()) -> list[Part]:
    """The parts, in the order in which SB3 joins them. Those of no fixed size, such as text, are left out."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [part for key, inner in items for part in parts_of(inner, (*path, key))]
    arrays = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return [Part(path, space)] if isinstance(space, arrays) else []


def columns_of(parts: Iterable[Part]) -> list[slice]:
    """Where each part lies in a row."""
    columns, start = [], 0
    for part in parts:
        columns.append(slice(start, start := start + part.width))
    return columns


class Rows:
    """Copies the given parts of a vector env's observations into ``array``, a float32 row for each."""

    def __init__(self, parts: list[Part], array: np.ndarray) -> None:
        self.array = array
        self._views = [(part.key, array[:, where]) for part, where in zip(parts, columns_of(parts), strict=True)]

    @classmethod
    def zeros(cls, parts: list[Part], n: int) -> Self:
        """With an array of its own, for ``n`` observations."""
        return cls(parts, np.zeros((n, sum(part.width for part in parts)), np.float32))

    def fill(self, observations: Any) -> np.ndarray:
        for key, view in self._views:
            part = observations if key is None else observations[key]
            view[...] = part if part.ndim == 2 else part.reshape(view.shape)
        return self.array


def image_axes(space: Any) -> list[int]:
    """The two axes of an image's pixels; none if ``space`` holds no images."""
    axes = sorted(np.argsort(space.shape)[-2:].tolist())
    return axes if len(axes) == 2 and min(space.shape[axis] for axis in axes) >= MIN_IMAGE_SIDE else []


def copied(value: Any) -> Any:
    """``deepcopy``, quick for what observations and infos usually hold. An env may write its next into the same."""
    kind = type(value)
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if kind is dict or kind is OrderedDict:
        items = {key: item if type(item) in _IMMUTABLE else copied(item) for key, item in value.items()}
        return items if kind is dict else OrderedDict(items)
    return value if kind in _IMMUTABLE else deepcopy(value)
