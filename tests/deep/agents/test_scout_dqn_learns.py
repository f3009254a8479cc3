"""What ScoutDQN learns with no argument but the seed."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.envs.inspection import mdp_of
from sb3_ou_explore.mdp import policy_value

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
