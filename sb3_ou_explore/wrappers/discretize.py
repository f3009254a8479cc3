"""Cutting Box observations into bins, for tabular agents."""

from bisect import bisect_right
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from numpy.typing import ArrayLike

from sb3_ou_explore import checks

MAX_BINS = 1_000_000


class Discretize(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replace each number in a Box observation by the index of its bin, giving a ``MultiDiscrete`` space.

    Bins are equally wide between ``low`` and ``high``. Values beyond them fall into the outer bins.

    >>> Discretize(gym.make("CartPole-v1"), bins=(1, 1, 6, 12)).observation_space
    MultiDiscrete([ 1  1  6 12])

    :param env: An env with Box observations.
    :param bins: The number of bins, for all dimensions or for each.
    :param low: Lower bounds, for all dimensions or for each; None takes the space's own. CartPole's are those at
        which it fails, and ±3 and ±3.5 for its two unbounded velocities.
    :param high: Upper bounds, likewise.
    """

    def __init__(
        self, env: gym.Env, bins: ArrayLike, low: ArrayLike | None = None, high: ArrayLike | None = None
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, bins=bins, low=low, high=high)
        gym.ObservationWrapper.__init__(self, env)
        space, core = env.observation_space, env.unwrapped
        if not isinstance(space, gym.spaces.Box):
            raise ValueError(f"env has observations {space}; Discretize needs a Box. Discrete ones need no wrapper.")
        own_low, own_high = space.low, space.high
        if isinstance(core, CartPoleEnv) and space is core.observation_space:
            own_high = np.array([core.x_threshold, 3.0, core.theta_threshold_radians, 3.5])
            own_low = -own_high
        counts = [checks.integer("bins", count, 1, MAX_BINS) for count in _each("bins", bins, space.low)]
        lows, highs = _each("low", low, own_low), _each("high", high, own_high)
        self._edges: list[list[float]] = []
        for i, (count, lower, upper) in enumerate(zip(counts, lows, highs, strict=True)):
            # Some envs write "unbounded" as the largest float32.
            if count > 1 and not -1e38 < lower < upper < 1e38:
                raise ValueError(
                    f"Dimension {i} runs from low={lower} to high={upper}; pass finite bounds with low below high."
                )
            self._edges.append(np.linspace(lower, upper, count + 1)[1:-1].tolist() if count > 1 else [])
        self.observation_space = gym.spaces.MultiDiscrete(counts)

    def observation(self, observation: Any) -> np.ndarray:
        values = np.asarray(observation).ravel().tolist()
        total = sum(map(abs, values))
        if total != total or len(values) != len(self._edges):
            raise ValueError(f"The observation {observation} has no bin; the env must give {len(self._edges)} numbers.")
        return np.array(list(map(bisect_right, self._edges, values)))


def _each(name: str, given: Any, own: np.ndarray) -> list[Any]:
    """One value for each dimension, with ``own`` in the place of None."""
    values = np.array(given, object).ravel().tolist()
    if len(values) not in (1, own.size):
        raise ValueError(f"{name} has {len(values)} values; pass one, or one for each of the {own.size} dimensions.")
    values *= own.size // len(values)
    return [default if value is None else value for value, default in zip(values, own.ravel().tolist(), strict=True)]
