"""What we keep beside SB3's replay buffers, and the batches that are drawn from them.

The extra arrays are attributes of the buffer, so they are saved with it, and stock SB3 still opens the file:

``follows``
    The transition goes on from the one before it, with no reset by ``learn`` between them.
``off_policy``
    Its action was not the greedy one, when last looked at. ScoutDQN's returns stop before it.
``loops``
    It led back to an observation that the episode had seen, in a task that hides state. Returns stop after it.
``legal``, ``next_legal``
    The action masks of the observation and of the next one.
``stands_in``
    The next mask is unknown, so the value of the observation stands in for that of the next one.
"""

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import HerReplayBuffer

from sb3_ou_explore.deep.mirrored import users_own

FLAG_ARRAYS = "follows", "off_policy", "loops"
MASK_ARRAYS = "legal", "next_legal", "stands_in"


class Batch(NamedTuple):
    """Returns of one or more steps, a row each, without their observations."""

    #: The first and the last transition, each as position × n_envs + env.
    firsts: np.ndarray
    lasts: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    #: The discount of the bootstrapped value; 0 at a true end.
    discounts: np.ndarray
    legal: np.ndarray
    next_legal: np.ndarray
    stands_in: np.ndarray
    #: Whether the last transition closed a loop.
    loops: np.ndarray
    #: Written by ScoutDQN's target, for the first transition.
    off_policy: np.ndarray


def empty_batch(size: int, n_actions: int) -> Batch:
    """A batch in which every action is legal."""
    firsts, lasts, actions = np.zeros((3, size), np.int64)
    rewards, discounts = np.zeros((2, size), np.float32)
    legal, next_legal = np.ones((2, size, n_actions), bool)
    return Batch(firsts, lasts, actions, rewards, discounts, legal, next_legal, *np.zeros((3, size), bool))


def add_flags(buffer: Any) -> None:
    """Give the buffer its flags. Transitions that it already holds give one-step returns."""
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
    buffer.stands_in = np.zeros(buffer.rewards.shape, bool)


def refuse_buffer(buffer: Any, who: str) -> None:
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


def refuse_other_envs(buffer: Any, n_envs: int) -> None:
    """SB3's ``add`` would fail on an array's shape."""
    if buffer.n_envs != n_envs and not users_own(buffer.add):
        raise ValueError(
            f"The replay buffer was made for {buffer.n_envs} envs, and the model has {n_envs}; load the model with "
            f"{buffer.n_envs} envs, or go on without load_replay_buffer."
        )
