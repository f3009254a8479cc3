"""ScoutDQN's scaling of observations and rewards. It has no absolute constants, so units do not matter."""

import math
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.deep.weighting import Weighting
from sb3_ou_explore.exploration.shaping import note_reward
from sb3_ou_explore.jit import bind
from sb3_ou_explore.observations import Rows, columns_of, parts_of

# The rows of ``Scaling.statistics``, which has a column for each number and a last one for the rewards.
COUNT, MEAN, SQUARES, LOW, HIGH = range(5)
LARGEST_REWARD, LARGEST_RETURN = range(2)
_SMALLEST = float(np.finfo(np.float32).tiny)  # The inverse of a smaller spread would be infinite.


class Scaling(nn.Module):
    """SB3's preprocessing, with numbers standardised. One-hot parts, and images for a CNN, are left as SB3 has them.

    :param extractor: The features extractor's class. If it only flattens, even an image is just numbers. A user's own
        gets whole numbers as they are, since it may look them up or mask with them.
    """

    factors: th.Tensor

    def __init__(self, space: spaces.Space, recipe: Recipe, normalize_images: bool, extractor: type) -> None:
        super().__init__()
        self.space, self.clip, self.normalize_images = space, recipe.clip, normalize_images
        #: The parts that are standardised.
        self.parts = [
            part
            for part in parts_of(space)
            if recipe.standardize and not part.is_one_hot
            if extractor is FlattenExtractor or not is_image_space(part.space, normalized_image=not normalize_images)
            if extractor in (FlattenExtractor, CombinedExtractor) or part.space.dtype.kind == "f"
        ]
        self.width = sum(part.width for part in self.parts)
        self._columns = {part.key: where for part, where in zip(self.parts, columns_of(self.parts), strict=True)}
        self.statistics = np.zeros((5, self.width + 1))
        # Each number's shift, then each one's gain, then what rewards are divided by.
        self.register_buffer("factors", th.cat([th.zeros(self.width), th.ones(self.width + 1)]))

    @property
    def reward_scale(self) -> th.Tensor:
        return self.factors[-1]

    @property
    def has_seen_reward(self) -> bool:
        return self.statistics[LARGEST_REWARD, -1] > 0

    def forward(self, observations: Any) -> Any:
        scaled = {part.key: self._scaled(part.key, part.space, part.of(observations)) for part in parts_of(self.space)}
        return scaled.get(None, scaled)

    def _scaled(self, key: str | None, space: Any, values: th.Tensor) -> Any:
        if key not in self._columns:
            return preprocess_obs(values, space, self.normalize_images)
        shift, gain = self.factors[:-1].view(2, -1)[:, self._columns[key]].reshape(2, *space.shape).unbind()
        return th.clamp((values.float() - shift) * gain, -self.clip, self.clip)

    # The statistics are saved with the weights, but stay float64 on the CPU wherever the policy is moved.
    def get_extra_state(self) -> th.Tensor:
        return th.from_numpy(self.statistics.copy())

    def set_extra_state(self, state: Any) -> None:
        self.statistics[...] = state.cpu().numpy()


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
