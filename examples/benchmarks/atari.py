"""Atari games after 100,000 steps on one core, through SB3's own wrappers. This needs the atari extra."""

import time
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
import torch as th
import tyro
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack

from sb3_ou_explore import ScoutDQN, checks
from sb3_ou_explore.studies import zoo_settings
from sb3_ou_explore.studies.score.statistics import estimate

gym.register_envs(ale_py)

AGENTS = {"ScoutDQN": ScoutDQN, "DQN": DQN, "PPO": PPO}
FRAMES, EVALUATION_SEED = 4, 10**6
#: A greedy player can get stuck, so a game ends after this many frames: ten minutes of play.
LONGEST_GAME = 36_000
#: rl-zoo's DQN would start to learn only after the run.
DQN_STARTS = 2000


def atari(game: str, n_envs: int, seed: int, **kwargs: Any) -> VecFrameStack:
    return VecFrameStack(make_atari_env(f"{game}NoFrameskip-v4", n_envs, seed, **kwargs), FRAMES)


def build(agent: str, game: str, seed: int) -> Any:
    """ScoutDQN gets only the seed, and the others rl-zoo's settings."""
    if agent == "ScoutDQN":
        return ScoutDQN("CnnPolicy", atari(game, 1, seed), seed=seed, device="cpu")
    keys = zoo_settings.setup_keys(zoo_settings.entry(AGENTS[agent], gym.spec(f"{game}NoFrameskip-v4")))
    settings = keys["settings"] | ({"learning_starts": DQN_STARTS} if agent == "DQN" else {})
    return AGENTS[agent](env=atari(game, keys["n_envs"], seed), seed=seed, device="cpu", **settings)


def run(agent: str, game: str, seed: int, steps: int, games: int) -> tuple[float, float]:
    """The mean score of whole greedy games, unclipped, and the CPU seconds of training."""
    model, start = build(agent, game, seed), time.process_time()
    model.learn(steps)
    seconds = time.process_time() - start
    env = atari(game, 1, EVALUATION_SEED + seed, env_kwargs={"max_num_frames_per_episode": LONGEST_GAME})
    return evaluate_policy(model, env, games)[0], seconds


def main(
    games: tuple[str, ...] = ("Pong",),
    agent: str = "ScoutDQN",
    seeds: int = 3,
    steps: int = 100_000,
    episodes: int = 4,
) -> None:
    """Print each run's score and seconds, and each game's mean score with a 95% interval."""
    checks.choice("agent", agent, AGENTS)
    th.set_num_threads(1)
    for game in games:
        scores = []
        for seed in range(seeds):
            score, seconds = run(agent, game, seed, steps, episodes)
            scores.append(score)
            print(f"{agent}, {game}, seed {seed}: {score:.1f} in {seconds:.0f} s", flush=True)
        if seeds > 1:
            print("{}, {}: {:.1f} [{:.1f}, {:.1f}]".format(agent, game, *estimate(np.array(scores))), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
