"""The arrays that we keep beside SB3's in a replay buffer, with a row for each transition.

They are attributes of the buffer, so they are saved with it, and stock SB3 still opens the file:

``follows``
    The transition goes on from the one before it: the env was not reset, and nobody else wrote between them.
``off_policy``
    Its action was not the greedy one, when last looked at. ScoutDQN's returns stop before it.
``loops``
    It led back to an observation that the episode had seen, in a task that hides state. Returns stop after it.
``lost``
    A reset at a time limit lost its next observation or that one's mask. It is not learned from.
``legal``, ``next_legal``
    The action masks of the observation and of the next one.
"""

from typing import Any

import numpy as np

FLAG_ARRAYS = "follows", "off_policy", "loops", "lost"
MASK_ARRAYS = "legal", "next_legal"


def add_flags(buffer: Any) -> None:
    """Give the buffer its flags. Transitions that it already holds give one-step returns."""
    if "stands_in" in vars(buffer):  # Its name in buffers saved with models of formats 3 and 4.
        buffer.lost = vars(buffer).pop("stands_in")
    for name in FLAG_ARRAYS:
        if not hasattr(buffer, name):
            setattr(buffer, name, np.zeros(buffer.rewards.shape, bool))


def add_masks(buffer: Any) -> None:
    """Give the buffer its mask arrays, which is possible only while it is empty."""
    if hasattr(buffer, "legal"):
        return
    if buffer.size():
        raise ValueError(
            "use_masking=True needs the action masks of the transitions in the replay buffer, which was filled "
            "without them; start from an empty buffer, or pass use_masking=False."
        )
    shape = *buffer.rewards.shape, int(buffer.action_space.n)
    buffer.legal, buffer.next_legal = np.zeros(shape, bool), np.zeros(shape, bool)


def clear_flags(buffer: Any, positions: np.ndarray) -> None:
    """Forget what was noted of the transitions that used to be at these positions."""
    for name in (*FLAG_ARRAYS, *MASK_ARRAYS):
        if hasattr(buffer, name):
            getattr(buffer, name)[positions] = False
