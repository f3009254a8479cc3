import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_ou_explore import FiniteMDP
from sb3_ou_explore.envs.inspection import mdp_of
from sb3_ou_explore.mdp import optimal_q, optimal_value, policy_value, regret


@pytest.mark.parametrize(
    "env, kwargs, horizon, gamma, value",
    [
        ("ChainWorld-v0", {}, 1000, 1, 4),
        ("Taxi-v4", {}, 200, 1, 7.93),
        ("FrozenLake-v1", {}, 100, 1, 0.7442),
        ("FrozenLake8x8-v1", {}, 200, 1, 0.9132),
        ("FrozenLake-v1", {"is_slippery": False}, None, 0.9, 0.59049),
        ("CliffWalking-v1", {}, 1000, 1, -13),
        ("DeepSea-v0", {"size": 8}, 8, 1, 0.99),
        ("SparseGrid-v0", {"size": 9, "rooms": True}, None, 0.9, 0.9**15),
    ],
)
def test_known_optimal_values(env, kwargs, horizon, gamma, value):
    assert optimal_value(mdp_of(gym.make(env, **kwargs)), horizon, gamma) == pytest.approx(value, abs=5e-5)


def test_the_chain_by_hand():
    mdp = mdp_of(gym.make("ChainWorld-v0"))
    assert regret(mdp, [0] * 7, 100) == 3
    assert policy_value(mdp, [1] * 7, 2) == -1
    assert policy_value(mdp, [[1] * 7] + [[0] * 7] * 4) == 0  # One step right, then four left.
    np.testing.assert_allclose(optimal_q(mdp, gamma=0.5)[3], [0.25, 0.25])


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 3), st.floats(0, 0.95))
def test_values_solve_the_linear_bellman_equation(seed, n_states, n_actions, gamma):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(n_states), (n_states, n_actions))
    rewards, start = rng.normal(size=(n_states, n_actions)), rng.dirichlet(np.ones(n_states))
    mdp = FiniteMDP.from_dense(transitions, rewards, start=start)

    def solved(policy):
        matrix = np.eye(n_states) - gamma * np.einsum("sa,sat->st", policy, transitions)
        return start @ np.linalg.solve(matrix, (policy * rewards).sum(axis=1))

    random = rng.dirichlet(np.ones(n_actions), n_states)
    assert policy_value(mdp, random, gamma=gamma) == pytest.approx(solved(random))
    best = max(solved(np.eye(n_actions)[list(p)]) for p in itertools.product(range(n_actions), repeat=n_states))
    assert optimal_value(mdp, gamma=gamma) == pytest.approx(best)


def test_terminal_states_end_the_episode_and_need_no_rows():
    mdp = FiniteMDP.from_dense([[[0.5, 0.5]], [[0, 0]]], [[1], [7]], terminal=[1])
    assert optimal_value(mdp, 200) == pytest.approx(2)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: FiniteMDP([[[1]]], 1, 0), "next_states is out of range"),
        (lambda: FiniteMDP([[[0]]], 0.5, 0), r"probabilities\[0, 0\] is no distribution"),
        (lambda: FiniteMDP([[[0]]], 1, np.nan), "rewards holds NaN"),
        (lambda: FiniteMDP([[[0]]], 1, [1, 2]), "rewards has shape"),
        (lambda: FiniteMDP([[[0]]], 1, 0, start=1), "start=1"),
        (lambda: FiniteMDP.from_dense(np.ones((2, 1, 3)), 0), "transitions has shape"),
        (lambda: optimal_value(FiniteMDP([[[0]]], 1, 0)), "pass a horizon"),
        (lambda: policy_value(FiniteMDP([[[0]]], 1, 0), [1], 5), "policy is out of range"),
        (lambda: policy_value(FiniteMDP([[[0]]], 1, 0), [0, 0], 5), "policy has shape"),
    ],
)
def test_bad_arrays_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
