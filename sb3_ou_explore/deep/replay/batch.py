"""What an update learns from."""

from typing import Any, NamedTuple

import numpy as np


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
    #: Whether the last transition closed a loop.
    loops: np.ndarray
    #: Written by ScoutDQN's update, for the first transition.
    off_policy: np.ndarray


class Sample(NamedTuple):
    """A batch with the observations before and after each return, as tensors on the policy's device."""

    observations: Any
    batch: Batch
    next_observations: Any


def empty_batch(size: int, n_actions: int) -> Batch:
    """A batch in which every action is legal."""
    firsts, lasts, actions = np.zeros((3, size), np.int64)
    rewards, discounts = np.zeros((2, size), np.float32)
    legal, next_legal = np.ones((2, size, n_actions), bool)
    return Batch(firsts, lasts, actions, rewards, discounts, legal, next_legal, *np.zeros((2, size), bool))
