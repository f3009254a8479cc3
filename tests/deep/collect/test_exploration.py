import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_ou_explore import GREEDY, OUDQN, Rule
from tests.helpers import Toy

HALF = {"exploration_initial_eps": 0.5, "exploration_final_eps": 0.5}


class Record(BaseCallback):
    def __init__(self, read):
        super().__init__()
        self.read, self.values = read, []

    def _on_step(self):
        self.values.append(self.read(self))
        return True


def stored(model, name="actions"):
    return getattr(model.replay_buffer, name)[: model.replay_buffer.pos].reshape(-1, model.n_envs)


def always_zero(model):
    """Make action 0 the greedy one, so that any other action is an exploring step."""

    def predict(observation, deterministic):
        return np.array([0 if deterministic else model.action_space.sample() for _ in observation]), None

    model.predict = predict
    return model


def test_the_main_job():
    model = OUDQN("MlpPolicy", gym.make("ChainWorld-v0"), seed=0).learn()
    assert evaluate_policy(model, Monitor(gym.make("ChainWorld-v0")), 1)[0] == 4


@pytest.mark.parametrize("rule", ["ou", "han", "white", "ez"])
@pytest.mark.parametrize("compiled", [True, False])
def test_a_split_run_takes_the_same_actions(make, rule, compiled):
    whole = make(Toy(length=7), exploration=rule, compiled=compiled, **HALF).learn(200)
    split = make(Toy(length=7), exploration=rule, compiled=compiled, **HALF).learn(100)
    np.testing.assert_array_equal(stored(whole), stored(split.learn(100, reset_num_timesteps=False)))


def test_the_epsilon_trace_is_stocks_and_warm_up_is_correlated(algorithm):
    traces = []
    for kind in (algorithm.__bases__[1], algorithm):
        record = Record(lambda callback: callback.model.exploration_rate)
        model = kind("MlpPolicy", Toy(length=500), learning_starts=200, train_freq=100, seed=0).learn(1000, record)
        traces.append(record.values)
    assert traces[0] == traces[1]
    warm_up = stored(model)[:200]
    assert np.mean(warm_up[1:] == warm_up[:-1]) > 0.6


@pytest.mark.parametrize("rule", ["ou", "white"])
def test_each_env_has_its_own_coin(make, rule):
    kwargs = {"gate_theta": 0.2} if rule == "ou" else {}
    # One long episode each: ou favours episode starts, which short episodes would line up across the envs.
    env = make_vec_env(lambda: Toy(actions=gym.spaces.Discrete(500), length=1000), 8)
    model = always_zero(make(env, exploration=rule, exploration_kwargs=kwargs, buffer_size=9000, **HALF)).learn(8000)
    explored = (stored(model)[300:] != 0).sum(axis=1)
    assert explored.mean() == pytest.approx(4, abs=0.5)
    assert np.mean((explored == 0) | (explored >= 7)) < 0.15
    assert model.explored_share == pytest.approx(np.mean(stored(model) != 0), abs=0.025)


def test_an_episode_end_stops_only_that_envs_burst(make):
    env = DummyVecEnv([lambda n=n: Toy(actions=gym.spaces.Discrete(1000), length=n) for n in (3, 5)])
    model = make(env, exploration="ez", exploration_kwargs={"mu": 0.01}).learn(16)
    changes = np.diff(stored(model), axis=0) != 0
    assert [(np.flatnonzero(column) + 1).tolist() for column in changes.T] == [[3, 6], [5]]


def test_a_rule_is_told_of_resets_and_cannot_skip_warm_up(make):
    starts = []

    class Spy(Rule):
        def step(self, state, n_actions, epsilon, episode_start, rng):
            starts.append(bool(episode_start))
            return GREEDY

    model = make(Toy(length=3), exploration=Spy).learn(4).learn(4).learn(4, reset_num_timesteps=False)
    assert np.flatnonzero(starts).tolist() == [0, 3, 4, 7, 10]
    assert model.explored_share == 1


@pytest.mark.parametrize("compiled", [True, False])
def test_greedy_steps_honour_an_overridden_predict(algorithm, compiled):
    class Masked(algorithm):
        def predict(self, *args, **kwargs):
            actions, state = super().predict(*args, **kwargs)
            return np.where(actions == 2, 0, actions), state

    env = Toy(reward=lambda action: float(action == 2))
    settings = {"exploration_initial_eps": 0, "exploration_final_eps": 0, "learning_rate": 0.01, "exploration": "white"}
    model = Masked("MlpPolicy", env, compiled=compiled, batch_size=8, seed=0, **settings).learn(200)
    assert 2 in env.actions[:100]
    assert 2 not in env.actions[100:]
    assert model.policy.predict(np.zeros(3))[0] == 2


def test_a_stochastic_evaluation_changes_no_draw(make):
    def run(callback):
        model = make(Toy(), reward_noise=1.0, exploration_kwargs={"gate_theta": 0.1}, **HALF)
        always_zero(model).learn(200, callback)
        return np.c_[stored(model), stored(model, "rewards")]

    evaluation = Record(lambda callback: type(callback.model).predict(callback.model, np.zeros(3), deterministic=False))
    np.testing.assert_array_equal(run(None), run(evaluation))


def test_set_random_seed_seeds_the_exploration(make):
    def actions(seed):
        model = make(Toy(), seed=None)
        model.set_random_seed(seed)
        return stored(model.learn(20)).tolist()

    assert actions(1) == actions(1) != actions(2)


@pytest.mark.parametrize("wrap", [lambda env: env, VecNormalize])
def test_stored_rewards_are_noisy_and_logged_ones_clean(make, wrap):
    env = wrap(make_vec_env(lambda: Toy(reward=lambda _: 1.0), 2))
    model = make(env, reward_noise=2.0).learn(1600)
    rewards = stored(model, "rewards")
    assert (rewards.mean(), rewards.std(), np.corrcoef(rewards.T)[0, 1]) == pytest.approx((1, 2, 0), abs=0.15)
    assert {episode["r"] for episode in model.ep_info_buffer} == {10}
    assert evaluate_policy(model, env) == (10, 0)
