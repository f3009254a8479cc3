"""Keeping ScoutDQN's scaling up to date."""

import math
from typing import Any

import numpy as np
import torch as th

from sb3_ou_explore.deep.learners.weighting import Weighting
from sb3_ou_explore.deep.networks.scaling import (
    COUNT,
    HIGH,
    LARGEST_RETURN,
    LARGEST_REWARD,
    LOW,
    MEAN,
    SQUARES,
    Scaling,
)
from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.exploration.shaping import note_reward
from sb3_ou_explore.jit import bind
from sb3_ou_explore.observations import Rows

_SMALLEST = float(np.finfo(np.float32).tiny)  # The inverse of a smaller spread would be infinite.


class Tracker:
    """Keeps a policy's scaling, and the shaping rate of a weighting, up to date with the steps of ``n_envs`` envs."""

    def __init__(self, scaling: Scaling, weighting: Weighting, recipe: Recipe, n_envs: int) -> None:
        self.scaling, self._rewards = scaling, np.zeros(n_envs)
        self._rows = Rows.zeros(scaling.parts, n_envs)
        factors, self._ends = np.zeros(2 * scaling.width + 1, np.float32), np.zeros(n_envs, bool)
        self._factors = th.from_numpy(factors)
        item = scaling.statistics, factors, recipe, self._rows.array, self._rewards, self._ends, np.zeros(n_envs)
        self._track = bind(_track, (item, weighting), 0.0, what="the running statistics")

    def add(self, observations: Any, rewards: Any, ends: Any, gamma: float) -> None:
        self._rows.fill(observations)
        self._rewards[:], self._ends[:] = rewards, ends
        self._track(gamma)
        self.scaling.factors.copy_(self._factors)


def _track(held: Any, gamma: float) -> None:
    (statistics, factors, recipe, rows, rewards, ends, returns), weighting = held.item
    width = rows.shape[1]
    for i in range(width):
        for env in range(len(rows)):  # Welford's update, which keeps its precision under any offset.
            x, is_first = np.float64(rows[env, i]), statistics[COUNT, i] == 0
            statistics[COUNT, i] += 1
            gap = x - statistics[MEAN, i]
            statistics[MEAN, i] += gap / statistics[COUNT, i]
            statistics[SQUARES, i] += gap * (x - statistics[MEAN, i])
            statistics[LOW, i] = x if is_first else min(statistics[LOW, i], x)
            statistics[HIGH, i] = x if is_first else max(statistics[HIGH, i], x)
        deviation = math.sqrt(statistics[SQUARES, i] / statistics[COUNT, i])
        spread = max(deviation, recipe.range_share * (statistics[HIGH, i] - statistics[LOW, i]))
        factors[i], factors[width + i] = statistics[MEAN, i], 1 / spread if spread > _SMALLEST else 0.0
    for env in range(len(rewards)):
        note_reward(weighting.tally[0], weighting.known_rewards, rewards[env])
        returns[env] = gamma * returns[env] + rewards[env]
        statistics[LARGEST_REWARD, width] = max(statistics[LARGEST_REWARD, width], abs(rewards[env]))
        statistics[LARGEST_RETURN, width] = max(statistics[LARGEST_RETURN, width], abs(returns[env]))
        if ends[env]:
            returns[env] = 0.0
    scale = max(statistics[LARGEST_REWARD, width], recipe.return_share * statistics[LARGEST_RETURN, width])
    factors[2 * width] = scale if recipe.scale_rewards and scale > _SMALLEST else 1.0
