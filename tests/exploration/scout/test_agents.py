"""The scout in each agent, on a task that no state-blind rule solves: one of its 2¹⁴ paths pays."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ou_explore import OUDQN, OUQRDQN, FiniteEnv, FiniteMDP, QLearning, ScoutDQN
from sb3_ou_explore.envs.inspection import mdp_of
from sb3_ou_explore.mdp import policy_value
from tests.helpers import Toy

N = 14


def picture(state):
    image = np.zeros((3 * N, 3 * N, 1), np.uint8)
    image[3 * (state // N) :][:3, 3 * (state % N) :][:, :3] = 255
    return image


VIEWS = {
    "Discrete": (spaces.Discrete(N * N), int),
    "MultiDiscrete": (spaces.MultiDiscrete([N, N]), lambda state: np.array(divmod(state, N))),
    "MultiBinary": (spaces.MultiBinary(8), lambda state: np.unpackbits(np.uint8(state)).astype(np.int8)),
    "one-hot Box": (spaces.Box(0, 1, (N, N)), lambda state: np.eye(1, N * N, state, np.float32).reshape(N, N)),
    "image": (spaces.Box(0, 255, (3 * N, 3 * N, 1), np.uint8), picture),
    "Dict": (
        spaces.Dict(row=spaces.Discrete(N), column=spaces.Box(0, N, (1,))),
        lambda state: {"row": state // N, "column": np.float32([state % N])},
    ),
}


def deep_sea(view="Discrete"):
    space, show = VIEWS[view]
    return gym.wrappers.TransformObservation(gym.make("DeepSea-v0", size=N), show, space)


def untrained(algorithm, env, **kwargs):
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    settings = {"exploration": "scout", "learning_starts": 10**6, "buffer_size": 4000, "seed": 0} | kwargs
    return algorithm(policy, env, policy_kwargs={"net_arch": [4]}, **settings)


def finds_reward(model, steps=2500):
    return model.learn(steps).replay_buffer.rewards.max() > 0.5


@pytest.mark.parametrize("view", VIEWS)
def test_it_finds_the_reward_through_every_kind_of_observation(view):
    assert finds_reward(untrained(OUDQN, deep_sea(view)))


def test_ou_does_not():
    assert not finds_reward(untrained(OUDQN, deep_sea(), exploration="ou"))


@pytest.mark.parametrize("algorithm", [OUQRDQN, ScoutDQN])
def test_it_sees_through_vec_normalize_on_many_envs(algorithm):
    assert finds_reward(untrained(algorithm, VecNormalize(make_vec_env(lambda: deep_sea("one-hot Box"), 4))), 4000)


def test_it_finds_its_way_through_a_continuous_maze():
    assert finds_reward(untrained(OUDQN, gym.make("PointMaze-v0"), buffer_size=6000), 6000)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_it_opens_a_lock_that_never_ends(wrap):
    # The wrong one of two actions goes back to the start, and the last of 30 states pays.
    right, to = np.random.default_rng(0).integers(2, size=30), np.zeros((30, 2, 1), int)
    to[np.arange(29), right[:29], 0] = np.arange(1, 30)
    env = wrap(FiniteEnv(FiniteMDP(to, 1.0, to == 29), step_limit=None))
    assert QLearning(env, exploration="scout", seed=0).learn(5000).q_table.max() > 0


def test_q_learning_solves_it_alike_on_both_routes():
    plain = gym.make("DeepSea-v0", size=N)
    compiled, stepped = (QLearning(env, exploration="scout", seed=0).learn(20_000) for env in (plain, deep_sea()))
    assert (compiled.why_not_compiled(), bool(stepped.why_not_compiled())) == (None, True)
    np.testing.assert_array_equal(compiled.q_table, stepped.q_table)
    assert policy_value(mdp_of(plain), compiled.q_table.argmax(axis=1), N) == pytest.approx(0.99)


def test_it_tries_every_legal_action_of_taxi_and_no_other():
    agent = QLearning("Taxi-v4", exploration="scout", use_masking=True, seed=0).learn(20_000)
    graph, taxi = agent._scout.graph, agent.env.unwrapped
    masks = [taxi.action_mask(state) for state in graph.keys[: graph.status[0].cells]]
    assert len(masks) == 400
    np.testing.assert_array_equal(graph.tries[:400] > 0, masks)


@pytest.mark.parametrize("space", [spaces.Discrete(50), spaces.Box(0, 1, (2,))])
def test_a_saved_or_copied_deep_scout_goes_on_as_it_would_have(space, tmp_path):
    model = untrained(OUDQN, Toy(space), exploration_kwargs={"ignore_noise": False}).learn(600)
    model.save(tmp_path / "model")
    twin = copy.deepcopy(model)
    loaded = OUDQN.load(tmp_path / "model", copy.deepcopy(model.env), force_reset=False)
    forgetful = OUDQN.load(tmp_path / "model", copy.deepcopy(model.env), force_reset=False)
    forgetful._collector.explorer.scout.graph.tries[:] = 0
    actions = [
        each.learn(400, reset_num_timesteps=False).env.envs[0].unwrapped.actions
        for each in (model, twin, loaded, forgetful)
    ]
    assert actions[0] == actions[1] == actions[2] != actions[3]


def test_a_saved_tabular_scout_goes_on_as_it_would_have(tmp_path):
    agent = QLearning("Taxi-v4", exploration="scout", seed=0).learn(1000)
    agent.save(tmp_path / "agent")
    loaded = QLearning.load(tmp_path / "agent", "Taxi-v4")
    np.testing.assert_array_equal(*(each.learn(3000, reset_num_timesteps=False).q_table for each in (agent, loaded)))


def test_a_damaged_graph_is_refused(tmp_path):
    agent = QLearning("Taxi-v4", exploration="scout", seed=0).learn(100)
    agent._scout.graph.next_cells[:] = 10**6
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="saved scout is damaged"):
        QLearning.load(tmp_path / "agent")


@pytest.mark.parametrize("in_env", [True, False])
def test_noise_on_a_sparse_reward_leaves_the_scout_its_share(in_env):
    env, rng = gym.make("PointMaze-v0"), np.random.default_rng(0)
    env = gym.wrappers.TransformReward(env, lambda reward: reward + in_env * rng.normal())
    assert (
        untrained(OUDQN, env, reward_noise=float(not in_env)).learn(3000)._collector.explorer.scout.ledger[0].debt == 0
    )


def test_it_searches_afresh_when_a_solved_sea_is_changed():
    agent = QLearning(gym.make("DeepSea-v0", size=20), exploration="scout", seed=0).learn(300_000)
    assert agent._scout.ledger[0].debt == 200
    agent.set_env(gym.make("DeepSea-v0", size=20, shuffled=False))
    assert max(agent.learn(3000).episode_returns[-150:]) > 0.9
