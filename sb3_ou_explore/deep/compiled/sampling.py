"""Filling the workspace's batch from a replay buffer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.np.random.generator_core import next_uint32
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ou_explore.deep.compiled.watch import Watch
from sb3_ou_explore.deep.compiled.workspace import Batch
from sb3_ou_explore.jit import bind, jitable

_ARRAYS = "observations", "next_observations", "actions", "rewards", "dones", "timeouts"
_METHODS = "sample", "_get_samples"
_NO_STATISTICS = np.zeros(0)
_global_bits = np.random.get_bit_generator  # type: ignore[attr-defined]


class Sampler:
    """Draws the batches that ``buffer.sample`` would: in a kernel for SB3's two plain buffers, else by calling it."""

    def __init__(self, model: Any, batch: Batch) -> None:
        buffer, self._normalizer, self._batch = model.replay_buffer, model._vec_normalize_env, batch
        self._buffer, self._bits = buffer, _global_bits()
        slots = [(vars(model), "replay_buffer"), (vars(model), "_vec_normalize_env")]
        self._watch = Watch(slots + [(vars(buffer), name) for name in _ARRAYS + _METHODS])
        self._gather: Callable[..., None] | None = None
        if self._can_read_directly():
            rows = buffer.buffer_size * buffer.n_envs
            flat = [getattr(buffer, name).reshape(rows, -1) for name in _ARRAYS]
            picks = np.zeros(len(batch.actions), np.int64)
            item = batch, picks, np.random.Generator(self._bits), buffer.n_envs, *flat
            self._gather = bind(_gather, item, 0, 0, 0, 0.0, *self._statistics(), what="the batch sampler")

    def _can_read_directly(self) -> bool:
        buffer, normalizer = self._buffer, self._normalizer
        # The type must be exact: the HER and Dict buffers, and users' own, subclass ReplayBuffer.
        if type(buffer) not in (ReplayBuffer, NStepReplayBuffer) or buffer.optimize_memory_usage:
            return False
        arrays, rows = [getattr(buffer, name) for name in _ARRAYS], buffer.buffer_size * buffer.n_envs
        widths = [self._batch.observations.shape[1]] * 2 + [1] * 4
        return (
            vars(buffer).keys().isdisjoint(_METHODS)
            and rows < 2**32
            and [array.size for array in arrays] == [rows * width for width in widths]
            and all(type(a) is np.ndarray and a.flags.c_contiguous and a.dtype.char in "?bBhHiIlLqQfd" for a in arrays)
            and (normalizer is None or type(normalizer) is VecNormalize)
            and len(self._statistics()[0]) in (0, widths[0])
        )

    def _statistics(self) -> tuple[Any, ...]:
        """The observations' mean, spread and clip, then the rewards' spread and clip."""
        normalizer = self._normalizer
        observations, rewards = (_NO_STATISTICS, _NO_STATISTICS, math.inf), (1.0, math.inf)
        if normalizer is not None and normalizer.norm_obs:
            spread = np.sqrt(normalizer.obs_rms.var + normalizer.epsilon, dtype=float).ravel()
            observations = np.asarray(normalizer.obs_rms.mean, float).ravel(), spread, float(normalizer.clip_obs)
        if normalizer is not None and normalizer.norm_reward:
            rewards = math.sqrt(normalizer.ret_rms.var + normalizer.epsilon), float(normalizer.clip_reward)
        return *observations, *rewards

    def is_current(self) -> bool:
        return self._watch.holds() and _global_bits() is self._bits

    def sample(self, gamma: float) -> None:
        buffer, batch = self._buffer, self._batch
        if self._gather:
            n_steps, gamma = (buffer.n_steps, buffer.gamma) if type(buffer) is NStepReplayBuffer else (1, gamma)
            self._gather(buffer.size(), buffer.pos, n_steps, gamma, *self._statistics())
            return
        data = buffer.sample(len(batch.actions), env=self._normalizer)
        discounts = (1 - data.dones) * (gamma if data.discounts is None else data.discounts)
        tensors = data.observations, data.next_observations, data.actions, data.rewards, discounts
        for array, tensor in zip(batch, tensors, strict=True):
            array[...] = tensor.numpy().reshape(array.shape)


@jitable
def _add_randints(out: np.ndarray, rng: np.random.Generator, bound: int, scale: int) -> None:
    """Add ``scale * np.random.randint(bound, size=len(out))``: 32 bits each, masked, and drawn again if too large."""
    mask = filled = 0
    while mask < bound - 1:
        mask = 2 * mask + 1
    while mask and filled < len(out):
        value = int(next_uint32(rng.bit_generator)) & mask
        out[filled] += scale * value * (value < bound)
        filled += value < bound


@jitable
def _clipped(value: float, limit: float) -> float:
    return limit if value > limit else -limit if value < -limit else value


def _gather(
    held: Any,
    size: int,
    position: int,
    n_steps: int,
    gamma: float,
    mean: np.ndarray,
    spread: np.ndarray,
    clip: float,
    reward_spread: float,
    reward_clip: float,
) -> None:
    batch, picks, rng, n_envs, observations, next_observations, actions, rewards, dones, timeouts = held.item
    if not 0 < size * n_envs <= len(rewards):
        raise ValueError("The replay buffer is empty; call learn() before train().")
    picks[:] = 0
    _add_randints(picks, rng, size, n_envs)  # SB3 draws all the positions, then all the envs.
    _add_randints(picks, rng, n_envs, 1)
    newest = (position - 1) % (len(rewards) // n_envs)
    for row in range(len(picks)):
        first = last = picks[row]
        total, discount = 0.0, 1.0
        for step in range(n_steps):
            total += discount * _clipped(rewards[last, 0] / reward_spread, reward_clip)
            discount *= gamma
            if step == n_steps - 1 or dones[last, 0] or timeouts[last, 0] or last // n_envs == newest:
                break
            last = (last + n_envs) % len(rewards)
        batch.actions[row], batch.rewards[row] = actions[first, 0], total
        batch.discounts[row] = discount * (1 - dones[last, 0] * (1 - timeouts[last, 0]))
        for i in range(observations.shape[1]):
            if len(mean):
                batch.observations[row, i] = _clipped((observations[first, i] - mean[i]) / spread[i], clip)
                batch.next_observations[row, i] = _clipped((next_observations[last, i] - mean[i]) / spread[i], clip)
            else:
                batch.observations[row, i] = observations[first, i]
                batch.next_observations[row, i] = next_observations[last, i]
