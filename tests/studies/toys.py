"""Envs that worker processes import by name."""

import os
import sys

import gymnasium as gym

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


gym.register("Fragile-v0", Fragile)
