"""An agent's replay. The transitions stay in ``agent.replay_buffer``, which anyone may write to or replace."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.utils import obs_as_tensor

from sb3_ou_explore.deep.mirrored import adding_change
from sb3_ou_explore.deep.replay.batch import Batch, Sample, empty_batch
from sb3_ou_explore.deep.replay.flags import add_flags, add_masks, clear_flags
from sb3_ou_explore.deep.replay.sampling import Returns, Sampler
from sb3_ou_explore.deep.replay.steps import Step, write_step
from sb3_ou_explore.mirrors import users_own


class Owner(Protocol):
    """What a replay reads of its agent, afresh each time."""

    replay_buffer: Any
    policy: Any
    use_masking: Any
    gamma: float
    n_steps: int
    _vec_normalize_env: Any


class Replay:
    """OUDQN's and OUQRDQN's: SB3's batches, with masks if the agent has them."""

    #: Whether NaN and infinite observations and rewards are refused. SB3 takes them.
    needs_finite = False

    def __init__(self, agent: Owner) -> None:
        self.agent = agent
        self._buffer: Any = None
        self._sampler: Sampler | None = None
        #: Where our last write left the buffer, and whether the next step goes on from it.
        self._position, self._was_full, self._continues = 0, False, False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sampler": None}

    @property
    def drawer(self) -> str | None:
        """What the user chose that has to draw its own batches, or None if the buffer's ``sample`` will do."""
        return "use_masking=True" if self.agent.use_masking else None

    def horizon(self) -> tuple[int, float]:
        """The most steps in a return, and their discount."""
        buffer = self.agent.replay_buffer
        return (buffer.n_steps, buffer.gamma) if isinstance(buffer, NStepReplayBuffer) else (1, self.agent.gamma)

    def returns(self) -> Returns:
        return Returns(masked=bool(self.agent.use_masking))

    def adopt(self, buffer: Any) -> None:
        """Check a buffer, and give it the arrays that it lacks."""
        if who := self.drawer:
            _refuse_own_sampling(buffer, who)
            if self.agent.use_masking:
                add_masks(buffer)
            add_flags(buffer)
        self._mirrors_add = not (adding_change(buffer) or buffer.optimize_memory_usage)
        if buffer is not self._buffer:
            self._take_in(buffer, np.arange(buffer.size()))
            self._buffer, self._position, self._was_full, self._continues = buffer, buffer.pos, buffer.full, False

    def catch_up(self, buffer: Any) -> None:
        """Take in what others have written since we last did."""
        if buffer is not self._buffer:
            self.adopt(buffer)
        elif buffer.pos != self._position or buffer.full != self._was_full:
            has_lapped = buffer.pos >= self._position and buffer.full != self._was_full
            count = buffer.size() if has_lapped or buffer.full < self._was_full else buffer.pos - self._position
            count = min(buffer.size(), count if count >= 0 else count + buffer.buffer_size)
            positions = (buffer.pos - 1 - np.arange(count)) % buffer.buffer_size
            self._take_in(buffer, positions)
            clear_flags(buffer, positions)
            self._position, self._was_full, self._continues = buffer.pos, buffer.full, False

    def _take_in(self, buffer: Any, positions: np.ndarray) -> None:
        """Called with transitions that did not come through :meth:`add`."""

    def cut(self, *, interrupted: bool) -> None:
        """The envs were reset, so the next step does not go on from the last.

        :param interrupted: We reset them unasked. SB3's n-step returns, which stop only at an end, then get one.
        """
        self._continues, buffer = False, self._buffer
        if interrupted and isinstance(buffer, NStepReplayBuffer) and buffer.size():
            goes_on = buffer.dones[buffer.pos - 1] == 0
            buffer.timeouts[buffer.pos - 1, goes_on] = buffer.dones[buffer.pos - 1, goes_on] = 1

    def can_write(self, buffer: Any, n_envs: int) -> bool:
        """Whether :meth:`add` needs no ``store`` to do what the buffer's own ``add`` would."""
        return buffer is self._buffer and self._mirrors_add and buffer.n_envs == n_envs and "add" not in vars(buffer)

    def add(self, buffer: Any, step: Step, loops: Any = False, store: Callable[[], None] | None = None) -> None:
        """Store a step with its flags.

        :param loops: For each env, whether the step closed a loop.
        :param store: Does the buffer's part, where others' code has to run.
        """
        self.catch_up(buffer)
        position = buffer.pos
        if store:
            store()
            if self.drawer and buffer.pos != (position + 1) % buffer.buffer_size:
                raise ValueError(
                    f"{type(buffer).__name__}.add did not store exactly one step, so masks and flags cannot be kept "
                    "beside it; leave replay_buffer_class out, or use OUDQN without use_masking."
                )
        try:
            self._write(buffer, position, step, loops, store is None)
        except KeyboardInterrupt:  # Half of a new transition over an old one would be one that never happened.
            self._write(buffer, position, step, loops, store is None)
            raise
        self._continues = True

    def _write(self, buffer: Any, position: int, step: Step, loops: Any, whole: bool) -> None:
        if whole:
            write_step(buffer, position, step)
        if self.drawer:
            buffer.follows[position], buffer.off_policy[position] = self._continues, step.explored
            buffer.loops[position], buffer.lost[position] = loops, step.lost
            if step.legal is not None:
                buffer.legal[position], buffer.next_legal[position] = step.legal, step.next_legal
        self._position, self._was_full = buffer.pos, buffer.full

    def sampler(self, batch: Batch) -> Sampler:
        """What fills ``batch`` from the agent's buffer."""
        self.adopt(self.agent.replay_buffer)
        return Sampler(self.agent, batch, self.returns())

    def samples(self, count: int, batch_size: int) -> Iterator[Sample]:
        """Draw ``count`` batches, one for each update."""
        sampler, policy = self._sampler, self.agent.policy
        if sampler is None or len(sampler.batch.actions) != batch_size or not sampler.is_current():
            sampler = self._sampler = self.sampler(empty_batch(batch_size, int(policy.action_space.n)))
        for _ in range(count):
            sampler.draw(*self.horizon())
            before, after = (obs_as_tensor(each, policy.device) for each in sampler.observations())
            yield Sample(before, sampler.batch, after)
            sampler.keep_cuts()


def _refuse_own_sampling(buffer: Any, who: str) -> None:
    """``who`` has to know which transitions a batch holds, and a buffer's ``sample`` does not say."""
    if isinstance(buffer, HerReplayBuffer):
        raise ValueError(f"{who} does not work with HerReplayBuffer; for HER, use OUDQN without use_masking.")
    if buffer.optimize_memory_usage:
        raise ValueError(f"{who} does not work with optimize_memory_usage=True; pass a smaller buffer_size instead.")
    for name in ("sample", "_get_samples"):
        if users_own(getattr(buffer, name)):
            raise ValueError(
                f"{who} draws its own batches, so {type(buffer).__name__}.{name} would never run; leave "
                "replay_buffer_class out, or use OUDQN without use_masking."
            )
