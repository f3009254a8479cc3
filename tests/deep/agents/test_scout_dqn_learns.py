"""What ScoutDQN learns with no argument but the seed."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.envs.inspection import mdp_of
from sb3_ou_explore.mdp import policy_value
from tests.helpers import Toy

SURE, GAMBLE = 0, 1


class Choice(gym.Env):
    """The first action takes a sure reward or a gamble, which is paid ``delay`` steps later whatever is done."""

    action_space = spaces.Discrete(2)

    def __init__(self, sure, prize, chance, loss=0.0, delay=0):
        self.sure, self.prize, self.chance, self.loss, self.delay = sure, prize, chance, loss, delay
        self.observation_space = spaces.Discrete(delay + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action):
        if self.t == 0 and action == SURE:
            return 0, self.sure, True, False, {}
        if self.t == self.delay:
            return 0, self.prize if self.np_random.random() < self.chance else self.loss, True, False, {}
        self.t += 1
        return self.t, 0.0, False, False, {}


def share_of_gambles(env, steps, seed):
    """Over the last quarter of a run."""
    choices = []

    def look(names, _):
        model = names["self"]
        if model.num_timesteps > 0.75 * steps and model.num_timesteps % 50 == 0:
            choices.append(model.predict(np.array([0]), deterministic=True)[0][0])
        return True

    ScoutDQN("MlpPolicy", env, seed=seed).learn(steps, look)
    return np.mean(choices)


@pytest.mark.parametrize("seed", [0, 1])
def test_it_takes_a_sure_reward_over_a_delayed_gamble_of_lower_mean(seed):
    assert share_of_gambles(Choice(0.3, prize=2, chance=0.5, loss=-2, delay=3), 6000, seed) < 0.1


@pytest.mark.parametrize("seed", [0, 1])
def test_it_takes_a_rare_large_prize_over_a_sure_reward_of_lower_mean(seed):
    assert share_of_gambles(Choice(0.5, prize=50, chance=0.02), 10_000, seed) > 0.9


@pytest.mark.parametrize("seed", [1000, 1002])
def test_it_solves_a_shuffled_deep_sea(seed):
    env = gym.make("DeepSea-v0", size=20)
    policy, _ = ScoutDQN("MlpPolicy", env, seed=seed).learn(4000).predict(np.arange(400), deterministic=True)
    assert policy_value(mdp_of(env), policy, 20) == pytest.approx(0.99)


def test_it_avoids_a_rare_large_loss_whose_mean_is_worse():
    assert share_of_gambles(Choice(0.5, prize=-1000, chance=0.004, loss=1), 12_000, seed=0) < 0.1


class Sign(gym.Env):
    """One step. The action ``x > 0`` pays ``prize``, and a third action costs a million."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, n_actions=2, prize=1.0, flipped=False, odd_reading=None, odd_reward=None):
        self.action_space, self.prize, self.flipped, self.t = spaces.Discrete(n_actions), prize, flipped, 0
        self.odd_reading, self.odd_reward = odd_reading, odd_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.uniform(-1, 1, 1).astype(np.float32), self.t + 1
        return np.float32([self.odd_reading]) if self.odd_reading and self.t == 500 else self.x, {}

    def step(self, action):
        reward = -1e6 if action == 2 else self.prize * (action == (self.x[0] > 0) ^ self.flipped)
        return self.x, self.odd_reward if self.odd_reward and self.t == 500 else reward, True, False, {}


def share_right(model):
    x = np.linspace(-1, 1, 1000, dtype=np.float32)
    return np.mean(model.predict(x[:, None], deterministic=True)[0] == (x > 0))


@pytest.mark.parametrize(
    "env, buffer_size",
    [(Sign(odd_reading=65_535), None), (Sign(3), None), (Sign(odd_reward=-1e6), 1000), (Sign(odd_reward=1e6), 1000)],
)
def test_one_extreme_does_not_keep_it_from_learning_the_rest(env, buffer_size):
    assert share_right(ScoutDQN("MlpPolicy", env, buffer_size=buffer_size, seed=0).learn(5000)) >= 0.99


def test_a_model_of_large_rewards_goes_on_to_learn_small_ones(tmp_path):
    ScoutDQN("MlpPolicy", Sign(prize=1e5, flipped=True), seed=0).learn(1000).save(tmp_path / "model")
    assert share_right(ScoutDQN.load(tmp_path / "model", Sign()).learn(5000)) >= 0.98


def test_short_calls_to_learn_train_as_one_long_one_does():
    model = ScoutDQN("MlpPolicy", Sign(), seed=0)
    for _ in range(8):
        model.learn(250)
    assert model._n_updates == 8 * 250 - model.learning_starts
    assert share_right(model) >= 0.98


@pytest.mark.parametrize("compiled", [True, False])
def test_q_net_gives_every_actions_value(compiled):
    env = Toy(spaces.Discrete(1), length=1, reward=[100.0, 90.0, 50.0].__getitem__)
    model = ScoutDQN("MlpPolicy", env, seed=0, compiled=compiled).learn(900)
    assert model.q_net(th.zeros(1))[0].tolist() == pytest.approx([100, 90, 50], abs=0.5)


def test_transitions_that_a_callback_adds_are_learned_at_their_true_values():
    """The env stays in state 0 and pays nothing. State 1 is known only from the callback: it pays 1000, then stays."""

    def add(names, _):
        one = np.ones(1)
        names["self"].replay_buffer.add(
            one, one, np.array([names["self"].num_timesteps % 3]), 1000 * one, 0 * one, [{}]
        )
        return True

    env = gym.wrappers.TransformObservation(Toy(length=10**6), lambda _: 0, spaces.Discrete(2))
    model = ScoutDQN("MlpPolicy", env, gamma=0.5, seed=0).learn(1500, add)
    assert model.q_net(th.arange(2)).max(1).values.tolist() == pytest.approx([0, 2000], abs=20)
