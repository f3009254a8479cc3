"""Checks of a batch of observations: its shape, and that its numbers are finite."""

from typing import Any

import numpy as np
from gymnasium import spaces

_LARGEST = np.finfo(np.float32).max


def count_rows(space: spaces.Space, observations: Any) -> int:
    """How many observations a batch holds; 0 unless it is arrays of exactly the space's shapes, as a VecEnv gives."""
    if isinstance(space, spaces.Dict):
        if not isinstance(observations, dict) or observations.keys() != space.keys():
            return 0
        counts = {count_rows(part, observations[key]) for key, part in space.items()}
        return counts.pop() if len(counts) == 1 else 0
    fits = type(observations) is np.ndarray and observations.ndim and observations.shape[1:] == space.shape
    return len(observations) if fits else 0


def is_normalized(normalizer: Any, key: str | None) -> bool:
    """Whether a ``VecNormalize``, or None, changes the part of the observation that has this key."""
    return normalizer is not None and normalizer.norm_obs and key in (normalizer.norm_obs_keys or [None])


def refuse_non_finite(name: str, values: Any, row: str = "Env", numbers: Any = None) -> None:
    """Raise if an array, or a dict of them, holds what is not a finite float32.

    :param row: What the first axis is called.
    :param numbers: What each row is numbered, if not from 0.
    """
    if isinstance(values, dict):
        for key, part in values.items():
            refuse_non_finite(f"{name}[{key!r}]", part, row, numbers)
        return
    if values.dtype.kind != "f":
        return
    finite = np.isfinite(values) if values.itemsize <= 4 else abs(values) <= _LARGEST
    if np.count_nonzero(finite) < values.size:
        index, *entry = where = np.argwhere(~finite)[0].tolist()
        raise ValueError(
            f"{row} {index if numbers is None else numbers[index]} gave {name}{entry or ''} = "
            f"{values[tuple(where)]}, which cannot be learned from; mend the env so that it has no NaN or infinite "
            "values. Nothing of it was kept."
        )
