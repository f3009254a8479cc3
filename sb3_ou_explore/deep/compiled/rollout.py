"""Stepping and storing without SB3's deep copies, which cost more than a small env and the network together."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

_IMMUTABLE = {bool, int, float, str, np.bool_, np.int64, np.float32, np.float64}


def store(model: Any, buffer: Any, actions: Any, new_obs: Any, rewards: Any, dones: Any) -> bool:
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
    inner = env.unwrapped
    if type(inner) is not DummyVecEnv or inner.keys != [None] or "step_wait" in vars(inner):
        return env.step
    step_wait = partial(_step_wait, inner)

    def step(actions: np.ndarray) -> Any:
        inner.step_wait = step_wait  # type: ignore[method-assign]  # So that wrappers such as VecNormalize gain too.
        try:
            return env.step(actions)
        finally:
            del inner.step_wait

    return step


def _step_wait(env: Any) -> Any:
    observations, rewards, dones, infos = env.buf_obs[None], env.buf_rews, env.buf_dones, []
    for i, single in enumerate(env.envs):
        observation, rewards[i], terminated, truncated, info = single.step(env.actions[i])
        dones[i] = terminated or truncated
        env.buf_infos[i], empty = info, not info
        info["TimeLimit.truncated"] = truncated and not terminated
        if terminated or truncated:
            info["terminal_observation"], empty = observation, False
            observation, env.reset_infos[i] = single.reset()
        observations[i] = observation
        infos.append(info.copy() if empty else _copied(info))
    return observations.copy(), rewards.copy(), dones.copy(), infos


def _copied(value: Any) -> Any:
    """``deepcopy``, quick for what infos usually hold."""
    if type(value) is dict:
        return {key: item if type(item) in _IMMUTABLE else _copied(item) for key, item in value.items()}
    return value.copy() if type(value) is np.ndarray and value.dtype != object else deepcopy(value)
