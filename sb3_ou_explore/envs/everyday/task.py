"""Gymnasium's interface, so that each task is only a start, a move and an observation."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore.envs.base import World, action_index


class Task(World[np.ndarray], ABC):
    """An env with numbered actions and a Box of observations, which draws no picture.

    :param observation_space: What :meth:`_observation` returns.
    :param n_actions: The actions are 0 to ``n_actions - 1``.
    :param step_limit: Episodes are truncated after this many steps.
    """

    def __init__(self, observation_space: gym.spaces.Box, n_actions: int, step_limit: int) -> None:
        super().__init__(n_actions, step_limit, render_mode=None)
        self.observation_space, self._n_actions = observation_space, n_actions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        self._start()
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward, terminated = self._move(action_index(action, self._n_actions))
        truncated = self._count_step(terminated)
        return self._observation(), float(reward), terminated, truncated, {}

    @abstractmethod
    def _start(self) -> None:
        """Draw the first state of an episode."""

    @abstractmethod
    def _move(self, action: int) -> tuple[float, bool]:
        """Return the reward, and whether the episode is over. ``_steps`` does not count this step yet."""

    @abstractmethod
    def _observation(self) -> np.ndarray:
        """The state, as a new array."""
