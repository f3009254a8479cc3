"""The share of the steps that the scout has earned.

The learner has a *signal* while the greedy policy leads the :mod:`contest`, or the reward is :mod:`shaped <shaping>`.
Then the scout's *debt* grows by 1 with each trial and with each new value of the reward, and is cancelled when the
contest has news. Its *credit* is 1 up to a debt of 100, and gone at 200. Of all steps, outings get

    credit · min(max_share, ε·(1 + eagerness·d))

or ε/10 if that is more. The *discovery rate* d is the recent share of the scout's steps that tried an action for the
first time in its cell. With no signal the credit is 1, and d counts as at least 0.2.

Cells say little of boards and pictures that do not repeat. There, a reward that *changes often* is a signal too, and
each change adds ½ to the debt.
"""

from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.exploration.scout.contest import (
    NO_NEWS,
    TASK_CHANGED,
    Contest,
    extend_trial,
    is_stuck,
    judge_trial,
    only_saves_costs,
    relative_length,
)
from sb3_ou_explore.exploration.scout.shaping import Shaping, is_shaped, note_change, take_value
from sb3_ou_explore.jit import fields, jitable

#: The discovery rate is a moving average over about this many steps, and starts here.
WINDOW, FIRST_DISCOVERY_RATE = 300, 0.2
#: The debt that costs no credit. As much again costs all of it.
GRACE = 100.0
#: What a trial adds to the debt if the greedy policy leads only by saving costs, which every search has to pay.
COSTS_CHARGE = 0.1
#: With no credit left, outings get this much of ε: of the steps, or of the trials if they are the shorter ones.
LAST_OUTINGS = 0.1
#: A reward changes often if it has done so this many times in about this many steps. A prize makes two changes.
OFTEN, OFTEN_STEPS, CHANGE_CHARGE = 100.0, 20_000, 0.5

#: ``owed`` is the sum of the share so far, less the scout's steps. ``envs_out`` are on an outing.
LEDGER = fields(debt=float, discovery_rate=float, owed=float, envs_out=np.int64, changes=float)


class Account(NamedTuple):
    """What the share follows from, and the rule's arguments for it."""

    ledger: Any
    contest: Contest
    shaping: Shaping
    max_share: float
    eagerness: float
    trust_shaping: bool


@jitable
def _has_signal(account: Account) -> bool:
    shows_way = is_shaped(account.shaping) or account.ledger[0].changes > OFTEN
    return account.contest.standing[0].leads or (account.trust_shaping and shows_way)


@jitable
def credit(account: Account) -> float:
    return min(1.0, 2.0 - account.ledger[0].debt / GRACE) if _has_signal(account) else 1.0


@jitable
def outing_share(account: Account, epsilon: float, trust: float) -> float:
    """:param trust: The factor on ``max_share``."""
    need = account.ledger[0].discovery_rate
    if account.ledger[0].debt < 0 or not _has_signal(account):
        need = max(need, FIRST_DISCOVERY_RATE)
    most = min(trust * account.max_share, epsilon * (1.0 + account.eagerness * need))
    least = min(most, LAST_OUTINGS * epsilon * relative_length(account.contest))
    return max(credit(account) * most, least)


@jitable
def note_try(account: Account, is_first: bool, leads_on: bool) -> None:
    """Count a step of the scout.

    A stuck policy may have settled for a small prize. So while there is anything left to try, that is no signal: each
    discovery puts the debt below 0.

    :param leads_on: Whether the step went on between cells that are single observations. A grid's cells never run
        out, since it keeps getting finer, and nor do a bandit's.
    """
    ledger = account.ledger[0]
    ledger.discovery_rate += (is_first - ledger.discovery_rate) / WINDOW
    if is_first and leads_on and is_stuck(account.contest):
        ledger.debt = -GRACE


@jitable
def note_picture(account: Account, env: int, reward: float, repeats: bool) -> None:
    """Before :func:`note_reward`, for an agent with convolutions.

    :param repeats: Whether observations do, so that each is a cell.
    """
    ledger = account.ledger[0]
    has_changed = not repeats and reward != account.contest.trials[env].last_reward
    ledger.changes += has_changed - ledger.changes / OFTEN_STEPS
    if has_changed and account.trust_shaping and ledger.changes > OFTEN:
        ledger.debt = min(ledger.debt + CHANGE_CHARGE, 2 * GRACE)


@jitable
def note_reward(account: Account, env: int, by_scout: bool, reward: float, episode_end: bool) -> bool:
    """Count a step's reward, whoever chose the step. Return whether the task has changed since the search ended."""
    ledger, contest = account.ledger[0], account.contest
    is_new = account.trust_shaping and take_value(account.shaping, reward)
    if contest.trials[env].steps and not episode_end:  # An end often pays on a scale of its own.
        note_change(account.shaping, contest.trials[env].last_reward, reward, is_new)
    charge, news, had_given_way = 1.0 if is_new else 0.0, NO_NEWS, ledger.debt > GRACE
    if extend_trial(contest, env, reward, episode_end):
        news = judge_trial(contest, env, by_scout, episode_end)
        charge += COSTS_CHARGE if only_saves_costs(contest) and ledger.debt >= 0 else 1.0
    if news != NO_NEWS:
        ledger.debt = min(ledger.debt, 0.0)
    elif _has_signal(account):
        ledger.debt = min(ledger.debt + charge, 2 * GRACE)
    return news == TASK_CHANGED and had_given_way
