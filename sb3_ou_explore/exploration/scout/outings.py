"""When the scout acts, and which action it takes. The deep and the tabular agents run this code at each step.

An *outing* is a stretch of steps that the scout chooses: a whole episode, or some 1,500 steps or more of an endless
one. Of all steps, outings get the share

    min(max_share, ε·(1 + eagerness·d·max(0, 1 − s/0.2)))

The *discovery rate* d is the recent share of the scout's steps that tried an action for the first time in its cell.
The *shaping rate* s is the recent share of the other steps that paid an unfamiliar reward. A reward of many values
shows the way by itself, and the learner follows it sooner without the scout's detours.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.exploration.process import ou_step
from sb3_ou_explore.exploration.rule import GREEDY
from sb3_ou_explore.exploration.scout.graph import BACKUPS, Graph, back_up, cell_of, count, make_room, promise, sweep
from sb3_ou_explore.exploration.shaping import FULL_SHAPING, note_reward
from sb3_ou_explore.jit import fields, jitable

#: The discovery rate is a moving average over about this many steps, and starts here.
WINDOW, FIRST_DISCOVERY_RATE = 300, 0.2
#: Being this many steps behind the share calls for one more env on an outing.
OWED_PER_ENV = 500.0
#: An episode is an outing if over half an env is missing. That changes in mid-episode at this much more or less.
PATIENCE = 1.5
#: Promises closer than this are a tie.
TIE = 1e-7

#: ``owed`` is the sum of the share so far, less the scout's steps. ``envs_out`` are on an outing.
LEDGER = fields(owed=float, discovery_rate=float, shaping_rate=float, envs_out=np.int64, new_rewards=np.int64)


class Outings(NamedTuple):
    """All that compiled code knows of a scout. ``is_out`` and ``preferences`` have a row for each env."""

    graph: Graph
    ledger: Any
    known_rewards: np.ndarray
    is_out: np.ndarray
    preferences: np.ndarray
    #: The mask of an env that has none.
    all_legal: np.ndarray
    decay: float
    max_share: float
    eagerness: float
    trust_shaping: bool
    rng: np.random.Generator


@jitable
def advise(
    outings: Outings, env: int, key: int, legal: np.ndarray, epsilon: float, episode_start: bool, trust: float = 1.0
) -> int:
    """The scout's action in the cell ``key``, or ``GREEDY`` if ``env`` is not on an outing.

    :param trust: The factor on ``max_share``.
    """
    was_out = outings.is_out[env] and not episode_start
    if not _goes_out(outings, env, epsilon, episode_start, trust):
        return GREEDY
    make_room(outings.graph)
    cell, preferences = cell_of(outings.graph, key), outings.preferences[env]
    choice, highest = GREEDY, -math.inf
    for action in range(len(legal)):
        decay = outings.decay if was_out else 0.0
        preferences[action] = ou_step(preferences[action], decay, outings.rng.standard_normal())
        if legal[action]:
            value = promise(outings.graph, cell, action)
            if value > highest + TIE or (value >= highest - TIE and preferences[action] > preferences[choice]):
                choice, highest = action, max(highest, value)
    return choice


@jitable
def _goes_out(outings: Outings, env: int, epsilon: float, episode_start: bool, trust: float) -> bool:
    ledger = outings.ledger[0]
    need = ledger.discovery_rate * max(0.0, 1.0 - ledger.shaping_rate / FULL_SHAPING)
    share = min(trust * outings.max_share, epsilon * (1.0 + outings.eagerness * need))
    ledger.envs_out -= outings.is_out[env]
    missing = share * len(outings.is_out) - ledger.envs_out + ledger.owed / OWED_PER_ENV
    if episode_start or not share or abs(missing - 0.5) > PATIENCE:
        outings.is_out[env] = share > 0.0 and missing > 0.5
    ledger.envs_out += outings.is_out[env]
    ledger.owed += share - outings.is_out[env]
    return outings.is_out[env]


@jitable
def take_note(outings: Outings, env: int, key: int, legal: np.ndarray, action: int, next_key: int, ending: int) -> None:
    """Learn from a step, whoever chose it."""
    graph, ledger = outings.graph, outings.ledger[0]
    cell = count(graph, key, legal, action, next_key, ending)
    back_up(graph, cell)
    sweep(graph, min(graph.status[0].cells, BACKUPS // len(legal) + 1))
    if outings.is_out[env]:
        ledger.discovery_rate += ((graph.tries[cell, action] == 1) - ledger.discovery_rate) / WINDOW


@jitable
def note_shaping(outings: Outings, env: int, reward: float) -> None:
    if outings.trust_shaping and not outings.is_out[env]:
        note_reward(outings.ledger[0], outings.known_rewards, reward)
