"""Whether ScoutDQN's last policy is as good as its best checkpoint, and how well it plays CartPole while it trains."""

import copy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
import tyro
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.envs import everyday
from sb3_ou_explore.studies.score.statistics import estimate

#: Each task, and the episodes that pick a checkpoint. Twice as many fresh ones then score it and the last.
TASKS = {
    "LostSales": (partial(everyday.LostSales, lead=4), 30),
    "Battery": (everyday.Battery, 50),
    "Knapsack": (everyday.Knapsack, 100),
    "Offers": (everyday.Offers, 2000),
    "Dispatch": (everyday.Dispatch, 30),
    "FourInARow": (everyday.FourInARow, 400),
}
CHECKPOINTS, STEPS_BETWEEN, POLE_STEPS = 10, 10_000, 50_000
PICKING_SEED, FRESH_SEED, SIDE_BY_SIDE = 10**6, 2 * 10**6, 10


def score(model: Any, make: Any, episodes: int, seed: int) -> float:
    return evaluate_policy(model, make_vec_env(make, SIDE_BY_SIDE, seed), episodes)[0]


def last_and_best(make: Any, episodes: int, seed: int) -> list[float]:
    model, checkpoints = ScoutDQN("MlpPolicy", make(), seed=seed), []
    for _ in range(CHECKPOINTS):
        model.learn(STEPS_BETWEEN, reset_num_timesteps=False)
        checkpoints.append((score(model, make, episodes, PICKING_SEED), copy.deepcopy(model.get_parameters())))
    last = score(model, make, 2 * episodes, FRESH_SEED)
    model.set_parameters(max(checkpoints, key=lambda each: each[0])[1])
    return [last, score(model, make, 2 * episodes, FRESH_SEED)]


def pole_return(seed: int) -> float:
    """The mean of the training episodes that end in the last half."""
    env = Monitor(gym.make("CartPole-v1"))
    ScoutDQN("MlpPolicy", env, seed=seed).learn(POLE_STEPS)
    return np.array(env.get_episode_rewards())[np.cumsum(env.get_episode_lengths()) > POLE_STEPS / 2].mean()


def shown(values: Any) -> str:
    return "{:.1f} [{:.1f}, {:.1f}]".format(*estimate(np.array(values)))


def main(seeds: int = 3, pole_seeds: int = 10) -> None:
    """Print CartPole's training return, and by what percentage the last policy is better than the best checkpoint."""
    th.set_num_threads(1)
    print(f"CartPole: {shown([pole_return(seed) for seed in range(pole_seeds)])}", flush=True)
    for name, (make, episodes) in TASKS.items():
        last, best = np.array([last_and_best(make, episodes, seed) for seed in range(seeds)]).T
        print(f"{name}: {shown(100 * (last - best) / abs(best))}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
