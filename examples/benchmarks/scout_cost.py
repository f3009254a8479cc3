"""The scout's time per step and its memory as a run grows, and its share of the time of ``learn``, on one core."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
import tyro
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.exploration.scout.observing import ObservingScout

SHAPES = {"2 numbers": (2,), "500 numbers": (500,), "4×84×84 frames": (4, 84, 84)}
EPISODE_STEPS, SPRITE = 200, 8


class Drift(gym.Env):
    """A point that each action pushes its own way, seen as numbers or as a square. No observation comes twice."""

    action_space = spaces.Discrete(4)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.is_image = len(shape) > 1
        self.observation_space = spaces.Box(0, 255, shape, np.uint8) if self.is_image else spaces.Box(0, 1, shape)
        self.pushes = np.random.default_rng(0).normal(0, 0.02, (4, 2 if self.is_image else shape[0]))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.random(self.pushes.shape[1]), 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.place, self.steps = (self.place + self.pushes[action]) % 1, self.steps + 1
        return self._observation(), float(self.place[0] > 0.9), False, self.steps == EPISODE_STEPS, {}

    def _observation(self) -> np.ndarray:
        if not self.is_image:
            return np.float32(self.place)
        frames = np.zeros(self.observation_space.shape, np.uint8)
        top, left = (self.place * (84 - SPRITE)).astype(int)
        frames[:, top : top + SPRITE, left : left + SPRITE] = self.np_random.integers(128, 256, (SPRITE, SPRITE))
        return frames


class Stopwatch:
    """Adds up the time spent in the methods that it wraps."""

    seconds = 0.0

    def wrap(self, scout: ObservingScout, name: str) -> None:
        method = getattr(scout, name)

        def timed(*args: Any) -> None:
            start = time.perf_counter()
            method(*args)
            self.seconds += time.perf_counter() - start

        setattr(scout, name, timed)


def watched(shape: tuple[int, ...], n_envs: int, **kwargs: Any) -> tuple[ScoutDQN, Stopwatch]:
    env = make_vec_env(Drift, n_envs, env_kwargs={"shape": shape})
    model = ScoutDQN("CnnPolicy" if len(shape) > 1 else "MlpPolicy", env, seed=0, buffer_size=5000, **kwargs)
    watch = Stopwatch()
    for name in ("advise", "take_note"):
        watch.wrap(model._collector.explorer.scout, name)
    return model, watch


def microseconds(model: ScoutDQN, watch: Stopwatch, until: int) -> tuple[float, float]:
    """For each further step up to ``until``: the scout's time, and all of ``learn``'s."""
    watch.seconds, steps, start = 0.0, until - model.num_timesteps, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return 1e6 * watch.seconds / steps, 1e6 * (time.perf_counter() - start) / steps


def megabytes(model: ScoutDQN) -> float:
    return sum(array.nbytes for array in model._collector.explorer.scout.get_arrays().values()) / 2**20


def main(steps: int = 1_000_000) -> None:
    """Print a Markdown table. The long runs do no updates; a short one with them gives the time of ``learn``."""
    th.set_num_threads(1)
    watched((2,), 1)[0].learn(1000)  # Compilation is not timed.
    print(f"| observations | envs | µs a step, to {steps // 10:,} | to {steps:,} | MB | MB | share of `learn` |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, shape in SHAPES.items():
        for n_envs in (1, 16):
            model, watch = watched(shape, n_envs, learning_starts=2 * steps)
            (early, _), early_size = microseconds(model, watch, steps // 10), megabytes(model)
            (late, _), late_size = microseconds(model, watch, steps), megabytes(model)
            model.learning_starts = 0
            microseconds(model, watch, model.num_timesteps + n_envs)
            scouting, learning = microseconds(model, watch, model.num_timesteps + (48 if len(shape) > 1 else 4800))
            share = max(early, late, scouting) / learning
            row = f"{early:.1f} | {late:.1f} | {early_size:.0f} | {late_size:.0f} | {share:.1%}"
            print(f"| {name} | {n_envs} | {row} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
