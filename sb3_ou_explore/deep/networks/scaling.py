"""ScoutDQN's scaling of observations and rewards. It has no absolute constants, so units do not matter."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.observations import columns_of, parts_of

# The rows of ``Scaling.statistics``, which has a column for each number and a last one for the rewards.
COUNT, MEAN, SQUARES, LOW, HIGH = range(5)
LARGEST_REWARD, LARGEST_RETURN = range(2)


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
