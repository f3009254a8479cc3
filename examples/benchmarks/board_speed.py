"""Seconds of one core for 100,000 steps of ScoutDQN's CnnPolicy, compiled and on torch, from shorter runs."""

import time
from typing import Any

import numpy as np
import torch as th
import tyro
from atari import atari
from minatar.gym import BaseEnv

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.envs.everyday import Snake
from sb3_ou_explore.studies.score.statistics import estimate

ENVS = {
    "Snake": Snake,
    "MinAtar Breakout": lambda: BaseEnv("breakout", use_minimal_action_set=True),
    "MinAtar Seaquest": lambda: BaseEnv("seaquest", use_minimal_action_set=True),
    "Pong": lambda: atari("Pong", 1, 0),
}
#: Compiling, and the early steps at which the scaling is fitted most often, are not timed.
WARM_UP = 2000
STEPS_SHOWN = 100_000


def seconds(make: Any, seed: int, steps: int) -> list[float]:
    """One model goes on first compiled, and then on torch."""
    model, times = ScoutDQN("CnnPolicy", make(), seed=seed, device="cpu").learn(WARM_UP), []
    for model.compiled in (True, False):
        start = time.process_time()
        model.learn(steps, reset_num_timesteps=False)
        times.append((time.process_time() - start) * STEPS_SHOWN / steps)
    return times


def main(seeds: int = 3, steps: int = 500) -> None:
    """Print a Markdown table."""
    th.set_num_threads(1)
    print("| env | compiled | on torch | ratio |\n|---|--:|--:|--:|")
    for name, make in ENVS.items():
        ours, torchs = np.array([seconds(make, seed, steps) for seed in range(seeds)]).T
        ratio = "{:.1f}× [{:.1f}, {:.1f}]".format(*estimate(torchs / ours))
        print(f"| {name} | {ours.mean():.0f} s | {torchs.mean():.0f} s | {ratio} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
