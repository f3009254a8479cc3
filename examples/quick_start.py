"""Stock DQN and OUDQN side by side on MountainCar, where nothing pays until the car first reaches the flag."""

import gymnasium as gym
import numpy as np
import torch
import tyro
from joblib import Parallel, delayed
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from tqdm import tqdm

from sb3_ou_explore import OUDQN

# SB3's defaults are sized for Atari. These learn small tasks, and both agents get them.
SETTINGS = {
    "learning_rate": 1e-3,
    "batch_size": 64,
    "target_update_interval": 500,
    "learning_starts": 1000,
    "exploration_fraction": 0.2,
}


def train(algorithm: type[DQN], seed: int, timesteps: int) -> tuple[str, int, str, int, float]:
    torch.set_num_threads(1)
    env = Monitor(gym.make("MountainCar-v0"))
    model = algorithm("MlpPolicy", env, seed=seed, device="cpu", **SETTINGS).learn(timesteps)
    lengths = np.array(env.get_episode_lengths())
    flags = np.cumsum(lengths)[lengths < 200]
    score, _ = evaluate_policy(model, model.get_env(), n_eval_episodes=10)
    return algorithm.__name__, seed, f"{flags[0]:,}" if len(flags) else "never", len(flags), score


def main(seeds: int = 3, timesteps: int = 100_000) -> None:
    """Train both agents on each seed, on all cores."""
    runs = [delayed(train)(algorithm, seed, timesteps) for algorithm in (DQN, OUDQN) for seed in range(seeds)]
    results = sorted(tqdm(Parallel(n_jobs=-1, return_as="generator_unordered")(runs), total=len(runs), unit="run"))
    print(f"\nMountainCar-v0 after {timesteps:,} steps. A return of -200 means that the car never arrives.\n")
    print("agent  seed  first flag at step  flags in training  greedy return")
    for result in results:
        print("{:<5} {:>5} {:>19} {:>18} {:>14.0f}".format(*result))


if __name__ == "__main__":
    tyro.cli(main)
