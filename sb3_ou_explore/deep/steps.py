"""One step of all the envs, as it truly was, and writing it to a replay buffer."""

from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.observations import copied


class Step(NamedTuple):
    """Each field has a row for each env. Observations and rewards are the env's own, and not ``VecNormalize``'s."""

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    #: With the reward noise.
    stored_rewards: np.ndarray
    #: Where an episode ended, its last observation and not the next episode's first.
    next_observations: Any
    #: Whether an episode ended, and whether that was by a time limit only.
    ended: np.ndarray
    time_limits: np.ndarray
    #: The buffer's mask arrays, or None without masking.
    legal: Any
    next_legal: Any
    stands_in: Any


def time_limits(infos: Any) -> np.ndarray:
    return np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)


def reached_observations(observations: Any, ended: list[int], infos: Any, normalizer: Any) -> Any:
    """A copy of ``observations`` in which each env that ``ended`` has its terminal observation."""
    reached = copied(observations)
    for env in ended:
        if (last := infos[env].get("terminal_observation")) is None:
            continue
        if isinstance(reached, dict):
            last = last if normalizer is None else normalizer.unnormalize_obs(last)
            for key, array in reached.items():
                array[env] = last[key]
        else:
            reached[env] = last if normalizer is None else normalizer.unnormalize_obs(last)
    return reached


def add_step(buffer: Any, step: Step) -> None:
    """What ``add`` does in SB3's plain and Dict buffers."""
    position, observations = buffer.pos, buffer.observations
    if isinstance(observations, dict):
        for key, array in observations.items():
            where = _place(array, position, step.observations[key])
            array[where], buffer.next_observations[key][where] = step.observations[key], step.next_observations[key]
    else:
        where = _place(observations, position, step.observations)
        observations[where], buffer.next_observations[where] = step.observations, step.next_observations
    buffer.actions[position, :, 0], buffer.rewards[position] = step.actions, step.stored_rewards
    buffer.dones[position] = step.ended
    buffer.timeouts[position] = step.time_limits if buffer.handle_timeout_termination else 0.0
    buffer.pos = position + 1
    if buffer.pos == buffer.buffer_size:
        buffer.full, buffer.pos = True, 0


def _place(stored: np.ndarray, position: int, values: np.ndarray) -> Any:
    """A Discrete observation has an axis of its own in the buffer. Any other misfit must raise, as in SB3."""
    return position if values.ndim == stored.ndim - 1 else (position, ..., 0)


def add_marks(buffer: Any, position: int, step: Step) -> None:
    """Put the masks, if there are any, beside the step that was just added at ``position``."""
    if buffer.pos != (position + 1) % buffer.buffer_size:
        raise ValueError(
            f"{type(buffer).__name__}.add did not store exactly one step, so masks and flags cannot be kept beside it; "
            "leave replay_buffer_class out, or use OUDQN without use_masking."
        )
    if step.legal is not None:
        buffer.legal[position], buffer.next_legal[position] = step.legal, step.next_legal
        buffer.stands_in[position] = step.stands_in
