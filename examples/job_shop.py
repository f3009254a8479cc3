"""A small job shop with Dict observations and illegal actions: ScoutDQN beside sb3-contrib's MaskablePPO."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
import tyro
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ou_explore import ScoutDQN

Observation = dict[str, np.ndarray]

#: For each job, the machines that it visits in order, and the usual hours on each.
ROUTES = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [0, 2, 1, 3], [3, 1, 2, 0], [1, 2, 3, 0]])
HOURS = np.array([[3, 6, 2, 5], [5, 2, 6, 3], [4, 3, 5, 2], [6, 4, 3, 2], [2, 5, 4, 6], [3, 5, 2, 4]])
N_JOBS, N_MACHINES = ROUTES.shape
#: Each episode, every operation takes up to this share more or less than usual.
SPREAD = 0.25
LONGEST_SCHEDULE = (1 + SPREAD) * HOURS.sum()


class JobShop(gym.Env):
    """An action books a job's next operation, as soon as the job and the machine are both free.

    Each step costs the hours that it adds to the schedule, so the return is minus the time at which the last job ends.
    A job with no operation left is illegal.
    """

    def __init__(self) -> None:
        self.action_space = spaces.Discrete(N_JOBS)
        self.observation_space = spaces.Dict(
            {
                "booked": spaces.MultiDiscrete([N_MACHINES + 1] * N_JOBS),
                "hours_left": spaces.Box(0, 1, (HOURS.size,)),
                "job_free_at": spaces.Box(0, 1, (N_JOBS,)),
                "machine_free_at": spaces.Box(0, 1, (N_MACHINES,)),
            }
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        self.hours_left = HOURS * self.np_random.uniform(1 - SPREAD, 1 + SPREAD, HOURS.shape)
        self.booked = np.zeros(N_JOBS, np.int64)
        self.job_free_at, self.machine_free_at = np.zeros(N_JOBS), np.zeros(N_MACHINES)
        return self._observation(), {}

    def action_masks(self) -> np.ndarray:
        return self.booked < N_MACHINES

    def start_of(self, job: int) -> float:
        """When the job's next operation could start."""
        return max(self.job_free_at[job], self.machine_free_at[ROUTES[job, self.booked[job]]])

    def step(self, job: int) -> tuple[Observation, float, bool, bool, dict]:
        if not self.action_masks()[job]:
            raise ValueError(f"Job {job} has no operation left.")
        operation, length = (job, self.booked[job]), self.job_free_at.max()
        end = self.start_of(job) + self.hours_left[operation]
        self.job_free_at[job] = self.machine_free_at[ROUTES[operation]] = end
        self.hours_left[operation] = 0
        self.booked[job] += 1
        return self._observation(), float(min(length - end, 0)), not self.action_masks().any(), False, {}

    def _observation(self) -> Observation:
        return {
            "booked": self.booked.copy(),
            "hours_left": np.float32(self.hours_left.ravel() / ((1 + SPREAD) * HOURS.max())),
            "job_free_at": np.float32(self.job_free_at / LONGEST_SCHEDULE),
            "machine_free_at": np.float32(self.machine_free_at / LONGEST_SCHEDULE),
        }


def score(policy: Callable[[JobShop, Observation], Any], episodes: int = 20) -> float:
    """The mean return over episodes that are the same for every policy."""
    env, total = JobShop(), 0.0
    for episode in range(episodes):
        (observation, _), over = env.reset(seed=10_000 + episode), False
        while not over:
            observation, reward, over, _, _ = env.step(int(policy(env, observation)))
            total += reward
    return total / episodes


def random_job(env: JobShop, _: Observation) -> int:
    return env.np_random.choice(np.flatnonzero(env.action_masks()))


def earliest_job(env: JobShop, _: Observation) -> int:
    """A scheduler's rule of thumb: the job that can start first, and of those the one with the most work left."""
    return min(np.flatnonzero(env.action_masks()), key=lambda job: (env.start_of(job), -env.hours_left[job].sum()))


class Scores(BaseCallback):
    """Scores the greedy policy after each of the given numbers of steps."""

    def __init__(self, marks: list[int]) -> None:
        super().__init__()
        self.marks, self.scores = marks, []

    def _on_step(self) -> bool:
        if self.num_timesteps in self.marks:
            self.scores.append(score(self._greedy_job))
        return True

    def _greedy_job(self, env: JobShop, observation: Observation) -> Any:
        return self.model.predict(observation, deterministic=True, action_masks=env.action_masks())[0]


def curve(model: BaseAlgorithm, marks: list[int]) -> list[float]:
    callback = Scores(marks)
    model.learn(marks[-1], callback)
    return callback.scores


def main(timesteps: int = 100_000, seed: int = 0) -> None:
    """Train both agents with their default settings, and print their greedy returns along the way."""
    torch.set_num_threads(1)
    marks = sorted({max(timesteps * percent // 100, 1) for percent in (2, 5, 10, 20, 50, 100)})
    print(f"Minus the hours to finish. Random legal jobs: {score(random_job):.1f}. ", end="")
    print(f"The job that can start first: {score(earliest_job):.1f}.\n")
    print(f"{'steps':<12}", *(f"{mark:>8,}" for mark in marks))
    for algorithm in ScoutDQN, MaskablePPO:
        model = algorithm("MultiInputPolicy", JobShop(), seed=seed, device="cpu")
        print(f"{algorithm.__name__:<12}", *(f"{value:>8.1f}" for value in curve(model, marks)), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
