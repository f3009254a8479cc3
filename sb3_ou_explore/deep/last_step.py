"""Keeping an episode's last step whole in ``SubprocVecEnv``, whose workers reset an env before we have seen it."""

import sys
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import SubprocVecEnv

from sb3_ou_explore.exploration.masks import METHOD
from sb3_ou_explore.observations import copied

#: Where a step that reached a time limit keeps what ``action_masks()`` said before the reset.
TERMINAL_MASK = "terminal_action_mask"
_INSTALLER = "_keep_last_steps"


def keep_mask(env: gym.Env, info: dict[str, Any]) -> None:
    """Put the env's present mask into ``info``."""
    info[TERMINAL_MASK] = copied(env.get_wrapper_attr(METHOD)())


class _Step:
    """An env's ``step``. At an episode's end it copies what the reset may overwrite, and asks for the mask."""

    asks_masks = False

    def __init__(self, env: gym.Env) -> None:
        self.env, self.step = env, env.step

    def __call__(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.step(action)
        if terminated or truncated:
            observation, info = copied(observation), copied(info)
            if self.asks_masks and not terminated:
                keep_mask(self.env, info)
        return observation, reward, terminated, truncated, info


def keep_last_steps(env: SubprocVecEnv, asks_masks: bool) -> None:
    """Have each worker's env step through :class:`_Step` from now on."""
    env.set_attr(_INSTALLER, _install)
    env.env_method(_INSTALLER, asks_masks)


def _install(asks_masks: bool) -> None:
    # A worker will call a function that we send it, but has no way to pass it the env. So we read its variable.
    env = sys._getframe(1).f_locals.get("env")
    if isinstance(env, gym.Env):
        step = env.step if isinstance(env.step, _Step) else _Step(env)
        step.asks_masks, vars(env)["step"] = asks_masks, step
