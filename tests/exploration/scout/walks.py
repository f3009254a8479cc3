"""A scout on a made-up task, with no learner: the task is told who chose each step, and says what it pays."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from sb3_ou_explore.exploration import GREEDY, make_rule
from sb3_ou_explore.exploration.explorer import Explorer


class Walk(NamedTuple):
    """For each step and env: whether it was on an outing, and whether it explored at all."""

    out: np.ndarray
    explored: np.ndarray


def nothing(step, out):
    return 0.0


def walk(pay=nothing, length=50, n_envs=1, steps=20_000, epsilon=0.1, n_states=1, n_actions=2, **kwargs):
    """Go round ``n_states`` states. ``pay(step, out)`` gives the rewards, from which envs are on an outing."""
    explorer = Explorer(make_rule("scout", kwargs), n_actions, n_envs, 0, spaces.Discrete(n_states))
    states = np.arange(steps + n_envs).reshape(-1, n_envs) % n_states
    scout, result = explorer.scout, Walk(*np.zeros((2, steps // n_envs, n_envs), bool))
    for step in range(steps // n_envs):
        actions, _ = explorer.step(epsilon, observations=states[step])
        ended = np.full(n_envs, (step + 1) % length == 0)
        scout.take_note(None, np.maximum(actions, 0), pay(step, scout.is_out), states[step + 1], ended, ended)
        explorer.episode_starts[:], result.out[step], result.explored[step] = ended, scout.is_out, actions != GREEDY
    return result
