"""Filling the workspace with a batch: in kernels from SB3's plain buffers, else from the buffer's own ``sample``."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_ou_explore.deep.compiled.memory import LEARNED
from sb3_ou_explore.deep.compiled.workspace import Workspace
from sb3_ou_explore.deep.mirrored import sampling_change
from sb3_ou_explore.deep.observations import is_normalized
from sb3_ou_explore.deep.replay.replay import Replay
from sb3_ou_explore.deep.replay.sampling import check_action, clipped, has_plain_arrays, is_plain, watch_buffer
from sb3_ou_explore.jit import bind
from sb3_ou_explore.observations import Part, columns_of, parts_of

_UNSCALED = np.zeros(0), np.zeros(0), 0.0, math.inf


class Feed:
    """Make a new one when ``is_current()`` fails."""

    def __init__(self, replay: Replay, space: Workspace, fill: Callable, fill_next: Callable) -> None:
        """``fill`` and ``fill_next`` write observations into the workspace."""
        self._replay, model = replay, replay.agent
        buffer, self._normalizer, self._space = model.replay_buffer, model._vec_normalize_env, space
        self._parts = parts_of(model.policy.observation_space)
        self._fill, self._fill_next = fill, fill_next
        mirrored = not (sampling_change(buffer) or buffer.optimize_memory_usage) and has_plain_arrays(buffer)
        self._sampler = replay.sampler(space.batch) if mirrored or replay.drawer else None
        self.is_current = self._sampler.is_current if self._sampler else watch_buffer(model).holds
        can_gather = self._sampler and self._sampler.mirrors_normalizer and LEARNED not in space.network.classes
        self._gathers = self._bind_gathers(buffer) if can_gather else []

    def _bind_gathers(self, buffer: Any) -> list[tuple[Part, Any]]:
        gathers, space, rows = [], self._space, buffer.rewards.size
        for part, where in zip(self._parts, columns_of(self._parts), strict=True):
            arrays = part.of(buffer.observations), part.of(buffer.next_observations)
            if not all(is_plain(array, rows * part.width) for array in arrays) or arrays[0].dtype != arrays[1].dtype:
                return []
            if len(self._statistics(part)[0]) not in (0, part.width):
                return []
            stored = (array.reshape(rows, part.width) for array in arrays)
            item = space.batch, *stored, space.observations, space.next_observations, where.start
            gathers.append((part, bind(_gather, item, *_UNSCALED, what="the batch sampler")))
        return gathers

    def _statistics(self, part: Part) -> tuple[Any, ...]:
        """``VecNormalize``'s mean, variance, epsilon and clip for this part."""
        normalizer = self._normalizer
        if not is_normalized(normalizer, part.key):
            return _UNSCALED
        moments = part.of(normalizer.obs_rms)
        mean, variance = np.asarray(moments.mean, float).ravel(), np.asarray(moments.var, float).ravel()
        return mean, variance, normalizer.epsilon, normalizer.clip_obs

    def fill(self) -> None:
        if self._sampler is None:
            return self._fill_from_sample()
        self._sampler.draw(*self._replay.horizon())
        for part, gather in self._gathers:
            gather(*self._statistics(part))
        if not self._gathers:
            before, after = self._sampler.observations()
            self._fill_next(after)
            self._fill(before)  # Last, since convolutions keep this pass's values for the gradient.

    def keep_cuts(self) -> None:
        if self._sampler:
            self._sampler.keep_cuts()

    def _fill_from_sample(self) -> None:
        batch, model = self._space.batch, self._replay.agent
        data = model.replay_buffer.sample(len(batch.actions), env=self._normalizer)
        for fill, tensors in ((self._fill, data.observations), (self._fill_next, data.next_observations)):
            fill({key: t.numpy() for key, t in tensors.items()} if isinstance(tensors, dict) else tensors.numpy())
        discounts = (1 - data.dones) * (model.gamma if data.discounts is None else data.discounts)
        batch.actions[:], batch.rewards[:] = data.actions.numpy().ravel(), data.rewards.numpy().ravel()
        batch.discounts[:] = discounts.numpy().ravel()
        batch.next_legal[:] = True
        for action in (batch.actions.min(), batch.actions.max()):
            check_action(action, batch.legal.shape[1])


def _gather(held: Any, mean: np.ndarray, variance: np.ndarray, epsilon: float, clip: float) -> None:
    batch, stored, next_stored, out, next_out, start = held.item
    for row in range(len(out)):
        first, last = batch.firsts[row], batch.lasts[row]
        for i in range(stored.shape[1]):
            before, after = stored[first, i], next_stored[last, i]
            if len(mean):
                spread = math.sqrt(variance[i] + epsilon)
                out[row, start + i] = clipped((before - mean[i]) / spread, clip)
                next_out[row, start + i] = clipped((after - mean[i]) / spread, clip)
            else:
                out[row, start + i], next_out[row, start + i] = before, after
