"""The arrays that a tabular agent consists of, as compiled code sees them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.exploration.scout.outings import Outings
from sb3_ou_explore.jit import fields

#: The settings that the steps of every agent read, with their defaults. An agent adds those of its own update.
SETTINGS: dict[str, float] = {
    "reward_noise": 0.0,
    "horizon": 0,  # Episodes are cut, and V is 0, after this many steps; 0 for never.
    "first_of_ties": False,
    "explore_others": False,  # An exploring step never takes the greedy action.
}

#: What changes from step to step, beside the tables.
PROGRESS = fields(
    steps=np.int64,
    explored=np.int64,
    episodes=np.int64,
    state=np.int64,  # NO_STATE between episodes.
    step=np.int64,  # Within the episode.
    episode_return=float,
    discounted_return=float,
    discount=float,
    max_value=float,
)
NO_STATE = -1

EPISODE = np.dtype([("return", "f8"), ("length", "i8")], align=True)


class Learner(NamedTuple):
    """``q`` and ``counts`` have the shape (tables, states, actions); the two records are arrays of length one."""

    q: np.ndarray
    counts: np.ndarray
    visits: np.ndarray
    #: The legal actions of each state as last seen, of shape (states, actions); None with masking off.
    masks: np.ndarray | None
    stand_in: np.ndarray
    #: None unless the rule is the scout.
    outings: Outings | None
    settings: Any
    progress: Any
    tie_rng: np.random.Generator
    noise_rng: np.random.Generator


class Transition(NamedTuple):
    """One step, as an agent learns from it."""

    state: int
    action: int
    #: With any noise, and without.
    reward: float
    clean_reward: float
    next_state: int
    #: Nothing follows: the episode has terminated or reached the agent's horizon. A time limit does not count.
    last: bool


Update = Callable[[Learner, Transition], None]
