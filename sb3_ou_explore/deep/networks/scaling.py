"""The units in which ScoutDQN's network sees observations and gives values. ``learners/rescaling.py`` chooses them."""

import math
from collections.abc import Collection
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from sb3_ou_explore.deep.networks.extractors import CombinedPictures
from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.observations import columns_of, parts_of

KNEE = 1.0


class Scaling(nn.Module):
    """SB3's preprocessing, with each number x made (x − shift)·gain, within ±clip. At first it changes nothing.

    One-hot parts, and images for a CNN, are left as SB3 has them.

    :param extractor: The features extractor's class. If it only flattens, even an image is just numbers. A user's own
        gets whole numbers as they are, since it may look them up or mask with them.
    :param pooled: The keys of the parts that pass as they are, to convolutions that scale them.
    """

    #: The shifts, the gains, the clip, the unit and the knee, in the one tensor that the kernels read.
    factors: th.Tensor

    def __init__(
        self,
        space: spaces.Space,
        recipe: Recipe,
        normalize_images: bool,
        extractor: type,
        pooled: Collection[str | None],
    ) -> None:
        super().__init__()
        self.space, self.normalize_images, self.pooled = space, normalize_images, pooled
        #: The parts that are standardised.
        self.parts = [
            part
            for part in parts_of(space)
            if recipe.standardize and not part.is_one_hot and part.key not in pooled
            if extractor is FlattenExtractor or not is_image_space(part.space, normalized_image=not normalize_images)
            if extractor in (FlattenExtractor, CombinedExtractor, CombinedPictures) or part.space.dtype.kind == "f"
        ]
        self.width = sum(part.width for part in self.parts)
        self._columns = {part.key: where for part, where in zip(self.parts, columns_of(self.parts), strict=True)}
        self.register_buffer("factors", th.tensor([0.0] * self.width + [1.0] * self.width + [math.inf, 1.0, KNEE]))

    @property
    def shifts(self) -> th.Tensor:
        return self.factors[: self.width]

    @property
    def gains(self) -> th.Tensor:
        return self.factors[self.width : -3]

    @property
    def clip(self) -> th.Tensor:
        return self.factors[-3]

    @property
    def unit(self) -> th.Tensor:
        """The size of a typical reward, in which the head counts values."""
        return self.factors[-2]

    @property
    def knee(self) -> th.Tensor:
        """The head is about linear down to minus this many units."""
        return self.factors[-1]

    def forward(self, observations: Any) -> Any:
        scaled = {part.key: self._scaled(part.key, part.space, part.of(observations)) for part in parts_of(self.space)}
        return scaled.get(None, scaled)

    def _scaled(self, key: str | None, space: Any, values: th.Tensor) -> Any:
        if key in self.pooled:
            return values
        if key not in self._columns:
            return preprocess_obs(values, space, self.normalize_images)
        shift, gain = (each[self._columns[key]].reshape(space.shape) for each in (self.shifts, self.gains))
        return th.clamp((values.float() - shift) * gain, -self.clip, self.clip)
