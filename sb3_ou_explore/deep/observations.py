"""Observations as rows of numbers, a Dict's parts side by side in the order in which SB3 joins them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

_LARGEST = np.finfo(np.float32).max


class Part(NamedTuple):
    """One entry of a Dict space, or the whole of another space, whose ``key`` is None."""

    key: str | None
    space: Any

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
        return observations if self.key is None else observations[self.key]


def parts_of(space: spaces.Space) -> list[Part]:
    return [Part(*item) for item in space.items()] if isinstance(space, spaces.Dict) else [Part(None, space)]


def columns_of(parts: Iterable[Part]) -> list[slice]:
    """Where each part lies in a row."""
    columns, start = [], 0
    for part in parts:
        columns.append(slice(start, start := start + part.width))
    return columns


class Rows:
    """Copies the given parts of a batch of observations into ``array``, a float32 row for each."""

    def __init__(self, parts: list[Part], array: np.ndarray) -> None:
        self.array = array
        self._views = [(part.key, array[:, where]) for part, where in zip(parts, columns_of(parts), strict=True)]

    def fill(self, observations: Any) -> np.ndarray:
        for key, view in self._views:
            part = observations if key is None else observations[key]
            view[...] = part if part.ndim == 2 else part.reshape(view.shape)
        return self.array


def count_rows(space: spaces.Space, observations: Any) -> int:
    """How many observations a batch holds; 0 unless it is arrays of exactly the space's shapes, as a VecEnv gives."""
    if isinstance(space, spaces.Dict):
        if not isinstance(observations, dict) or observations.keys() != space.keys():
            return 0
        counts = {count_rows(part, observations[key]) for key, part in space.items()}
        return counts.pop() if len(counts) == 1 else 0
    fits = type(observations) is np.ndarray and observations.ndim and observations.shape[1:] == space.shape
    return len(observations) if fits else 0


def refuse_non_finite(name: str, values: Any, row: str = "Env") -> None:
    """Raise if an array, or a dict of them, holds what is not a finite float32. ``row`` names the first axis."""
    if isinstance(values, dict):
        for key, part in values.items():
            refuse_non_finite(f"{name}[{key!r}]", part, row)
        return
    if values.dtype.kind != "f":
        return
    finite = np.isfinite(values) if values.itemsize <= 4 else abs(values) <= _LARGEST
    if np.count_nonzero(finite) < values.size:
        index, *entry = where = np.argwhere(~finite)[0].tolist()
        raise ValueError(
            f"{row} {index} gave {name}{entry or ''} = {values[tuple(where)]}, which cannot be learned from; "
            "mend the env so that it has no NaN or infinite values. Nothing of it was kept."
        )
