import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from sb3_ou_explore.envs.inspection import mdp_of, step_limit, why_no_mdp
from sb3_ou_explore.mdp import optimal_value, policy_value
from tests.helpers import python


def play(env, actions):
    env.reset(seed=0)
    return [env.step(action)[:4] for action in actions]


@pytest.mark.parametrize("render_mode", [None, "ansi", "rgb_array"])
@pytest.mark.parametrize(
    "name", ["ChainWorld-v0", "DeepSea-v0", "RiverSwim-v0", "SparseGrid-v0", "Plain-v0", "Hill-v0"]
)
def test_both_checkers_pass_without_a_warning(name, render_mode):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(name, render_mode=render_mode).unwrapped)
        sb3_check_env(gym.make(name, render_mode=render_mode), skip_render_check=False)


@pytest.mark.parametrize("right", [1, np.int64(1), np.array(1)])
def test_the_papers_chain(right):
    env = gym.make("ChainWorld-v0")
    assert play(env, [right] * 3) == [(4, -1, False, False), (5, 0, False, False), (6, 5, True, False)]
    assert play(env, [0] * 3) == [(2, 0, False, False), (1, 0, False, False), (0, 1, True, False)]


def test_other_chains():
    assert [step[1] for step in play(gym.make("ChainWorld-v0", length=9), [1] * 4)] == [-1, 0, 0, 5]
    assert play(gym.make("ChainWorld-v0", rewards=[2, 0, 3]), [1]) == [(2, 3, True, False)]
    assert [step[3] for step in play(gym.make("ChainWorld-v0"), [0, 1] * 500)] == [False] * 999 + [True]
    assert step_limit(gym.make("ChainWorld-v0", length=1001)) > 1001


def test_deep_sea():
    steps = play(gym.make("DeepSea-v0", size=4, shuffled=False), [1] * 4)
    assert [step[1] for step in steps] == pytest.approx([-0.0025] * 3 + [0.9975])
    assert [step[2:] for step in steps] == [(False, False)] * 3 + [(True, False)]
    first, second = (mdp_of(gym.make("DeepSea-v0")) for _ in range(2))
    np.testing.assert_array_equal(first.next_states, second.next_states)
    assert max(policy_value(first, [action] * 100, 10) for action in (0, 1)) <= 0


def test_river_swim_moves_with_the_stated_probabilities():
    env, moves = gym.make("RiverSwim-v0").unwrapped, []
    assert play(env, [0]) == [(0, 0.005, False, False)]
    for _ in range(10_000):
        env.state = 2
        moves.append(env.step(1)[0] - 1)
    np.testing.assert_allclose(np.bincount(moves) / 10_000, [0.05, 0.6, 0.35], atol=0.015)
    env.state = 5
    assert env.step(1)[1] == 1


def test_four_rooms():
    env = gym.make("SparseGrid-v0", size=5, rooms=True, render_mode="ansi")
    assert [step[0] for step in play(env, [1, 1, 2, 1])] == [1, 1, 6, 7]
    assert env.render() == "..#..\n..A..\n#.#.#\n.....\n..#.+\n"


def test_diagonal_and_idle_moves():
    env = gym.make("SparseGrid-v0", size=5, diagonal=True, idle=2)
    assert env.action_space.n == 10
    assert [step[0] for step in play(env, [5, 5, 8, 4, 9, 6, 7])] == [6, 12, 12, 8, 8, 12, 6]


def mean_next_point(mdp, x, y, radius):
    """For each action, where it leads on average from (x, y), counted from the middle."""
    side = 2 * radius + 1
    state = (y + radius) * side + x + radius
    rows, columns = np.divmod(mdp.next_states[state], side)
    return (mdp.probabilities[state] * (columns - radius + 1j * (rows - radius))).sum(axis=1)


@pytest.mark.parametrize("actions", [4, 18])
def test_a_step_on_the_plain_goes_one_unit_in_its_direction(actions):
    mdp = mdp_of(gym.make("Plain-v0", actions=actions, radius=5))
    directions = np.exp(2j * np.pi * np.arange(actions) / actions)
    np.testing.assert_allclose(mean_next_point(mdp, 2, -1, 5), 2 - 1j + directions, atol=1e-8)
    assert [optimal_value(mdp, steps) for steps in (4, 5)] == [0, 1]
    assert policy_value(mdp, [0] * 121, 15) == 0


def test_the_hill_takes_a_run_up():
    mdp = mdp_of(gym.make("Hill-v0", radius=40))
    speeds = 5 + 0.15 * (np.array([-12, 0, 12]) - 10)
    np.testing.assert_allclose(mean_next_point(mdp, 10, 5, 40), 10 + 0.15 * speeds + 1j * speeds)
    with_the_motion = np.where(np.arange(81 * 81) // 81 < 40, 0, 2)
    assert policy_value(mdp, [2] * 81 * 81, 100) < 0.01 and policy_value(mdp, with_the_motion, 100) > 0.99


@pytest.mark.parametrize(
    "name, kwargs",
    [
        ("ChainWorld-v0", {"length": 2}),
        ("ChainWorld-v0", {"length": 10**9}),
        ("ChainWorld-v0", {"rewards": [1, np.nan, 1]}),
        ("ChainWorld-v0", {"length": 9, "rewards": [1, 0, 1]}),
        ("DeepSea-v0", {"size": 2.5}),
        ("SparseGrid-v0", {"rooms": "no"}),
        ("SparseGrid-v0", {"idle": -1}),
        ("Plain-v0", {"actions": 1}),
        ("Hill-v0", {"radius": 10**6}),
    ],
)
def test_bad_arguments_are_named(name, kwargs):
    with pytest.raises(ValueError, match=next(iter(kwargs))):
        gym.make(name, **kwargs)


@pytest.mark.parametrize("action", [-1, 2, 0.5])
def test_bad_actions_are_refused(action):
    with pytest.raises(ValueError, match="action="):
        play(gym.make("ChainWorld-v0").unwrapped, [action])


def test_arrays_stand_in_only_where_they_are_the_behaviour():
    assert why_no_mdp(gym.make("Taxi-v4", is_rainy=True)) is None
    assert "fickle" in why_no_mdp(gym.make("Taxi-v4", fickle_passenger=True))
    assert "TransformReward" in why_no_mdp(gym.wrappers.TransformReward(gym.make("Taxi-v4"), abs))
    assert "BlackjackEnv" in why_no_mdp(gym.make("Blackjack-v1"))


def test_an_edited_transition_table_is_seen():
    env = gym.make("FrozenLake-v1")
    assert mdp_of(env).rewards.max() == 1
    env.unwrapped.P[0][0] = [(1.0, 1, 9.0, True)]
    assert mdp_of(env).rewards.max() == 9


def test_subprocess_envs_find_the_world_from_a_fresh_interpreter():
    code = """
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv
env = make_vec_env("sb3_ou_explore:ChainWorld-v0", 2, vec_env_cls=SubprocVecEnv)
print(env.reset(), env.step([0, 1])[0])
env.close()
"""
    assert python(code).strip() == "[3 3] [2 4]"
