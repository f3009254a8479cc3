"""Exact values by backward induction.

Each function takes ``horizon``, the number of steps after which an episode is cut, and the discount ``gamma``.
Without a horizon ``gamma`` must be below 1, and the induction runs until more steps cannot change a float64.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sb3_ou_explore import checks
from sb3_ou_explore.jit import compile_for, jitable
from sb3_ou_explore.mdp.arrays import FiniteMDP, check_distribution, indices


def optimal_q(mdp: FiniteMDP, horizon: int | None = None, gamma: float = 1.0) -> np.ndarray:
    """Shape (S, A): the value of each action at an episode's first step, if all later ones are optimal."""
    steps, gamma = _steps(horizon, gamma)
    later = _values(mdp, np.zeros((0, 0, 0), np.int64), np.zeros((0, 0, 0)), steps - 1, gamma)
    return np.sum(mdp.probabilities * (mdp.rewards + gamma * ~mdp.terminated * later[mdp.next_states]), axis=2)


def optimal_value(mdp: FiniteMDP, horizon: int | None = None, gamma: float = 1.0) -> float:
    """The best expected return that any policy has from the start distribution."""
    return float(mdp.start @ optimal_q(mdp, horizon, gamma).max(axis=1))


def policy_value(mdp: FiniteMDP, policy: ArrayLike, horizon: int | None = None, gamma: float = 1.0) -> float:
    """The expected return of ``policy`` from the start distribution.

    :param policy: Integer actions of shape (S,), or float probabilities of shape (S, A). With a leading axis of
        length H it changes from step to step, and the episode is cut after H steps at the latest.
    """
    policy = np.asarray(policy)
    random = policy.dtype.kind == "f"
    shape = (mdp.n_states, mdp.n_actions) if random else (mdp.n_states,)
    if shape not in (policy.shape, policy.shape[1:]):
        raise ValueError(
            f"policy has shape {policy.shape}; pass integer actions of shape ({mdp.n_states},) or float probabilities "
            f"of shape ({mdp.n_states}, {mdp.n_actions}), with a leading axis if it depends on the step."
        )
    if policy.shape == shape:
        policy = policy[None]
    else:
        horizon = len(policy) if horizon is None else min(horizon, len(policy))
    if random:
        check_distribution("policy", policy)
        actions, weights = np.tile(np.arange(mdp.n_actions), (*policy.shape[:2], 1)), np.array(policy, float, order="C")
    else:
        actions = np.ascontiguousarray(indices("policy", policy, mdp.n_actions)[..., None])
        weights = np.ones(actions.shape)
    return float(mdp.start @ _values(mdp, actions, weights, *_steps(horizon, gamma)))


def regret(mdp: FiniteMDP, policy: ArrayLike, horizon: int | None = None, gamma: float = 1.0) -> float:
    """What one episode of ``policy`` loses, in expectation, against the optimal one."""
    return optimal_value(mdp, horizon, gamma) - policy_value(mdp, policy, horizon, gamma)


def _steps(horizon: int | None, gamma: float) -> tuple[int, float]:
    gamma = checks.number("gamma", gamma, 0, 1)
    if horizon is not None:
        return checks.integer("horizon", horizon, 1), gamma
    if gamma == 1:
        raise ValueError("gamma=1 without a horizon may have no finite value; pass a horizon, or a gamma below 1.")
    return math.ceil(750 / (1 - gamma)), gamma  # By then gamma ** steps has underflowed.


def _values(mdp: FiniteMDP, actions: np.ndarray, weights: np.ndarray, steps: int, gamma: float) -> np.ndarray:
    outcomes = mdp.next_states, mdp.probabilities, mdp.rewards, mdp.terminated
    values, chunk = np.zeros(mdp.n_states), 10**8 // mdp.rewards.size + 1  # Ctrl-C works between chunks.
    for stop in range(steps, 0, -chunk):
        if _compiled_induction()(outcomes, actions, weights, values, max(stop - chunk, 0), stop, gamma):
            break
    return values


@cache
def _compiled_induction() -> Any:
    outcomes = tuple(np.zeros((1, 1, 1), dtype) for dtype in (np.int64, float, float, bool))
    for array in outcomes:
        array.flags.writeable = False
    return compile_for(_induction, outcomes, np.zeros((1, 1, 1), np.int64), np.zeros((1, 1, 1)), np.zeros(1), 0, 0, 0.0)


@jitable
def _backup(outcomes: Any, state: int, action: int, later: np.ndarray, gamma: float) -> float:
    next_states, probabilities, rewards, terminated = outcomes
    total = 0.0
    for m in range(next_states.shape[2]):
        future = 0.0 if terminated[state, action, m] else later[next_states[state, action, m]]
        total += probabilities[state, action, m] * (rewards[state, action, m] + gamma * future)
    return total


def _induction(
    outcomes: Any, actions: np.ndarray, weights: np.ndarray, later: np.ndarray, start: int, stop: int, gamma: float
) -> bool:
    """Move the state values ``later`` back from step ``stop`` to ``start``, and say whether they have settled.

    They are those of the policy that mixes ``actions``, or the optimal ones if there are none.
    """
    n_states, n_actions = outcomes[0].shape[:2]
    now = np.zeros(n_states)
    for step in range(stop - 1, start - 1, -1):
        settled = len(actions) <= 1
        h = min(step, len(actions) - 1)
        for state in range(n_states):
            if h < 0:
                value = -np.inf
                for action in range(n_actions):
                    value = max(value, _backup(outcomes, state, action, later, gamma))
            else:
                value = 0.0
                for k in range(actions.shape[2]):
                    value += weights[h, state, k] * _backup(outcomes, state, actions[h, state, k], later, gamma)
            now[state] = value
            settled &= value == later[state]
        for state in range(n_states):
            later[state] = now[state]
        if settled:
            return True
    return False
