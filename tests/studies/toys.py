"""Envs that worker processes import by name."""

import os
import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_ou_explore import run_study
from tests.helpers import Toy

QUIET = {"verbose": False, "jobs": 1}


def one(env, out, options=QUIET, **keys):
    """The results of a tiny study of one arm, by default a table, on ``env``."""
    defaults = {"agent": "q-learning", "seeds": 1, "timesteps": 12, "evaluations": 1, "eval_episodes": 2}
    return run_study(defaults | keys | {"tasks": {"t": {"env": env}}, "arms": {"a": {}}}, out=out, **options)


def score(*args, **kwargs):
    """That arm's final score in each run."""
    results = one(*args, **kwargs)
    assert not results.failures
    return results.tasks["t"]["a"].greedy[:, -1].tolist()


class Fragile(Toy):
    """Fails, or takes its whole process down, when training starts with seed 1."""

    def __init__(self, crash=False):
        super().__init__(gym.spaces.Discrete(2), reward=float)
        self.crash = crash

    def reset(self, *, seed=None, options=None):
        if seed == 1 and self.crash == "exit":
            sys.exit()
        if seed == 1 and self.crash:
            os._exit(1)
        if seed == 1:
            raise RuntimeError("the wheel\ncame off")
        return super().reset(seed=seed)


class Jobs(gym.Env):
    """Each of four jobs may be taken once, and pays its number."""

    observation_space, action_space = spaces.MultiBinary(4), spaces.Discrete(4)
    free = np.ones(4, np.int8)

    def reset(self, *, seed=None, options=None):
        self.free = np.ones(4, np.int8)
        return self.free, {"action_mask": self.free}

    def step(self, action):
        assert self.free[action], "illegal"
        self.free[action] = 0
        return self.free, float(action), not self.free.any(), False, {"action_mask": self.free}


class JobsWithMethod(Jobs):
    def action_masks(self):
        return self.free


gym.register("Fragile-v0", Fragile)
gym.register("Jobs-v0", JobsWithMethod)


class NoScreen(gym.Env):
    """Its renderer ends the process, as MuJoCo's can on a server."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 1, float(action), True, False, {}

    def render(self):
        os._exit(1)
