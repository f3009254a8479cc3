"""A bsuite environment as a Gymnasium env that keeps bsuite's log."""

from typing import Any

import gymnasium as gym
import numpy as np

#: bsuite logs after episodes 1 to 10, and then after these multiples of each power of ten.
_LOGGED = 10, 12, 14, 17, 20, 25, 30, 40, 50, 60, 70, 80, 90
LOGGING_EPISODES = sorted({*range(1, 10), *(first * 10**power for first in _LOGGED for power in range(4))})

#: For each logging episode so far, its number and the env's own ``bsuite_info()``, in which rewards are clean.
Log = list[dict[str, float]]


class BsuiteEnv(gym.Env):
    """Observations are flattened. bsuite takes its seed when the env is made, so ``reset`` does not seed it."""

    def __init__(self, env: Any) -> None:
        self._env, spec = env, env.observation_spec()
        bounds = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
        self.observation_space = gym.spaces.Box(*(np.full(spec.shape, each, spec.dtype).ravel() for each in bounds))
        self.action_space = gym.spaces.Discrete(env.action_spec().num_values)
        self.episodes = 0
        self.log: Log = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._env.reset().observation.ravel(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """An end is a true one if its discount is 0. So is the swing-up's time limit, since the time is observed."""
        step = self._env.step(int(action))
        if step.last():
            self.episodes += 1
            if self.episodes in LOGGING_EPISODES:
                info = {name: float(value) for name, value in self._env.bsuite_info().items()}
                self.log.append({"episode": self.episodes, **info})
        terminated = step.last() and bool(step.discount == 0)
        return step.observation.ravel(), float(step.reward), terminated, step.last() and not terminated, {}
