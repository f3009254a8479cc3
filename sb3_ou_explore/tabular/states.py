"""Numbering the observations of a discrete space."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np
from gymnasium import Env, Space, spaces


@dataclass
class States:
    """Numbers observations in row-major order, like digits of mixed radix.

    An array space has ``starts`` and ``sizes`` for its flattened ``shape``; a Tuple has ``parts`` instead, and
    a Dict has their ``keys`` too.
    """

    shape: list[int]
    starts: list[int]
    sizes: list[int]
    parts: list["States"]
    keys: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.parts = [States(**part) if isinstance(part, dict) else part for part in self.parts]
        self.count: int = math.prod([*self.sizes, *(part.count for part in self.parts)])

    @classmethod
    def of(cls, space: Space) -> Self:
        if isinstance(space, spaces.Discrete):
            return cls([], [int(space.start)], [int(space.n)], [])
        if isinstance(space, spaces.MultiDiscrete):
            return cls(list(space.shape), space.start.ravel().tolist(), space.nvec.ravel().tolist(), [])
        if isinstance(space, spaces.MultiBinary):
            return cls(list(space.shape), [0] * math.prod(space.shape), [2] * math.prod(space.shape), [])
        if isinstance(space, spaces.Box) and space.low.dtype.kind in "iub":
            lows, highs = (list(map(int, bound.ravel())) for bound in (space.low, space.high))
            return cls(list(space.shape), lows, [high - low + 1 for low, high in zip(lows, highs, strict=True)], [])
        if isinstance(space, spaces.Dict):
            return cls([], [], [], [cls.of(part) for part in space.values()], list(space))
        if isinstance(space, spaces.Tuple):
            return cls([], [], [], [cls.of(part) for part in space])
        raise ValueError(
            f"env has observations {space}; tabular agents need Discrete, MultiDiscrete, MultiBinary, an integer "
            "Box, or a Tuple or Dict of them. Wrap an env whose Box holds floats in Discretize(env, bins)."
        )

    def number(self, observation: Any) -> int:
        """The number of one observation. It runs at every step, so it avoids array arithmetic."""
        try:
            if type(observation) is int and not self.shape and 0 <= observation - self.starts[0] < self.count:
                return observation - self.starts[0]
            number = 0
            if self.parts:
                for part, value in zip(self.parts, self._in_order(observation), strict=True):
                    number = number * part.count + part.number(value)
                return number
            values = np.asarray(observation).ravel().tolist()
            for value, start, size in zip(values, self.starts, self.sizes, strict=True):
                if not start <= value < start + size or value % 1:
                    raise ValueError
                number = number * size + int(value) - start
            return number
        except (TypeError, ValueError, LookupError):
            raise self._outside(observation) from None

    def _in_order(self, observation: Any) -> Any:
        return [observation[key] for key in self.keys] if self.keys else observation

    def quick_number(self) -> Callable[[Any], int]:
        """:meth:`number`, with a memory for a Tuple of Discretes, which is slow to take apart and quick to hash."""
        if not self.parts or self.keys or any(part.shape or part.parts for part in self.parts):
            return self.number
        remembered = lru_cache(maxsize=2**14)(self.number)

        def number(observation: Any) -> int:
            try:
                return remembered(observation)
            except TypeError:  # A list, which Gymnasium also takes for a Tuple.
                return self.number(observation)

        return number

    def numbers(self, observations: Any) -> np.ndarray:
        """The numbers of a batch, or a 0-d array for one observation."""
        try:
            if self.parts:
                # A vector env gives a tuple or dict of batches; a user may give a list of observations.
                whole = Mapping if self.keys else tuple | list | np.ndarray
                if isinstance(observations, tuple | Mapping) or not isinstance(observations[0], whole):
                    columns = self._in_order(observations)
                else:
                    columns = map(list, zip(*map(self._in_order, observations), strict=True))
                digits = [part.numbers(column) for part, column in zip(self.parts, columns, strict=True)]
                return np.asarray(np.ravel_multi_index(digits, [part.count for part in self.parts]))
            array = np.asarray(observations)
            batch = array.shape[: array.ndim - len(self.shape)]
            values = array.reshape(*batch, len(self.sizes)) - np.array(self.starts)
            if len(batch) > 1 or not ((values >= 0) & (values < self.sizes) & (values % 1 == 0)).all():
                raise ValueError
            return np.asarray(values.astype(np.int64) @ (self.count // np.cumprod(self.sizes)))
        except (TypeError, ValueError, LookupError):
            raise self._outside(observations) from None

    def _outside(self, observation: Any) -> ValueError:
        return ValueError(
            f"observation={observation!r} is outside the observation space ({self._ranges()}); "
            "pass one inside it, or mend the env's observation_space."
        )

    def _ranges(self) -> str:
        own = [f"{start} to {start + size - 1}" for start, size in zip(self.starts, self.sizes, strict=True)]
        return ", ".join(own or [part._ranges() for part in self.parts])


@dataclass
class Spaces:
    """All that an agent needs to know of an env to predict without it."""

    states: States
    n_actions: int
    first_action: int

    @classmethod
    def of(cls, env: Any) -> Self:
        if not isinstance(env, Env):
            raise ValueError(f"env is a {type(env).__name__}; pass one Gymnasium env or its id, not a vector env.")
        if not isinstance(env.action_space, spaces.Discrete):
            raise ValueError(f"env has actions {env.action_space}; tabular agents need a Discrete action space.")
        return cls(States.of(env.observation_space), int(env.action_space.n), int(env.action_space.start))
