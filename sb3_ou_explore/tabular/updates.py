"""The two update rules."""

import math

import numpy as np

from sb3_ou_explore.jit import jitable
from sb3_ou_explore.tabular.learner import Learner

#: Left to itself, UCBQ's cap on values starts here. From much lower, optimism is gone before DeepSea's first reward.
FIRST_MAX_VALUE = 3.0
#: It then follows this multiple of the best reward or return. At 3, Taxi is slow to settle; at 2, RiverSwim can stall.
OPTIMISM = 2.5


@jitable
def best_value(q: np.ndarray, table: int, state: int) -> float:
    """max_a Q(s, a)."""
    best = q[table, state, 0]
    for action in range(1, q.shape[2]):
        best = max(best, q[table, state, action])
    return best


@jitable
def q_learning(learner: Learner, state: int, action: int, reward: float, next_state: int, last: bool) -> None:
    """Q(s, a) ← Q(s, a) + α·[r + γ·max Q(s′, ·) − Q(s, a)], with no future after the ``last`` step."""
    q, settings = learner.q, learner.settings[0]
    future = 0.0 if last else best_value(q, 0, next_state)
    q[0, state, action] += settings.learning_rate * (reward + settings.gamma * future - q[0, state, action])


@jitable
def ucb_hoeffding(
    learner: Learner, table: int, state: int, action: int, reward: float, next_state: int, last: bool
) -> None:
    """On the t-th visit, Q ← (1 − α)·Q + α·[r + γ·V(s′) + b/√t], with α = (H + 1)/(H + t) and V capped."""
    q, settings, max_value = learner.q, learner.settings[0], learner.progress[0].max_value
    t = learner.counts[table, state, action] = learner.counts[table, state, action] + 1
    alpha = (settings.ucb_horizon + 1.0) / (settings.ucb_horizon + t)
    bonus = (settings.bonus + settings.relative_bonus * abs(max_value)) / math.sqrt(t)
    future = 0.0 if last else min(max_value, best_value(q, min(table + 1, len(q) - 1), next_state))
    target = reward + settings.gamma * future + bonus
    q[table, state, action] = (1.0 - alpha) * q[table, state, action] + alpha * target


@jitable
def raise_max_value(learner: Learner, reward: float) -> None:
    """Keep the cap at a multiple of the best clean reward or discounted return, and lift the table with it."""
    progress, q = learner.progress[0], learner.q
    progress.discounted_return += progress.discount * reward
    # Rounding would otherwise leave the discount stuck on a denormal number, which is slow.
    progress.discount = progress.discount * learner.settings[0].gamma if progress.discount > 1e-300 else 0.0
    cap = OPTIMISM * max(reward, progress.discounted_return)
    # A lift costs a pass over the table, so one of under 1% waits for a larger one.
    if cap > 1.01 * progress.max_value:
        for state in range(q.shape[1]):
            for action in range(q.shape[2]):
                q[0, state, action] += cap - progress.max_value
        progress.max_value = cap
