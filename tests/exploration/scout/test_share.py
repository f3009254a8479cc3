import gymnasium as gym
import numpy as np
import pytest

from sb3_ou_explore import FiniteEnv, FiniteMDP, QLearning
from tests.exploration.scout.walks import walk


def late(flags):
    return flags[-len(flags) // 4 :].mean()


def noisy(lead):
    rng = np.random.default_rng(0)
    return lambda step, out: rng.normal(size=len(out)) - lead * out


def prize(greedy, scout, length=10):
    """Only an episode's last step pays. The two prizes are functions of the step."""
    return lambda step, out: (scout if out[0] else greedy)(step) * (step % length == length - 1)


@pytest.mark.parametrize("pay", [lambda step, out: -1.0, noisy(0)], ids=["flat", "noise"])
def test_with_no_signal_the_share_is_full_however_rare_discoveries_are(pay):
    assert late(walk(pay, length=10, steps=8000, max_share=0.7).out) == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("length, n_envs, n_actions", [(1, 1, 2), (50, 1, 30), (50, 16, 2), (10**9, 8, 2)])
def test_a_scout_that_is_behind_gives_way_to_single_random_steps(length, n_envs, n_actions):
    out, explored = walk(noisy(1), length, n_envs, steps=40_000 if n_envs > 1 else 12_000, n_actions=n_actions)
    assert late(out) < 0.03
    explored = explored & ~out
    assert late(explored) == pytest.approx(0.05, abs=0.015)
    assert late(explored[1:] & explored[:-1]) < 0.01  # No bursts.


@pytest.mark.parametrize("length", [20, 1200])
def test_units_and_offsets_change_nothing(length):
    def outings(scale, offset):
        pay = noisy(0.5)
        return walk(lambda *args: scale * pay(*args) + offset, length, n_envs=4, steps=32_000).out

    plain = outings(1, 0)
    assert late(plain) < 0.1
    np.testing.assert_array_equal([outings(1e-6, 0), outings(1e3, -1e6)], [plain, plain])


def test_a_rare_win_that_the_greedy_policy_repeats_is_a_signal():
    rng = np.random.default_rng(0)
    pay = prize(lambda _: rng.random() < 0.1, lambda _: 0, length=2)
    assert late(walk(pay, length=2, steps=1200).out) < 0.03


def test_one_odd_reward_does_not_hide_a_lead():
    pay = noisy(1)
    assert late(walk(lambda step, out: pay(step, out) - 1e6 * (step == 100), length=10, steps=6000).out) < 0.03


@pytest.mark.parametrize("trust, share", [(True, 0.0), (False, 0.8)])
def test_a_shaped_reward_needs_no_lead(trust, share):
    out = walk(lambda step, out: step % 50, steps=6000, trust_shaping=trust).out
    assert late(out) == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize("greedy_after, scout_after", [(0, 0), (1, 2)], ids=["the prize goes", "a better one comes"])
def test_it_returns_when_the_task_changes(greedy_after, scout_after):
    pay = prize(lambda step: 1 if step < 5000 else greedy_after, lambda step: 0 if step < 5000 else scout_after)
    out = walk(pay, length=10, steps=7000, epsilon=0.2).out
    assert out[4000:5000].mean() < 0.03
    assert out[5500 if greedy_after else 5100 :][:500].mean() > 0.19


@pytest.mark.parametrize("n_states, share", [(10**5, 0.8), (1, 0.01)])
def test_a_small_prize_does_not_end_the_search_while_anything_is_untried(n_states, share):
    out = walk(prize(lambda _: 1, lambda _: 0), length=10, steps=8000, n_states=n_states).out
    assert late(out) == pytest.approx(share, abs=0.02)


def test_the_costs_of_searching_are_borne_ten_times_as_long():
    out = walk(lambda step, out: -1.0 * out * (step % 2), length=5, steps=14_000).out
    assert out[3000:5000].mean() > 0.09
    assert late(out) < 0.02


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_a_tabular_agent_backs_off_and_finds_a_prize_that_has_moved(wrap):
    def lock(right):  # The wrong action ends the episode, and the last of 16 states pays.
        to = np.zeros((17, 2, 1), int)
        to[np.arange(16), right, 0] = np.arange(1, 17)
        return wrap(FiniteEnv(FiniteMDP(to, 1.0, to == 16, to % 16 == 0), step_limit=None))

    agent = QLearning(lock(np.zeros(16, int)), exploration="scout", seed=0).learn(15_000)
    assert agent.learn(3000).explored_share < 0.07
    agent.set_env(lock(np.arange(16) // 8))
    assert agent.learn(30_000).predict(np.arange(16), deterministic=True)[0].tolist() == [0] * 8 + [1] * 8


def test_bursts_that_reach_a_far_prize_keep_their_share_until_it_is_learned():
    agent = QLearning(gym.make("ChainWorld-v0", length=201), exploration="scout", seed=1000).learn(600_000)
    assert agent.q_table[100:200].argmax(axis=1).all()
