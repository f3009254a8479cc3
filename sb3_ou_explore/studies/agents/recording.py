"""Wrappers that record a run: each episode's clean return and length, and where the agent went."""

from array import array
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore.envs.finite import FiniteEnv
from sb3_ou_explore.envs.inspection import layers
from sb3_ou_explore.exploration.coverage import Coverage
from sb3_ou_explore.observations import copied

MAX_CELLS = 10_000
BOX_BINS = 40
#: Without a declared time limit, an episode that lasts this long is taken never to end.
LONGEST_EPISODE = 100_000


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


class Log:
    """The whole, real episodes of one or more envs.

    :param task: If given, an env like those recorded; then the log also counts where the agent went.
    """

    def __init__(self, task: gym.Env | None = None) -> None:
        #: The agent's steps, which a wrapper may make longer than the env's.
        self.steps = 0
        self.returns, self.lengths, self.ends = array("d"), array("q"), array("q")
        self.canvas = Canvas.of(task) if task else None
        self.coverage = Coverage(task.observation_space) if task else None
        self._recent: list[Any] = []
        self._visits: Any = 0

    def visit(self, observation: Any) -> None:
        if self.coverage:
            self.coverage.add(observation)
        if self.canvas:
            self._recent.append(observation)
            if len(self._recent) == 4096:
                self.visits()

    def visits(self) -> np.ndarray:
        """The number of steps taken from each state of the canvas."""
        assert self.canvas
        self._visits += self.canvas.count(self._recent)
        self._recent.clear()
        return self._visits


class _Spy:
    """Counts the ends and resets of the innermost env, which wrappers may hide or feign."""

    def __init__(self, core: Any) -> None:
        self.events, self._step, self._reset = 0, core.step, core.reset
        core.step, core.reset = self.step, self.reset

    def step(self, action: Any) -> Any:
        result = self._step(action)
        if result[2] or result[3]:
            self.events += 1
        return result

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        self.events += 1
        return self._reset(*args, **kwargs)


def game_of(task: gym.Env) -> gym.Env:
    """All of ``task`` but for SB3's Atari wrappers, which clip the score and end an episode at each lost life."""
    atari = [layer for layer in layers(task) if type(layer).__module__.endswith(".atari_wrappers")]
    return atari[-1].env if atari else task


def with_wrapper(task: gym.Env, wrapper: gym.Wrapper) -> gym.Env:
    """``task`` with ``wrapper``, which has been put around one of its layers, in that layer's place."""
    if wrapper.env is task:
        return wrapper
    next(layer for layer in layers(task) if layer.env is wrapper.env).env = wrapper
    return task


class Meter(gym.Wrapper):
    """Goes inside the user's wrappers, where the reward is clean and the states are the env's own."""

    def __init__(self, env: gym.Env, log: Log) -> None:
        super().__init__(env)
        #: The return so far, and how many episodes have begun.
        self.total, self.begun = 0.0, 0
        self._log, self._spy = log, _Spy(env.unwrapped)
        self._length, self._events, self._lost_a_life = 0, 0, False
        self._observation: Any = None

    @classmethod
    def around(cls, task: gym.Env, log: Log) -> tuple[gym.Env, "Meter"]:
        """``task`` with a meter around its game, and the meter."""
        meter = cls(game_of(task), log)
        return with_wrapper(task, meter), meter

    def reset(self, **kwargs: Any) -> Any:
        observation, info = self.env.reset(**kwargs)
        if not (self._lost_a_life and self._spy.events == self._events):
            self._finish()
            self.total, self.begun, self._events = 0.0, self.begun + 1, self._spy.events
        self._observation, self._lost_a_life = self._log.coverage and copied(observation), False
        return observation, info

    def step(self, action: Any) -> Any:
        result = observation, reward, terminated, truncated, info = self.env.step(action)
        if self._log.coverage:
            self._log.visit(self._observation)
            self._observation = copied(observation)
        self.total += float(info.get("clean_reward", reward))
        self._length += 1
        if truncated or (terminated and self._spy.events != self._events):
            self._finish()
        else:
            self._lost_a_life = terminated
        return result

    def _finish(self) -> None:
        if self._length:
            self._log.returns.append(self.total)
            self._log.lengths.append(self._length)
            self._log.ends.append(self._log.steps)
        self.total, self._length, self._lost_a_life = 0.0, 0, False


class StepCounter(gym.Wrapper):
    """Goes outside the user's wrappers, where steps are the agent's."""

    def __init__(self, env: gym.Env, log: Log) -> None:
        super().__init__(env)
        self._log = log

    def step(self, action: Any) -> Any:
        self._log.steps += 1
        result = self.env.step(action)
        # A vector env resets before anyone has read the last observation, which the reset may overwrite.
        return (copied(result[0]), *result[1:]) if result[2] or result[3] else result
