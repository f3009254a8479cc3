"""When the scout acts, and which action it takes. The deep and the tabular agents run this code at each step.

An *outing* is a stretch of steps that the scout chooses: a whole episode, or some 1,500 steps or more of an endless
one. Outings keep to the :mod:`share` that it has earned. Between them, ``ou`` explores at credit·ε, and single random
steps at (1 − credit)·ε/2: those tell actions apart, and do not throw an episode away as a burst does.
"""

import math
from typing import NamedTuple

import numpy as np

from sb3_ou_explore.exploration.process import ou_step
from sb3_ou_explore.exploration.rule import GREEDY
from sb3_ou_explore.exploration.scout.contest import TRIAL_STEPS, start_trial
from sb3_ou_explore.exploration.scout.graph import (
    BACKUPS,
    GOES_ON,
    Graph,
    back_up,
    cell_of,
    count,
    forget,
    make_room,
    promise,
    sweep,
)
from sb3_ou_explore.exploration.scout.share import (
    Account,
    credit,
    note_reward,
    note_try,
    outing_share,
)
from sb3_ou_explore.jit import jitable

#: Being this many steps behind the share calls for one more env on an outing.
OWED_PER_ENV = 500.0
#: An episode is an outing if an env is missing. That changes in mid-episode at this much more or less.
PATIENCE = 1.5
#: With no credit left, single random steps get this much of ε.
LAST_RANDOM_STEPS = 0.5
#: Promises closer than this are a tie.
TIE = 1e-7


class Outings(NamedTuple):
    """All that compiled code knows of a scout. ``is_out`` and ``preferences`` have a row for each env."""

    graph: Graph
    account: Account
    is_out: np.ndarray
    preferences: np.ndarray
    #: The mask of an env that has none.
    all_legal: np.ndarray
    decay: float
    rng: np.random.Generator


@jitable
def burst_epsilon(outings: Outings | None, epsilon: float) -> float:
    """The ε that is left for the exploration rule."""
    if outings is None:
        return epsilon
    return credit(outings.account) * epsilon


@jitable
def advise(
    outings: Outings, env: int, key: int, legal: np.ndarray, epsilon: float, episode_start: bool, trust: float = 1.0
) -> int:
    """The scout's action in the cell ``key``, or ``GREEDY`` if it leaves the step to others.

    :param trust: The factor on ``max_share``.
    """
    was_out = outings.is_out[env]
    is_out = _goes_out(outings, env, outing_share(outings.account, epsilon, trust), episode_start)
    if episode_start or is_out != was_out:
        start_trial(outings.account.contest, env, episode_start)
    if was_out and not (is_out or episode_start):  # The scout has brought it here, so what it finds is not its own.
        outings.account.contest.trials[env].burst_steps = TRIAL_STEPS
    if is_out:
        return _most_promising(outings, env, key, legal, outings.decay if was_out and not episode_start else 0.0)
    chance = LAST_RANDOM_STEPS * (epsilon - burst_epsilon(outings, epsilon))
    return _any_legal(legal, outings.rng) if chance and outings.rng.random() < chance else GREEDY


@jitable
def _goes_out(outings: Outings, env: int, share: float, episode_start: bool) -> bool:
    ledger = outings.account.ledger[0]
    ledger.envs_out -= outings.is_out[env]
    missing = math.floor(share * len(outings.is_out)) - ledger.envs_out + ledger.owed / OWED_PER_ENV
    if episode_start or not share or abs(missing) > PATIENCE:
        outings.is_out[env] = share > 0.0 and missing >= 0.0
    ledger.envs_out += outings.is_out[env]
    ledger.owed += share - outings.is_out[env]
    return outings.is_out[env]


@jitable
def _most_promising(outings: Outings, env: int, key: int, legal: np.ndarray, decay: float) -> int:
    make_room(outings.graph)
    cell, preferences = cell_of(outings.graph, key), outings.preferences[env]
    choice, highest = GREEDY, -math.inf
    for action in range(len(legal)):
        preferences[action] = ou_step(preferences[action], decay, outings.rng.standard_normal())
        if legal[action]:
            value = promise(outings.graph, cell, action)
            if value > highest + TIE or (value >= highest - TIE and preferences[action] > preferences[choice]):
                choice, highest = action, max(highest, value)
    return choice


@jitable
def _any_legal(legal: np.ndarray, rng: np.random.Generator) -> int:
    choice, highest = GREEDY, -1.0
    for action in range(len(legal)):
        rank = rng.random()
        if legal[action] and rank > highest:
            choice, highest = action, rank
    return choice


@jitable
def take_note(
    outings: Outings,
    env: int,
    key: int,
    legal: np.ndarray,
    action: int,
    reward: float,
    next_key: int,
    ending: int,
    is_exact: bool = True,
) -> None:
    """Learn from a step, whoever chose it.

    :param is_exact: Whether each cell is one observation.
    """
    graph, account, is_out = outings.graph, outings.account, outings.is_out[env]
    cell = count(graph, key, legal, action, next_key, ending)
    back_up(graph, cell)
    if is_out or credit(account):  # The sweep is most of the scout's time.
        sweep(graph, min(graph.status[0].cells, BACKUPS // len(legal) + 1))
    if is_out:
        note_try(account, graph.tries[cell, action] == 1, is_exact and ending == GOES_ON)
    if note_reward(account, env, is_out, reward, ending != GOES_ON):
        forget(graph)  # What was tried says nothing of the new task.
