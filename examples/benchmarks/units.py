"""ScoutDQN's steps to solve when rewards or observations come in other units."""

from functools import partial

import gymnasium as gym
import numpy as np
import tyro

from sb3_ou_explore import run_study
from sb3_ou_explore.studies.plan import spec

TASKS = "MountainCar", "CartPole", "Acrobot", "PointMaze"


def rewards(env: gym.Env, factor: float) -> gym.Env:
    return gym.wrappers.TransformReward(env, lambda reward: factor * reward)


def observations(env: gym.Env, factor: float = 1.0, offset: float = 0.0) -> gym.Env:
    space = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape)
    return gym.wrappers.TransformObservation(env, lambda values: np.float32(factor * values + offset), space)


UNITS = {
    "as they are": partial(rewards, factor=1.0),
    "rewards × 1,000": partial(rewards, factor=1e3),
    "rewards ÷ 1,000": partial(rewards, factor=1e-3),
    "observations × 1,000": partial(observations, factor=1e3),
    "observations ÷ 1,000": partial(observations, factor=1e-3),
    "observations + 100": partial(observations, offset=100.0),
}


def main(seeds: int = 8, out: str = "results", jobs: int | None = None) -> None:
    """Run the suite's protocol. Scores are taken inside the wrappers, so the thresholds hold."""
    suite = spec.read("suite")
    arms = {name: {"agent": "scoutdqn", "wrappers": [wrapper]} for name, wrapper in UNITS.items()}
    study = suite | {"name": "units", "tasks": {task: suite["tasks"][task] for task in TASKS}, "arms": arms}
    run_study(study, seeds=seeds, out=out, jobs=jobs)


if __name__ == "__main__":
    tyro.cli(main)
