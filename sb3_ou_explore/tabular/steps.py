"""One step of a tabular agent: choosing an action, and learning from what follows. Both routes run this code."""

import math

import numpy as np

from sb3_ou_explore.exploration.rule import GREEDY, checked_action, uniform_action
from sb3_ou_explore.jit import jitable
from sb3_ou_explore.tabular.learner import NO_STATE, Learner
from sb3_ou_explore.tabular.updates import best_value, q_learning, raise_max_value, ucb_hoeffding


@jitable
def begin_episode(learner: Learner, state: int) -> None:
    progress = learner.progress[0]
    progress.state, progress.step = state, 0
    progress.episode_return, progress.discounted_return, progress.discount = 0.0, 0.0, 1.0


@jitable
def greedy_action(learner: Learner) -> int:
    progress, q = learner.progress[0], learner.q
    table, state = min(progress.step, len(q) - 1), progress.state
    best = best_value(q, table, state)
    first = ties = 0
    for action in range(q.shape[2] - 1, -1, -1):
        tied = q[table, state, action] == best
        first = action if tied else first
        ties += tied
    if ties <= 1 or learner.settings[0].first_of_ties:
        return first
    skip, seen, chosen = uniform_action(ties, learner.tie_rng), 0, 0
    for action in range(q.shape[2]):  # Written without branches, which a random choice would mispredict.
        seen += q[table, state, action] == best
        chosen += seen <= skip
    return chosen


@jitable
def choose(learner: Learner, suggestion: int) -> int:
    """The action to take, given the exploration rule's answer."""
    n_actions = learner.q.shape[2]
    if checked_action(suggestion, n_actions) == GREEDY:
        return greedy_action(learner)
    learner.progress[0].explored += 1
    if learner.settings[0].explore_others:
        return (greedy_action(learner) + 1 + uniform_action(n_actions - 1, learner.tie_rng)) % n_actions
    return int(suggestion)


@jitable
def observe(
    learner: Learner,
    log: np.ndarray,
    action: int,
    rewards: tuple[float, float],
    next_state: int,
    ends: tuple[bool, bool],
) -> bool:
    """Learn from one transition. If it ends the episode, write that into ``log`` and return True.

    :param rewards: The env's reward, and the same without any wrapper's noise.
    :param ends: Whether the episode terminated, and whether it was truncated.
    """
    (reward, clean), (terminated, truncated) = rewards, ends
    if not math.isfinite(reward + clean):
        raise ValueError("The env returned a reward that is NaN or infinite; mend its step(). The table is unchanged.")
    settings, progress = learner.settings[0], learner.progress[0]
    state, last = progress.state, terminated or progress.step + 1 == settings.horizon
    noisy = reward + settings.reward_noise * learner.noise_rng.standard_normal() if settings.reward_noise else reward
    if settings.adapt_max_value:
        raise_max_value(learner, clean)
    if settings.ucb_horizon:
        ucb_hoeffding(learner, min(progress.step, len(learner.q) - 1), state, action, noisy, next_state, last)
    else:
        q_learning(learner, state, action, noisy, next_state, last)
    if len(learner.visits):
        learner.visits[state] += 1
    progress.steps += 1
    progress.step += 1
    progress.episode_return += clean
    progress.state = next_state
    if last or truncated:
        log[progress.episodes]["return"], log[progress.episodes]["length"] = progress.episode_return, progress.step
        progress.episodes += 1
        progress.state = NO_STATE
    return last or truncated
