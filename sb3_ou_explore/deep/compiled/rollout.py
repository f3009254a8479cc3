"""Stepping and storing without SB3's deep copies, which cost more than a small env and the network together."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

_IMMUTABLE = {bool, int, float, str, np.bool_, np.int64, np.float32, np.float64}


def store(model: Any, buffer: Any, actions: Any, new_obs: Any, rewards: Any, dones: Any, infos: list[Any]) -> bool:
    """Do what SB3's ``_store_transition`` does at a step that ends no episode, or return False."""
    plain = type(buffer) in (ReplayBuffer, NStepReplayBuffer) and "add" not in vars(buffer)
    if not plain or buffer.optimize_memory_usage or buffer.n_envs != len(dones) or True in dones.tolist():
        return False
    if (normalizer := model._vec_normalize_env) is None:
        before = model._last_original_obs = model._last_obs
        after = new_obs
    else:
        before, after, rewards = model._last_original_obs, normalizer.old_obs.copy(), normalizer.old_reward
        model._last_original_obs = after
    model._last_obs, position = new_obs, buffer.pos
    where = (position, ..., 0) if after.ndim == 1 else position  # A Discrete observation has an axis of its own there.
    buffer.observations[where], buffer.next_observations[where] = before, after
    buffer.actions[position, :, 0], buffer.rewards[position] = actions, rewards
    buffer.dones[position] = buffer.timeouts[position] = 0
    buffer.pos = (position + 1) % buffer.buffer_size
    buffer.full = buffer.full or buffer.pos == 0
    return True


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
