"""The arrays that a tabular agent consists of, as compiled code sees them."""

from typing import Any, NamedTuple

import numpy as np

#: Fixed during ``learn``. An agent leaves at zero the fields that it has no use for.
SETTINGS = np.dtype(
    [
        ("gamma", "f8"),
        ("learning_rate", "f8"),
        ("reward_noise", "f8"),
        ("horizon", "i8"),  # Episodes are cut, and V is 0, after this many steps; 0 for never.
        ("ucb_horizon", "f8"),  # The H of UCB's step size; 0 selects plain Q-learning.
        ("bonus", "f8"),  # The bonus on a first visit is this,
        ("relative_bonus", "f8"),  # plus this share of max_value.
        ("adapt_max_value", "?"),
        ("first_of_ties", "?"),
        ("explore_others", "?"),  # An exploring step never takes the greedy action.
    ],
    align=True,
)

#: What changes from step to step, beside the tables.
PROGRESS = np.dtype(
    [
        ("steps", "i8"),
        ("explored", "i8"),
        ("episodes", "i8"),
        ("state", "i8"),  # NO_STATE between episodes.
        ("step", "i8"),  # Within the episode.
        ("episode_return", "f8"),
        ("discounted_return", "f8"),
        ("discount", "f8"),
        ("max_value", "f8"),
    ],
    align=True,
)
NO_STATE = -1

EPISODE = np.dtype([("return", "f8"), ("length", "i8")], align=True)


class Learner(NamedTuple):
    """``q`` and ``counts`` have the shape (tables, states, actions); the two records are arrays of length one."""

    q: np.ndarray
    counts: np.ndarray
    visits: np.ndarray
    settings: Any
    progress: Any
    tie_rng: np.random.Generator
    noise_rng: np.random.Generator
