"""Five of bsuite's experiments: their sweeps, when a run is over, and the scores that their analysis.py defines."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from bsuite.environments import catch, deep_sea
from bsuite.experiments.cartpole_swingup import cartpole_swingup
from bsuite.utils import wrappers
from bsuite_adapter import LOGGING_EPISODES, Log

#: The logs of the runs of each setting.
Logs = dict[float, list[Log]]


class Experiment(ABC):
    #: The whole sweep, and how many of its settings are run by default.
    sweep: tuple[float, ...]
    default_part: int
    #: The length of a run.
    EPISODES = 10_000

    def part(self, count: int) -> list[float]:
        """The middle settings of ``count`` equal stretches of the sweep, so as hard as the sweep on the whole."""
        count = min(count, len(self.sweep))
        return [self.sweep[(2 * index + 1) * len(self.sweep) // (2 * count)] for index in range(count)]

    def is_over(self, setting: float, log: Log) -> bool:
        return log[-1]["episode"] >= self.EPISODES

    @abstractmethod
    def make(self, setting: float, seed: int) -> Any:
        """bsuite's own env."""

    @abstractmethod
    def most_steps(self, setting: float) -> int:
        """The steps that a run may take, over which an agent spreads its schedules."""

    @abstractmethod
    def score(self, logs: Logs) -> float:
        """From 0 to 1."""


@dataclass
class DeepSea(Experiment):
    """The share of sizes that are learned sooner than dithering would. A bad episode leaves the optimal path."""

    deterministic: bool
    #: A size is learned at the first logging episode, from ``earliest`` on, by which a smaller share was bad.
    bad_share: float
    earliest: int

    sweep, default_part = tuple(range(10, 51, 2)), 5
    MAPPING_SEED, FORGIVENESS = 42, 100

    def part(self, count: int) -> list[float]:
        """Evenly spaced sizes, from the smallest to the largest."""
        places = np.linspace(len(self.sweep) - 1, 0, min(count, len(self.sweep)))
        return sorted(self.sweep[round(place)] for place in places)

    def make(self, setting: float, seed: int) -> Any:
        return deep_sea.DeepSea(int(setting), self.deterministic, seed=seed, mapping_seed=self.MAPPING_SEED)

    def deadline(self, size: float) -> int:
        """The last logging episode at which learning still counts."""
        dithering = 2 ** int(size) + self.FORGIVENESS
        return max(episode for episode in LOGGING_EPISODES if episode < dithering and episode <= self.EPISODES)

    def learned_at(self, size: float, log: Log) -> float:
        """The episode, or infinity if there is none that counts."""
        deadline = self.deadline(size)
        rows = (row for row in log if self.earliest <= row["episode"] <= deadline)
        return next((r["episode"] for r in rows if r["total_bad_episodes"] / r["episode"] < self.bad_share), np.inf)

    def is_over(self, setting: float, log: Log) -> bool:
        deadline = self.deadline(setting)
        hopeless = log[-1]["total_bad_episodes"] / deadline >= self.bad_share
        return hopeless or self.learned_at(setting, log) <= deadline

    def most_steps(self, setting: float) -> int:
        return int(setting) * self.deadline(setting)

    def score(self, logs: Logs) -> float:
        shares = [np.isfinite([self.learned_at(size, log) for log in runs]).mean() for size, runs in logs.items()]
        return float(np.mean(shares))


class SwingUp(Experiment):
    """Half for the mean return of all episodes, and half for having had one good episode. A setting is a height."""

    sweep, default_part = tuple(step / 20 for step in range(20)), 4
    EPISODES, EPISODE_STEPS, PERFECT_RETURN, GOOD_RETURN = 1000, 1001, 700, 100

    def make(self, setting: float, seed: int) -> Any:
        return cartpole_swingup.CartpoleSwingup(height_threshold=setting, x_reward_threshold=1 - setting, seed=seed)

    def most_steps(self, setting: float) -> int:
        return self.EPISODES * self.EPISODE_STEPS

    def score(self, logs: Logs) -> float:
        halves = []
        for runs in logs.values():
            mean_return = np.mean([log[-1]["raw_return"] for log in runs]) / self.EPISODES
            halves.append(np.clip(mean_return / self.PERFECT_RETURN, 0, 1))
            halves.append(np.mean([log[-1]["best_episode"] > self.GOOD_RETURN for log in runs]))
        return float(np.mean(halves))


@dataclass
class Catch(Experiment):
    """The share of a random agent's regret that is avoided, less half of its deviation between levels."""

    wrapper: type
    sweep: tuple[float, ...]

    default_part = 5
    EPISODE_STEPS, RANDOM_REGRET = 9, 1.6

    def make(self, setting: float, seed: int) -> Any:
        return self.wrapper(catch.Catch(seed=seed), setting, seed=seed)

    def most_steps(self, setting: float) -> int:
        return self.EPISODES * self.EPISODE_STEPS

    def score(self, logs: Logs) -> float:
        regrets = np.array([np.mean([log[-1]["total_regret"] for log in runs]) for runs in logs.values()])
        levels = np.clip(1 - regrets / self.EPISODES / self.RANDOM_REGRET, 0, 1)
        return float(levels.mean() + max(levels.mean() - levels.std(), 0)) / 2


EXPERIMENTS: dict[str, Experiment] = {
    "deep_sea": DeepSea(deterministic=True, bad_share=0.9, earliest=1),
    "deep_sea_stochastic": DeepSea(deterministic=False, bad_share=0.8, earliest=100),
    "cartpole_swingup": SwingUp(),
    "catch_noise": Catch(wrappers.RewardNoise, (0.1, 0.3, 1, 3, 10)),
    "catch_scale": Catch(wrappers.RewardScale, (0.001, 0.03, 1, 30, 1000)),
}
