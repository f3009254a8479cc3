"""Putting an env's observations and masks in the forms that SB3 and sb3-contrib take."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from sb3_ou_explore.deep.networks.pictures import looks_like_picture
from sb3_ou_explore.exploration.masks import INFO_KEY, MaskReader

#: SB3's convolutions need images of this side.
_MIN_IMAGE_SIDE = 36


def flattened(env: gym.Env, *, for_scout: bool = False) -> gym.Env:
    """``env`` with a Tuple flattened, or a Dict's nested parts and, unless it is ``for_scout``, small images."""
    space = env.observation_space
    if isinstance(space, spaces.Tuple):
        env = gym.wrappers.FlattenObservation(env)
    elif isinstance(space, spaces.Dict) and (awkward := [key for key in space if _is_awkward(space[key], for_scout)]):
        flat = spaces.Dict(space.spaces | {key: spaces.flatten_space(space[key]) for key in awkward})
        env = gym.wrappers.TransformObservation(env, partial(_flatten_parts, space, awkward), flat)
    return env


def policy_for(space: gym.Space, *, for_scout: bool = False) -> str:
    """The name of the policy for these observations: ScoutDQN's, or SB3's."""
    if isinstance(space, spaces.Dict):
        return "MultiInputPolicy"
    is_picture = looks_like_picture(space) if for_scout else is_image_space(space) and not _is_awkward(space, for_scout)
    return "CnnPolicy" if is_picture else "MlpPolicy"


def _is_awkward(part: gym.Space, for_scout: bool) -> bool:
    """SB3 takes no nested part of a Dict, and sends each array of bytes with three axes through convolutions."""
    if isinstance(part, spaces.Dict | spaces.Tuple):
        return True
    if for_scout and looks_like_picture(part):
        return False
    return is_image_space(part) and sorted(part.shape or ())[1] < _MIN_IMAGE_SIDE


def _flatten_parts(space: spaces.Dict, keys: list[str], observation: dict[str, Any]) -> dict[str, Any]:
    return observation | {key: spaces.flatten(space[key], observation[key]) for key in keys}


class MasksFromInfo(gym.Wrapper):
    """Offers ``info["action_mask"]`` as ``action_masks()``.

    :param required: Otherwise, every action is legal where that key is missing.
    """

    def __init__(self, env: gym.Env, required: bool = False) -> None:
        super().__init__(env)
        n_actions = int(getattr(env.action_space, "n", 0))
        self._reader = MaskReader(env, n_actions)
        self._fallback = {} if required else {INFO_KEY: np.ones(n_actions, bool)}

    def reset(self, **kwargs: Any) -> Any:
        observation, self._info = self.env.reset(**kwargs)
        self._has_ended = False
        return observation, self._info

    def step(self, action: Any) -> Any:
        result = _, _, terminated, truncated, self._info = self.env.step(action)
        self._has_ended = terminated or truncated
        return result

    def action_masks(self) -> np.ndarray:
        return self._reader.read(self._fallback | self._info, may_be_empty=self._has_ended)
