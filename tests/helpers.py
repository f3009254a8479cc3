"""Small envs, rules and tools that several test files use."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ou_explore import GREEDY, Rule


class Toy(gym.Env):
    """Random observations from any space, episodes of a fixed length, and a record of the actions taken."""

    def __init__(self, observations=None, actions=None, length=10, reward=lambda action: 0.0, truncate=False):
        self.observation_space = spaces.Box(-1, 1, (3,)) if observations is None else observations
        self.action_space = spaces.Discrete(3) if actions is None else actions
        self.length, self.reward, self.truncate = length, reward, truncate
        self.actions = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.actions.append(int(action))
        self.t += 1
        end = self.t >= self.length
        return (
            self.observation_space.sample(),
            self.reward(action),
            end and not self.truncate,
            end and self.truncate,
            {},
        )


class Sticky(Rule):
    """A user's rule: ε-greedy that tends to repeat its last random action."""

    def __init__(self, keep=0.9):
        self.keep = keep

    def initial_state(self, n_actions, rng):
        return np.zeros(1)

    def step(self, state, n_actions, epsilon, episode_start, rng):
        if rng.random() > self.keep:
            state[0] = int(rng.random() * n_actions)
        return int(state[0]) if rng.random() < epsilon else GREEDY


class CompiledSticky(Sticky):
    compiled = True


def python(code, *args, **kwargs):
    """Run code in a fresh interpreter and return what it printed."""
    result = subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True, **kwargs)
    assert result.returncode == 0, result.stderr
    return result.stdout
