"""Steps per second of the tabular agents, relative to the usual NumPy loop over ``env.step``."""

import time
from collections.abc import Callable

import gymnasium as gym
import numpy as np
import tyro

from sb3_ou_explore import UCBQ, Discretize, QLearning
from sb3_ou_explore.studies.score.statistics import estimate

ENVS: dict[str, Callable[[], gym.Env]] = {
    **{
        name: lambda name=name: gym.make(name)
        for name in ("ChainWorld-v0", "DeepSea-v0", "RiverSwim-v0", "SparseGrid-v0")
    },
    "SparseGrid-v0, size 300": lambda: gym.make("SparseGrid-v0", size=300),
    **{
        name: lambda name=name: gym.make(name)
        for name in ("FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4", "Blackjack-v1")
    },
    "Taxi-v4, wrapped": lambda: gym.Wrapper(gym.make("Taxi-v4")),
    "MountainCar-v0, binned": lambda: Discretize(gym.make("MountainCar-v0"), 20),
}


def numpy_loop(env: gym.Env, steps: int, seed: int) -> None:
    """ε-greedy Q-learning as tutorials write it."""
    space, rng = env.observation_space, np.random.default_rng(seed)
    binned = isinstance(space, gym.spaces.MultiDiscrete)
    sizes = space.nvec if binned else [part.n for part in space] if isinstance(space, gym.spaces.Tuple) else [space.n]
    q, n_actions = np.zeros((*sizes, env.action_space.n)), env.action_space.n
    state, _ = env.reset(seed=seed)
    for _ in range(steps):
        values = q[tuple(state) if binned else state]
        action = int(rng.integers(n_actions) if rng.random() < 0.1 else np.argmax(values))
        state, reward, terminated, truncated, _ = env.step(action)
        future = 0.0 if terminated else np.max(q[tuple(state) if binned else state])
        values[action] += 0.2 * (reward + 0.99 * future - values[action])
        if terminated or truncated:
            state, _ = env.reset()


def speed(function: Callable[..., object], steps: int) -> float:
    start = time.perf_counter()
    function(steps)
    return steps / (time.perf_counter() - start)


def main(seeds: int = 5, steps: int = 20_000) -> None:
    """Print a Markdown table. The compiled route gets 200 times ``steps``."""
    print("| env | NumPy loop, steps/s | QLearning | UCBQ |\n|---|--:|--:|--:|")
    for name, make in ENVS.items():
        compiled, rows = QLearning(make()).learn(10).why_not_compiled() is None, []
        UCBQ(make()).learn(10)
        for seed in range(seeds):
            env = make()
            usual = speed(lambda n, env=env, seed=seed: numpy_loop(env, n, seed), steps)
            ours = [speed(kind(env, seed=seed).learn, steps * (200 if compiled else 1)) for kind in (QLearning, UCBQ)]
            rows.append([usual, *(value / usual for value in ours)])
        mean, low, high = estimate(rows)
        ratios = [f"{mean[i]:.3g}× [{low[i]:.3g}, {high[i]:.3g}]" for i in (1, 2)]
        print(f"| {name} | {mean[0] / 1000:.0f}k | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
