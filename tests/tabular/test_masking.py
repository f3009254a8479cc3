import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.monitor import Monitor

from sb3_ou_explore import UCBQ, QLearning
from tests.helpers import Sticky, Toy


class Jobs(gym.Env):
    """Each of four jobs may be done once, and job i pays if it is the i-th. The observation hides which are left."""

    observation_space, action_space = gym.spaces.Discrete(5), gym.spaces.Discrete(4)

    def __init__(self):
        self.left = np.ones(4, bool)

    def reset(self, *, seed=None, options=None):
        self.left[:] = True
        return 0, {}

    def step(self, action):
        assert self.left[action], "That job is done."
        self.left[action] = False
        done = 4 - int(self.left.sum())
        return done, float(action == done - 1), done == 4, False, {}

    def action_masks(self):
        return self.left


def fixed_mask(mask, **kwargs):
    return ActionMasker(Toy(gym.spaces.Discrete(1), gym.spaces.Discrete(len(mask)), **kwargs), lambda _: mask)


@pytest.mark.parametrize(
    "agent_class, kwargs",
    [(QLearning, {}), (QLearning, {"exploration": Sticky}), (UCBQ, {}), (UCBQ, {"horizon": 4, "max_value": 5})],
)
def test_only_legal_actions_are_taken_and_the_best_order_is_found(agent_class, kwargs):
    agent = agent_class(Jobs(), use_masking=True, epsilon=0.2, seed=0, **kwargs).learn(8000)
    assert evaluate_policy(agent, Monitor(Jobs()), 3) == (4, 0)
    assert evaluate_policy(agent, Monitor(Jobs()), 50, deterministic=False)[0] < 4


@pytest.mark.parametrize("agent_class", [QLearning, UCBQ])
def test_taxis_masks_stay_compiled_and_both_routes_agree(agent_class):
    env = gym.make("Taxi-v4", is_rainy=True)
    compiled, stepping = (
        agent_class(each, use_masking=True, epsilon=0.3, seed=0).learn(3000) for each in (env, gym.Wrapper(env))
    )
    assert compiled.why_not_compiled() is None
    np.testing.assert_array_equal(compiled.q_table, stepping.q_table)
    illegal = np.array([env.unwrapped.action_mask(state) for state in range(500)]) == 0
    assert np.ptp(compiled.q_table[illegal]) == 0 < np.ptp(compiled.q_table[~illegal])


def test_a_mask_method_on_taxi_is_obeyed():
    env = gym.make("Taxi-v4")
    env.unwrapped.action_masks = lambda: np.arange(6) == 2
    agent = QLearning(env, use_masking=True).learn(100)
    assert "masks" in agent.why_not_compiled()
    assert np.flatnonzero(agent.q_table.any(axis=0)).tolist() == [2]


@pytest.mark.parametrize("length", [1, 2])
@pytest.mark.parametrize(
    "agent_class, kwargs", [(QLearning, {"learning_rate": 1}), (UCBQ, {"c": 0, "max_value": 1000})]
)
def test_no_illegal_action_is_bootstrapped_from_even_at_a_time_limit(agent_class, kwargs, length):
    agent = agent_class(fixed_mask([0, 1, 1], length=length, truncate=True), gamma=0.5, use_masking=True, **kwargs)
    agent.epsilon, agent.q_table = 0, [[100, -8, -20]]
    assert agent.learn(1).q_table.tolist() == [[100, -4, -20]]


def test_no_legal_action_means_no_future_at_a_time_limit_and_an_error_before():
    def agent(length):
        env = ActionMasker(Toy(gym.spaces.Discrete(1), length=length, truncate=True), lambda env: [not env.t, 0, 0])
        agent = QLearning(env, learning_rate=1, use_masking=True)
        agent.q_table = [[5, 5, 5]]
        return agent

    assert agent(1).learn(1).q_table.tolist() == [[0, 5, 5]]
    with pytest.raises(ValueError, match="no legal action"):
        agent(2).learn(1)


@pytest.mark.parametrize(
    "make, shares",
    [
        (lambda env: QLearning(env, learning_rate=0, epsilon=0, use_masking=True, seed=0), [1 / 3, 0, 1 / 3, 0, 1 / 3]),
        (lambda env: UCBQ(env, gamma=0, c=0, epsilon=0.4, use_masking=True, seed=0), [0.2, 0, 0.6, 0, 0.2]),
    ],
)
def test_ties_and_other_actions_are_spread_over_the_legal_ones(make, shares):
    env = fixed_mask([1, 0, 1, 0, 1], reward=lambda action: float(action == 2))
    make(env).learn(6000)
    assert np.bincount(env.unwrapped.actions) / 6000 == pytest.approx(shares, abs=0.03)


def test_predict_keeps_to_the_mask_and_needs_one_after_loading(tmp_path):
    QLearning(fixed_mask([1, 1, 1]), epsilon=1, use_masking=True, seed=0).save(tmp_path / "agent")
    agent = QLearning.load(tmp_path / "agent")
    agent.q_table = [[3, 2, 1]]
    assert agent.predict(0, deterministic=True, action_masks=[0, 1, 1]) == (1, None)
    assert agent.predict([0, 0], deterministic=True, action_masks=[[0, 0, 1], [1, 0, 1]])[0].tolist() == [2, 0]
    actions, _ = agent.predict([0] * 2000, action_masks=np.tile([True, False, True], (2000, 1)))
    assert np.bincount(actions) / 2000 == pytest.approx([0.5, 0, 0.5], abs=0.04)
    for mask, message in [
        (None, "action_masks is missing"),
        ([1, 1], "wrong length"),
        ([0, 0, 0], "no legal action"),
        ([[1, 1, 1]] * 2, "2 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.predict(0, action_masks=mask)


def test_the_maskable_evaluation_follows_a_step_indexed_table():
    env = fixed_mask([1, 1, 0], length=2, reward=float)
    agent = UCBQ(env, horizon=2, use_masking=True)
    agent.q_table = [[[1, 0, 9]], [[0, 1, 9]]]
    evaluate_policy(agent, Monitor(env), 2)
    assert env.unwrapped.actions == [0, 1, 0, 1]


def test_masking_that_is_off_or_has_no_masks_is_explained():
    with pytest.warns(UserWarning, match="use_masking=True") as notices:
        agent = QLearning(Jobs()).learn(1)
    assert len(notices) == 1
    agent.use_masking = True
    assert agent.learn(100, reset_num_timesteps=False).episode_lengths.tolist() == [4] * 25
    with pytest.raises(ValueError, match=r"no action_masks\(\)"):
        QLearning("FrozenLake-v1", use_masking=True).learn(1)


def test_masks_follow_a_wrapper_that_makes_a_new_env_for_each_episode():
    class Fresh(gym.Wrapper):
        def reset(self, **kwargs):
            self.env = Jobs()
            return super().reset(**kwargs)

    agent = QLearning(Fresh(Jobs()), use_masking=True, epsilon=1.0, seed=0).learn(40)
    assert agent.episode_lengths.tolist() == [4] * 10
