"""Wrappers that record a run: each episode's clean return and length, and where the agent went."""

from array import array
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore.envs.finite import FiniteEnv

MAX_CELLS = 10_000
BOX_BINS = 40


@dataclass
class Canvas:
    """How an env's states are drawn: ``layout`` is a grid of state numbers, with -1 for walls."""

    layout: np.ndarray
    #: For two continuous dimensions, their bounds: left, right, bottom, top.
    extent: list[float] = field(default_factory=list)

    @staticmethod
    def of(env: gym.Env) -> "Canvas | None":
        """The canvas for a grid world or for two bounded numbers, else None."""
        core: Any = env.unwrapped
        space = core.observation_space
        if env.observation_space is not space:  # A wrapper inside the user's factory has changed what we would see.
            return None
        if isinstance(space, gym.spaces.Box) and space.shape == (2,) and (space.high - space.low < 1e38).all():
            extent = np.stack([space.low, space.high], axis=1).ravel().tolist()
            return Canvas(np.arange(BOX_BINS**2).reshape(BOX_BINS, BOX_BINS).T[::-1], extent)
        if not isinstance(space, gym.spaces.Discrete) or space.n > MAX_CELLS or space.start:
            return None
        if isinstance(core, FiniteEnv):
            return Canvas(core.layout)
        shape = (core.nrow, core.ncol) if hasattr(core, "nrow") else getattr(core, "shape", ())
        return Canvas(np.arange(space.n).reshape(shape)) if len(shape) == 2 and np.prod(shape) == space.n else None

    def count(self, observations: list[Any]) -> np.ndarray:
        """How often each state occurs."""
        states = np.array(observations)
        if self.extent:
            low, high = np.reshape(self.extent, (2, 2)).T
            bins = np.clip((states.reshape(-1, 2) - low) / (high - low) * BOX_BINS, 0, BOX_BINS - 1)
            states = bins.astype(int) @ [BOX_BINS, 1]
        return np.bincount(states.astype(int), minlength=self.layout.size)

    def picture(self, visits: np.ndarray) -> dict[str, Any]:
        """The counts on the grid, as plain data."""
        return {"grid": np.where(self.layout < 0, -1, visits[self.layout]).tolist(), "extent": self.extent}


class Meter(gym.Wrapper):
    """Goes inside the user's wrappers, where the reward is clean and the states are the env's own."""

    def __init__(self, env: gym.Env, canvas: Canvas | None = None) -> None:
        super().__init__(env)
        self.total, self._canvas = 0.0, canvas
        self._recent: list[Any] = []
        self._counted: Any = 0
        self._observation: Any = None

    def reset(self, **kwargs: Any) -> Any:
        self._observation, info = self.env.reset(**kwargs)
        self.total = 0.0
        return self._observation, info

    def step(self, action: Any) -> Any:
        if self._canvas:
            self._recent.append(self._observation)
            if len(self._recent) == 4096:
                self.visits()
        result = self._observation, reward, _, _, info = self.env.step(action)
        self.total += float(info.get("clean_reward", reward))
        return result

    def visits(self) -> np.ndarray:
        """The number of steps taken from each state of the canvas."""
        assert self._canvas
        self._counted += self._canvas.count(self._recent)
        self._recent.clear()
        return self._counted


class EpisodeLog(gym.Wrapper):
    """Goes outside the user's wrappers, where episodes end and steps are the agent's."""

    def __init__(self, env: gym.Env, meter: Meter) -> None:
        super().__init__(env)
        self._meter, self._steps = meter, 0
        self.returns, self.lengths = array("d"), array("q")

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._steps += 1
        if result[2] or result[3]:
            self.returns.append(self._meter.total)
            self.lengths.append(self._steps)
            self._steps = 0
        return result
