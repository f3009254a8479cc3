"""Observations that are mostly noise, for the ``no-harm`` study."""

from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.seeding import stream


class AppendNoise(gym.ObservationWrapper):
    """Append ``count`` fresh N(0, 1) numbers to each flat observation, from a stream that ``reset`` seeds."""

    def __init__(self, env: gym.Env, count: int) -> None:
        super().__init__(env)
        space = env.observation_space
        if not (isinstance(space, gym.spaces.Box) and len(space.shape) == 1):
            raise ValueError(f"env has the observations {space}; wrap it in FlattenObservation first.")
        self._count, self._rng = checks.integer("count", count, 1), stream(None, "AppendNoise")
        unbounded = np.full(self._count, np.inf)
        self.observation_space = gym.spaces.Box(_joined(space.low, -unbounded), _joined(space.high, unbounded))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = stream(seed, "AppendNoise")
        return super().reset(seed=seed, options=options)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return _joined(observation, self._rng.standard_normal(self._count))


def _joined(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts, dtype=np.float32)
