"""One step of a tabular agent: choosing an action, and keeping track of what follows. Both routes run this code.

``masks`` and ``outings`` are arguments of their own because numba then compiles their use away where they are None.
"""

import math

import numpy as np

from sb3_ou_explore.exploration.rule import GREEDY, checked_action, uniform_action
from sb3_ou_explore.exploration.scout.graph import ending_of
from sb3_ou_explore.exploration.scout.outings import Outings, advise, take_note
from sb3_ou_explore.exploration.stand_in import legal_action
from sb3_ou_explore.jit import jitable
from sb3_ou_explore.tabular.learner import NO_STATE, Learner, Transition


@jitable
def is_legal(masks: np.ndarray | None, state: int, action: int) -> bool:
    return True if masks is None else masks[state, action]


@jitable
def best_value(learner: Learner, table: int, state: int) -> float:
    """max Q(s, a) over the legal actions."""
    best = -math.inf
    for action in range(learner.q.shape[2]):
        if is_legal(learner.masks, state, action):
            best = max(best, learner.q[table, state, action])
    return best


@jitable
def begin_episode(learner: Learner, state: int) -> None:
    progress = learner.progress[0]
    progress.state, progress.step = state, 0
    progress.episode_return, progress.discounted_return, progress.discount = 0.0, 0.0, 1.0


@jitable
def greedy_action(learner: Learner) -> int:
    progress, q = learner.progress[0], learner.q
    table, state = min(progress.step, len(q) - 1), progress.state
    best = best_value(learner, table, state)
    first = ties = 0
    for action in range(q.shape[2] - 1, -1, -1):
        tied = (q[table, state, action] == best) & is_legal(learner.masks, state, action)
        first = action if tied else first
        ties += tied
    if ties <= 1 or learner.settings[0].first_of_ties:
        return first
    skip, seen, chosen = uniform_action(ties, learner.tie_rng), 0, 0
    for action in range(q.shape[2]):  # Written without branches, which a random choice would mispredict.
        seen += (q[table, state, action] == best) & is_legal(learner.masks, state, action)
        chosen += seen <= skip
    return chosen


@jitable
def other_action(learner: Learner) -> int:
    """A legal action other than the greedy one, if there is one, all equally likely."""
    state, n_actions, n_legal = learner.progress[0].state, learner.q.shape[2], 0
    for action in range(n_actions):
        n_legal += is_legal(learner.masks, state, action)
    action = greedy_action(learner)
    ahead = 1 + uniform_action(n_legal - 1, learner.tie_rng)
    while ahead:
        action = action + 1 if action + 1 < n_actions else 0
        ahead -= is_legal(learner.masks, state, action)
    return action


@jitable
def _made_legal(learner: Learner, masks: np.ndarray | None, suggestion: int) -> int:
    if masks is None:
        return suggestion
    progress = learner.progress[0]
    afresh = learner.settings[0].memoryless or progress.step == 0
    return legal_action(suggestion, masks[progress.state], learner.stand_in, afresh, learner.tie_rng)


@jitable
def _scouted(
    learner: Learner, outings: Outings | None, masks: np.ndarray | None, suggestion: int, epsilon: float
) -> int:
    if outings is None:
        return suggestion
    state, step = learner.progress[0].state, learner.progress[0].step
    advice = advise(outings, 0, state, outings.all_legal if masks is None else masks[state], epsilon, step == 0)
    outings.account.contest.trials[0].burst_steps += suggestion != GREEDY
    return suggestion if advice == GREEDY else advice


@jitable
def _tell_scout(outings: Outings | None, masks: np.ndarray | None, step: Transition, truncated: bool) -> None:
    if outings is not None:
        legal = outings.all_legal if masks is None else masks[step.state]
        ending = ending_of(step.last, truncated)
        take_note(outings, 0, step.state, legal, step.action, step.clean_reward, step.next_state, ending)


@jitable
def choose(learner: Learner, suggestion: int, epsilon: float) -> int:
    """The action to take, given the exploration rule's answer."""
    action = _scouted(learner, learner.outings, learner.masks, checked_action(suggestion, learner.q.shape[2]), epsilon)
    action = _made_legal(learner, learner.masks, action)
    if action == GREEDY:
        return greedy_action(learner)
    learner.progress[0].explored += 1
    return other_action(learner) if learner.settings[0].explore_others else action


@jitable
def transition(
    learner: Learner, action: int, reward: float, clean: float, next_state: int, terminated: bool
) -> Transition:
    """What the agent learns from, given the env's answer. ``clean`` is the reward without any wrapper's noise."""
    if not math.isfinite(reward + clean):
        raise ValueError("The env returned a reward that is NaN or infinite; mend its step(). The table is unchanged.")
    settings, progress = learner.settings[0], learner.progress[0]
    last = terminated or 0 < settings.horizon <= progress.step + 1
    noisy = reward + settings.reward_noise * learner.noise_rng.standard_normal() if settings.reward_noise else reward
    return Transition(progress.state, action, noisy, clean, next_state, last)


@jitable
def move_on(learner: Learner, log: np.ndarray, step: Transition, truncated: bool) -> bool:
    """Count the step. If it ends the episode, write that into ``log`` and return True."""
    progress = learner.progress[0]
    _tell_scout(learner.outings, learner.masks, step, truncated)
    if len(learner.visits):
        learner.visits[step.state] += 1
    progress.steps += 1
    progress.step += 1
    progress.episode_return += step.clean_reward
    progress.state = step.next_state
    if step.last or truncated:
        log[progress.episodes]["return"], log[progress.episodes]["length"] = progress.episode_return, progress.step
        progress.episodes += 1
        progress.state = NO_STATE
    return step.last or truncated
