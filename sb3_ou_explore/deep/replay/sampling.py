"""Drawing n-step returns from the arrays of SB3's buffers: the batches that ``buffer.sample`` would draw, and masks."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.np.random import generator_core

from sb3_ou_explore.deep.mirrored import NORMALISING
from sb3_ou_explore.deep.replay.batch import Batch
from sb3_ou_explore.deep.replay.flags import FLAG_ARRAYS, MASK_ARRAYS
from sb3_ou_explore.deep.watch import Watch
from sb3_ou_explore.jit import JIT_ENABLED, bind, jitable
from sb3_ou_explore.observations import parts_of

_ARRAYS = "actions", "rewards", "dones", "timeouts"
#: A transition that cannot be learned from is drawn again, at most this many times.
REDRAWS = 1000
_NUMBERS = "?bBhHiIlLqQfd"
_global_bits = np.random.get_bit_generator  # type: ignore[attr-defined]
_next_uint32 = generator_core.next_uint32 if JIT_ENABLED else lambda bits: bits.ctypes.next_uint32(bits.ctypes.state)


class Returns(NamedTuple):
    """How returns differ from those of SB3's ``sample``."""

    masked: bool = False
    #: They go on only while ``follows`` is set, and take rewards as the env gave them, also under ``VecNormalize``.
    flagged: bool = False
    #: They stop before an ``off_policy`` action, and each update says afresh which those are.
    cut: bool = False
    refreshed: bool = False
    stop_at_loops: bool = False


class Stored(NamedTuple):
    """A buffer's arrays, with a row for each transition. Those that the model does not use are empty."""

    actions: np.ndarray
    rewards: np.ndarray
    dones: np.ndarray
    timeouts: np.ndarray
    follows: np.ndarray
    off_policy: np.ndarray
    loops: np.ndarray
    lost: np.ndarray
    legal: np.ndarray
    next_legal: np.ndarray


def is_plain(array: Any, size: int) -> bool:
    """Whether a kernel can read ``array``, and will find ``size`` numbers in it."""
    return (
        type(array) is np.ndarray and array.flags.c_contiguous and array.size == size and array.dtype.char in _NUMBERS
    )


def has_plain_arrays(buffer: Any) -> bool:
    rows = buffer.buffer_size * buffer.n_envs
    return rows < 2**32 and all(is_plain(getattr(buffer, name, None), rows) for name in _ARRAYS)


class Sampler:
    """Fills ``batch`` from the model's buffer. Make a new one when :meth:`is_current` fails."""

    def __init__(self, model: Any, batch: Batch, returns: Returns) -> None:
        self.buffer, self.normalizer, self.batch = model.replay_buffer, model._vec_normalize_env, batch
        buffer, self._bits, self._parts = self.buffer, _global_bits(), parts_of(self.buffer.observation_space)
        if not has_plain_arrays(buffer):
            raise ValueError(f"{type(buffer).__name__} does not keep SB3's arrays; leave replay_buffer_class out.")
        #: Whether the kernels may compute what the normalizer would.
        self.mirrors_normalizer = self.normalizer is None or not NORMALISING.changed(self.normalizer)
        self._scales_rewards = self.normalizer is not None and not returns.flagged
        self._watch, self._refreshes_cuts = watch_buffer(model), returns.refreshed
        rows, n_actions = buffer.rewards.size, batch.legal.shape[1]

        def marks(name: str, is_used: Any, *shape: int) -> np.ndarray:
            return getattr(buffer, name).reshape(rows, *shape) if is_used else np.zeros((0, *shape), bool)

        self._stored = Stored(
            **{name: getattr(buffer, name).reshape(rows) for name in _ARRAYS},
            follows=marks("follows", returns.flagged),
            off_policy=marks("off_policy", returns.cut),
            loops=marks("loops", returns.stop_at_loops),
            lost=marks("lost", returns.flagged or returns.masked),
            legal=marks("legal", returns.masked, n_actions),
            next_legal=marks("next_legal", returns.masked, n_actions),
        )
        batch.legal[:], batch.next_legal[:] = True, True
        item = batch, self._stored, buffer.n_envs, np.random.Generator(self._bits)
        self._draw = bind(_draw, item, 0, 0, 0, 0.0, 0.0, 0.0, what="the batch sampler")

    def is_current(self) -> bool:
        return self._watch.holds() and _global_bits() is self._bits

    def draw(self, n_steps: int, gamma: float) -> None:
        buffer, normalizer, spread, clip = self.buffer, self.normalizer, 1.0, math.inf
        if self._scales_rewards and self.mirrors_normalizer and normalizer.norm_reward:
            spread, clip = math.sqrt(normalizer.ret_rms.var + normalizer.epsilon), normalizer.clip_reward
        self._draw(buffer.size(), buffer.pos, n_steps, gamma, spread, clip)
        if self._scales_rewards and not self.mirrors_normalizer:
            batch, rewards, steps = self.batch, self._stored.rewards, np.arange(n_steps)
            terms = normalizer.normalize_reward(rewards[(batch.firsts[:, None] + buffer.n_envs * steps) % len(rewards)])
            within = buffer.n_envs * steps <= ((batch.lasts - batch.firsts) % len(rewards))[:, None]
            batch.rewards[:] = np.sum(terms * gamma**steps, axis=1, where=within)

    def keep_cuts(self) -> None:
        """Store what the target has found out about the batch's actions."""
        if self._refreshes_cuts:
            self._stored.off_policy[self.batch.firsts] = self.batch.off_policy

    def observations(self) -> tuple[Any, Any]:
        """The batch's first and next observations, as ``buffer.sample`` would give them but in numpy."""
        buffer, batch = self.buffer, self.batch
        firsts, lasts = np.divmod(batch.firsts, buffer.n_envs), np.divmod(batch.lasts, buffer.n_envs)
        before = {part.key: part.of(buffer.observations)[firsts] for part in self._parts}
        after = {part.key: part.of(buffer.next_observations)[lasts] for part in self._parts}
        return tuple(buffer._normalize_obs(each.get(None, each), self.normalizer) for each in (before, after))


def watch_buffer(model: Any) -> Watch:
    """A watch on all that decides how batches are drawn."""
    buffer, methods = model.replay_buffer, ("sample", "_get_samples")
    names = *_ARRAYS, *MASK_ARRAYS, *FLAG_ARRAYS, "observations", "next_observations", *methods
    slots: list[Any] = [(vars(model), name) for name in ("replay_buffer", "_vec_normalize_env", "use_masking")]
    slots += [(vars(buffer), name) for name in names]
    for arrays in (vars(buffer).get("observations"), vars(buffer).get("next_observations")):
        slots += [(arrays, key) for key in arrays] if isinstance(arrays, dict) else []
    return Watch(slots, methods=[(type(buffer), name) for name in methods])


@jitable
def _add_randints(out: np.ndarray, rng: np.random.Generator, bound: int, scale: int) -> None:
    """Add ``scale * np.random.randint(bound, size=len(out))``: 32 bits each, masked, and drawn again if too large."""
    mask = filled = 0
    while mask < bound - 1:
        mask = 2 * mask + 1
    while mask and filled < len(out):
        value = int(_next_uint32(rng.bit_generator)) & mask
        out[filled] += scale * value * (value < bound)
        filled += value < bound


@jitable
def clipped(value: float, limit: float) -> float:
    """``value`` within ±``limit``. NaN stays NaN."""
    return limit if value > limit else -limit if value < -limit else value


@jitable
def _add_return(
    batch: Batch, row: int, stored: Stored, n_envs: int, newest: int, n_steps: int, gamma: float, scaling: tuple
) -> None:
    """Follow the episode from ``batch.firsts[row]`` for at most ``n_steps``, or up to the ``newest`` position."""
    last, total, discount = batch.firsts[row], 0.0, 1.0
    for step in range(n_steps):
        total += discount * clipped(stored.rewards[last] / scaling[0], scaling[1])
        discount *= gamma
        batch.loops[row] = len(stored.loops) > 0 and stored.loops[last]
        if step == n_steps - 1 or stored.dones[last] or stored.timeouts[last] or last // n_envs == newest:
            break
        if batch.loops[row]:
            break
        following = (last + n_envs) % len(stored.rewards)
        if len(stored.follows) and not stored.follows[following]:
            break
        if len(stored.off_policy) and stored.off_policy[following]:
            break
        if len(stored.lost) and stored.lost[following]:
            break
        last = following
    batch.lasts[row], batch.rewards[row] = last, total
    batch.discounts[row] = discount * (1 - stored.dones[last] * (1 - stored.timeouts[last]))


@jitable
def _draw_firsts(firsts: np.ndarray, rng: np.random.Generator, size: int, n_envs: int) -> None:
    for row in range(len(firsts)):
        firsts[row] = 0
    _add_randints(firsts, rng, size, n_envs)  # SB3 draws all the positions, then all the envs.
    _add_randints(firsts, rng, n_envs, 1)


def _draw(held: Any, size: int, position: int, n_steps: int, gamma: float, spread: float, clip: float) -> None:
    batch, stored, n_envs, rng = held.item
    if not 0 < size * n_envs <= len(stored.rewards):
        raise ValueError("The replay buffer is empty; call learn() before train().")
    _draw_firsts(batch.firsts, rng, size, n_envs)
    newest, n_actions = (position - 1) % (len(stored.rewards) // n_envs), batch.legal.shape[1]
    for row in range(len(batch.firsts)):
        redraws = 0
        while len(stored.lost) and stored.lost[batch.firsts[row]]:
            if (redraws := redraws + 1) > REDRAWS:
                raise ValueError(
                    "Every step so far reached a time limit, where the vector env lost its last observation or mask; "
                    "use DummyVecEnv, or have the env end such episodes as terminated."
                )
            _draw_firsts(batch.firsts[row : row + 1], rng, size, n_envs)
        _add_return(batch, row, stored, n_envs, newest, n_steps, gamma, (spread, clip))
        first, last = batch.firsts[row], batch.lasts[row]
        batch.actions[row] = stored.actions[first]
        check_action(batch.actions[row], n_actions)
        if len(stored.legal):
            for action in range(n_actions):
                batch.legal[row, action] = stored.legal[first, action]
                batch.next_legal[row, action] = stored.next_legal[last, action]
            if not batch.legal[row, batch.actions[row]]:
                raise ValueError("With use_masking=True, only learn() may fill the replay buffer: masks are missing.")


@jitable
def check_action(action: int, n_actions: int) -> None:
    if not 0 <= action < n_actions:
        raise RuntimeError("The replay buffer holds an action outside the action space; mend what fills it.")
