"""Whether the greedy policy's returns are clearly above the scout's.

A *trial* is an episode that one of the two played, or 1,000 steps of a longer one. The greedy policy *leads* while

    z = (its mean return − the scout's) / (σ·√(1/n + 1/m)) > 2.5

where n and m count their trials and σ is the deviation of all. Units and offsets cancel, and noise gives no lead.
Nor does noise give the same return twice: once the greedy policy has matched its best, and that is above the mean,
z > 0 is enough. Old trials fade, so that about the last quarter of them count.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.exploration.scout.scores import (
    GREEDY_SCORE,
    SCORE,
    SCOUT_SCORE,
    add_return,
    both_have_played,
    pooled,
    standard_error,
)
from sb3_ou_explore.jit import fields, jitable

TRIAL_STEPS = 1000
CLEAR_LEAD = 2.5
#: Trials fade over this many of them, plus this share of all so far.
FIRST_WINDOW, WINDOW_SHARE = 16, 0.25
#: If ``ou`` took over this share of a trial's steps, its return is not one that the greedy policy finds.
BURST_SHARE = 0.25
#: A greedy return is *poor* if it keeps at most this much of the lead. The chance of that is taken to be at least this.
POOR, LEAST_POOR_RATE = 0.2, 0.1
#: A run of poor returns that is less likely than this means that the task has changed.
CHANGE_CHANCE = 1e-6
#: The greedy policy is *stuck* while this share of about so many trials had the return and length of the one before.
STUCK_RATE, STUCK_WINDOW = 0.4, 10
#: The *news* of a trial: an outing or a burst has beaten the best greedy return, or the task has changed.
NO_NEWS, BETTER_RETURN, TASK_CHANGED = range(3)

#: One env's unfinished trial. ``changes`` counts the steps whose reward was not that of the step before,
#: and ``burst_steps`` those at which ``ou`` explored. The agent adds to that.
TRIAL = fields(
    total=float, steps=np.int64, starts_episode=bool, last_reward=float, changes=np.int64, burst_steps=np.int64
)
STANDING = fields(
    trials=np.int64,
    leads=bool,
    mean_reward=float,
    episode_steps=np.int64,  # Of the last episode, if it was one trial.
    scout_changes=np.int64,  # In its last trial.
    # The rest is of the greedy policy's trials.
    best=float,
    best_until=float,  # The trial at which ``best`` is too old.
    next_best=float,  # The best since, which then takes its place.
    best_changes=np.int64,
    has_matched_best=bool,
    last_total=float,
    last_steps=np.int64,
    repeat_rate=float,
    poor_rate=float,
    surprise=float,  # −log of the chance of the present run of poor returns.
)


class Contest(NamedTuple):
    """``trials`` has a row for each env, and ``scores`` one for each player."""

    trials: Any
    scores: Any
    standing: Any


def empty_contest(n_envs: int) -> Contest:
    standing = np.zeros(1, STANDING)
    standing["best"] = standing["next_best"] = -math.inf
    return Contest(np.zeros(n_envs, TRIAL), np.zeros(2, SCORE), standing)


@jitable
def start_trial(contest: Contest, env: int, starts_episode: bool) -> None:
    trial = contest.trials[env]
    trial.total, trial.starts_episode = 0.0, starts_episode
    trial.steps = trial.changes = trial.burst_steps = 0


@jitable
def extend_trial(contest: Contest, env: int, reward: float, episode_end: bool) -> bool:
    """Add a step, and return whether the trial is over."""
    trial = contest.trials[env]
    trial.changes += trial.steps > 0 and reward != trial.last_reward
    trial.total, trial.steps, trial.last_reward = trial.total + reward, trial.steps + 1, reward
    return episode_end or trial.steps >= TRIAL_STEPS


@jitable
def is_stuck(contest: Contest) -> bool:
    return contest.standing[0].repeat_rate > STUCK_RATE


@jitable
def only_saves_costs(contest: Contest) -> bool:
    """Whether the best greedy trial paid the same at every step, while the scout's rewards go up and down."""
    return contest.standing[0].best_changes == 0 and contest.standing[0].scout_changes > 1


@jitable
def relative_length(contest: Contest) -> float:
    """How long the scout's trials are beside the greedy policy's, up to 1."""
    greedy, scout = contest.scores[GREEDY_SCORE], contest.scores[SCOUT_SCORE]
    return scout.steps / greedy.steps if 0 < scout.steps < greedy.steps else 1.0


@jitable
def judge_trial(contest: Contest, env: int, by_scout: bool, episode_end: bool) -> int:
    """Score a finished trial, and return its news."""
    standing, trial = contest.standing[0], contest.trials[env]
    window = FIRST_WINDOW + WINDOW_SHARE * standing.trials
    standing.trials += 1
    total = _comparable_return(standing, trial, episode_end, window)
    news = NO_NEWS
    if by_scout:
        standing.scout_changes = trial.changes
    if by_scout or trial.burst_steps > BURST_SHARE * trial.steps:
        news = BETTER_RETURN if total > standing.best else NO_NEWS
    else:
        _note_greedy(standing, trial, total, window)
        if _has_slumped(contest, total, window):
            news = TASK_CHANGED
            _start_again(contest)
    add_return(contest.scores, SCOUT_SCORE if by_scout else GREEDY_SCORE, total, trial.steps, window)
    standing.leads = _leads(contest.scores, standing)
    start_trial(contest, env, False)
    return news


@jitable
def _comparable_return(standing: Any, trial: Any, episode_end: bool, window: float) -> float:
    """The rest of an episode is filled up with the mean reward, or an offset would favour whoever played longer."""
    if episode_end and not trial.starts_episode:
        return trial.total + standing.mean_reward * ((standing.episode_steps or TRIAL_STEPS) - trial.steps)
    standing.mean_reward += (trial.total / trial.steps - standing.mean_reward) / min(standing.trials, window)
    standing.episode_steps = trial.steps if episode_end else 0
    return trial.total


@jitable
def _note_greedy(standing: Any, trial: Any, total: float, window: float) -> None:
    if total >= standing.best or standing.trials >= standing.best_until:
        standing.has_matched_best, standing.best_changes = total == standing.best, trial.changes
        standing.best, standing.best_until = max(total, standing.next_best), standing.trials + window
        standing.next_best = -math.inf
    else:
        standing.next_best = max(standing.next_best, total)
    repeats = total == standing.last_total and trial.steps == standing.last_steps
    standing.repeat_rate += (repeats - standing.repeat_rate) / STUCK_WINDOW
    standing.last_total, standing.last_steps = total, trial.steps


@jitable
def _has_slumped(contest: Contest, total: float, window: float) -> bool:
    standing, greedy, scout = contest.standing[0], contest.scores[GREEDY_SCORE], contest.scores[SCOUT_SCORE]
    is_poor = total <= scout.average + POOR * (greedy.average - scout.average)
    if is_poor and standing.leads:
        standing.surprise -= math.log(max(standing.poor_rate, LEAST_POOR_RATE))
    else:
        standing.surprise = 0.0
    standing.poor_rate += (is_poor - standing.poor_rate) / min(greedy.weight + 1, window)
    return standing.surprise > -math.log(CHANGE_CHANCE)


@jitable
def _start_again(contest: Contest) -> None:
    standing = contest.standing[0]
    standing.trials, standing.best, standing.next_best, standing.has_matched_best = 0, -math.inf, -math.inf, False
    contest.scores[GREEDY_SCORE].weight = contest.scores[SCOUT_SCORE].weight = 0.0


@jitable
def _leads(scores: Any, standing: Any) -> bool:
    if not both_have_played(scores):
        return False
    is_no_luck = standing.has_matched_best and standing.best > pooled(scores)[0]
    margin = 0.0 if is_no_luck else CLEAR_LEAD * standard_error(scores)
    return scores[GREEDY_SCORE].average - scores[SCOUT_SCORE].average > margin
