"""Stepping a ``DummyVecEnv`` without its deep copies, which cost more than a small env and the network together."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

_IMMUTABLE = {bool, int, float, str, np.bool_, np.int64, np.float32, np.float64}


def stepper(env: VecEnv) -> Callable[[np.ndarray], Any]:
    """Return a function that does what ``env.step`` does."""
    if type(env) is DummyVecEnv and env.keys == [None] and "step" not in vars(env) and "step_wait" not in vars(env):
        return partial(_step_dummy, env)
    return env.step


def _step_dummy(env: Any, actions: np.ndarray) -> Any:
    observations, rewards, dones, infos = env.buf_obs[None], env.buf_rews, env.buf_dones, []
    env.actions = actions
    for i, single in enumerate(env.envs):
        observation, rewards[i], terminated, truncated, info = single.step(actions[i])
        dones[i] = terminated or truncated
        env.buf_infos[i] = info
        plain = not info or _IMMUTABLE.issuperset(map(type, info.values()))
        info["TimeLimit.truncated"] = truncated and not terminated
        if terminated or truncated:
            info["terminal_observation"], plain = observation, False
            observation, env.reset_infos[i] = single.reset()
        observations[i] = observation
        infos.append(info.copy() if plain else deepcopy(info))
    return observations.copy(), rewards.copy(), dones.copy(), infos
