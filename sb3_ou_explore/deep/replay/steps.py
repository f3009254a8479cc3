"""One step of all the envs, as it truly was, and writing it to a replay buffer."""

from typing import Any, NamedTuple

import numpy as np


class Step(NamedTuple):
    """Each field has a row for each env. Observations and rewards are the env's own, and not ``VecNormalize``'s."""

    observations: Any
    actions: np.ndarray
    #: Whether the action was the rule's, and not the greedy one.
    explored: np.ndarray
    rewards: np.ndarray
    #: With the reward noise.
    stored_rewards: np.ndarray
    #: Where an episode ended, its last observation and not the next episode's first.
    next_observations: Any
    #: Whether an episode ended, and whether that was by a time limit only.
    ended: np.ndarray
    time_limits: np.ndarray
    #: The masks of both observations, or None without masking.
    legal: Any = None
    next_legal: Any = None
    #: Whether a reset has lost the next observation or its mask. One bool may stand for all envs.
    lost: Any = False


def write_step(buffer: Any, position: int, step: Step) -> None:
    """What ``add`` does in SB3's plain and Dict buffers. Doing it twice is the same as doing it once."""
    observations = buffer.observations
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
    if position + 1 == buffer.buffer_size:
        buffer.full = True
    buffer.pos = (position + 1) % buffer.buffer_size


def _place(stored: np.ndarray, position: int, values: np.ndarray) -> Any:
    """A Discrete observation has an axis of its own in the buffer. Any other misfit must raise, as in SB3."""
    return position if values.ndim == stored.ndim - 1 else (position, ..., 0)
