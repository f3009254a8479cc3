import math

import gymnasium as gym
import numpy as np
import pytest

from sb3_ou_explore import UCBQ, FiniteEnv, FiniteMDP, QLearning
from sb3_ou_explore.envs.inspection import mdp_of, step_limit
from sb3_ou_explore.mdp import optimal_value, policy_value, regret
from tests.helpers import Toy


def corridor(step_limit=None):
    """One action: state 0 pays 1 and leads to state 1, which pays 2 and ends the episode."""
    return FiniteEnv(FiniteMDP([[[1]], [[0]]], 1, [[[1]], [[2]]], [[[False]], [[True]]]), step_limit)


def test_q_learning_by_hand():
    agent = QLearning(corridor(), learning_rate=0.5, gamma=0.9).learn(4)
    # After one episode Q = (0.5, 1). Then Q₀ = 0.5 + 0.5·(1 + 0.9 − 0.5), and Q₁ = 1 + 0.5·(2 − 1).
    assert agent.q_table.ravel() == pytest.approx([1.2, 1.5])
    assert (agent.episode_returns.tolist(), agent.episode_lengths.tolist()) == ([3, 3], [2, 2])


def test_a_time_limit_is_no_true_end():
    agent = QLearning(corridor(step_limit=1), learning_rate=1, gamma=0.5)
    agent.q_table = [[0], [10]]
    assert agent.learn(1).q_table[0, 0] == 6


def test_algorithm_1_by_hand():
    agent = UCBQ(corridor(), horizon=2, c=0.1, p=0.5, planned_steps=100).learn(4)
    b = 0.1 * math.sqrt(2**3 * math.log(2 * 1 * 100 / 0.5))
    first = 1 + 2 + b, 2 + b  # α = 1. The second visit has α = 3/4, and V is capped at H = 2.
    second = 1 + 2 + b / math.sqrt(2), 2 + b / math.sqrt(2)
    expected = [0.25 * old + 0.75 * new for old, new in zip(first, second, strict=True)]
    assert agent.q_table.ravel() == pytest.approx([expected[0], 2, 2, expected[1]])


@pytest.mark.parametrize("env, horizon", [(corridor(), 1), (corridor(step_limit=1), 5)])
def test_the_horizon_or_a_shorter_time_limit_ends_the_episode_with_no_future(env, horizon):
    agent = UCBQ(env, horizon=horizon, c=0).learn(3)
    assert agent.q_table[0, 0, 0] == pytest.approx(1)
    assert agent.episode_lengths.tolist() == [1, 1, 1]


def test_the_default_ucb_by_hand():
    agent = UCBQ(corridor(), gamma=0.5).learn(2)
    # Step 1 gives 1 + 0.5·3 + 0.003. The reward of 2 then lifts the cap, and the table, from 3 to 5.
    assert agent.value_cap == 5
    assert agent.q_table.ravel() == pytest.approx([2.503 + 2, 2 + 0.005])


def test_algorithm_2_explores_only_the_other_actions():
    env = Toy(gym.spaces.Discrete(1), length=1, reward=lambda action: float(action == 1))
    UCBQ(env, horizon=1, c=0, epsilon=0.3, seed=0).learn(10_000)
    np.testing.assert_allclose(np.bincount(env.actions) / 10_000, [0.15, 0.7, 0.15], atol=0.015)


@pytest.mark.parametrize("agent_class, kwargs", [(QLearning, {"learning_rate": 1}), (UCBQ, {"horizon": 2, "c": 0})])
def test_reward_noise_reaches_the_table_but_not_the_returns(agent_class, kwargs):
    agents = [agent_class(corridor(), reward_noise=3, seed=seed, **kwargs).learn(2) for seed in range(300)]
    values = [agent.q_table.ravel()[-1] for agent in agents]
    assert (np.mean(values), np.std(values)) == pytest.approx((2, 3), abs=0.45)
    assert {agent.episode_returns[0] for agent in agents} == {3}


@pytest.mark.parametrize("ties, shares", [("random", [0.5, 0.5, 0, 0]), ("first", [1, 0, 0, 0])])
def test_ties(ties, shares):
    env = Toy(gym.spaces.Discrete(1), gym.spaces.Discrete(4))
    agent = QLearning(env, learning_rate=0, epsilon=0, ties=ties, seed=0)
    agent.q_table = [[1, 1, 0, 0]]
    agent.learn(4000)
    np.testing.assert_allclose(np.bincount(env.actions, minlength=4) / 4000, shares, atol=0.03)
    assert {agent.predict(0, deterministic=True)[0] for _ in range(20)} == {0}


@pytest.mark.parametrize("scale", [1, 1000, 0.1])
@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake-v1", "CliffWalking-v1", "ChainWorld-v0"])
def test_ucb_needs_no_tuning(name, scale):
    env = gym.make(name)
    mdp, limit = mdp_of(env), step_limit(env)
    scaled = FiniteMDP(mdp.next_states, mdp.probabilities, scale * mdp.rewards, mdp.terminated, mdp.start)
    for seed in range(3):
        policy = UCBQ(FiniteEnv(scaled, limit), seed=seed).learn(400_000).q_table.argmax(axis=1)
        assert regret(mdp, policy, limit or 1000) <= 0.1 * abs(optimal_value(mdp, limit or 1000))


def test_ucb_solves_the_shuffled_deep_sea_and_ou_cannot():
    env = gym.make("DeepSea-v0", size=30)
    ucb, ou = (kind(env, seed=0).learn(400_000).q_table.argmax(axis=1) for kind in (UCBQ, QLearning))
    assert policy_value(mdp_of(env), ucb, 30) == pytest.approx(0.99)
    assert policy_value(mdp_of(env), ou, 30) <= 0
