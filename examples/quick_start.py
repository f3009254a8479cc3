"""Stock DQN, OUDQN and ScoutDQN side by side, on three tasks where nothing pays until a distant goal is reached."""

import time

import gymnasium as gym
import torch
import tyro
from joblib import Parallel, delayed
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_ou_explore import OUDQN, ScoutDQN

#: Each task's env, its arguments, and the return that counts as solved.
TASKS = {
    "MountainCar": ("MountainCar-v0", {}, -130),
    "DeepSea 40": ("sb3_ou_explore:DeepSea-v0", {"size": 40}, 0.9),
    "PointMaze": ("sb3_ou_explore:PointMaze-v0", {}, 0.8),
}
# SB3's defaults are sized for Atari, so DQN and OUDQN get settings that suit small tasks. ScoutDQN needs none.
SMALL = {
    "learning_rate": 1e-3,
    "batch_size": 64,
    "target_update_interval": 500,
    "learning_starts": 1000,
    "exploration_fraction": 0.2,
}
AGENTS = {DQN: SMALL, OUDQN: SMALL, ScoutDQN: {}}


def row(algorithm: type[DQN], seed: int, timesteps: int, episodes: int) -> str:
    """Train one agent on each task."""
    torch.set_num_threads(1)
    text = f"{algorithm.__name__:<10}"
    for env_id, kwargs, solved in TASKS.values():
        model = algorithm("MlpPolicy", gym.make(env_id, **kwargs), seed=seed, device="cpu", **AGENTS[algorithm])
        score, _ = evaluate_policy(model.learn(timesteps), model.get_env(), episodes)
        text += f"{score:>11.2f} {'solved' if score >= solved else '':<6}"
    return text


def main(seed: int = 0, timesteps: int = 20_000, episodes: int = 10) -> None:
    """Train the three agents at once, and print the mean return of their greedy policies."""
    print(f"Training three agents on three tasks, for {timesteps:,} steps each. This takes about a minute.", flush=True)
    start = time.perf_counter()
    rows = Parallel(len(AGENTS))(delayed(row)(algorithm, seed, timesteps, episodes) for algorithm in AGENTS)
    print(f"\n{'':<10}" + "".join(f"{task:>11}{'':<7}" for task in TASKS), *rows, sep="\n")
    print(f"\nGreedy returns with seed {seed}, after {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    tyro.cli(main)
