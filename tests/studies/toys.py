"""Envs that worker processes import by name."""

import os

import gymnasium as gym

from tests.helpers import Toy


class Fragile(Toy):
    """Fails, or takes its whole process down, when training starts with seed 1."""

    def __init__(self, crash=False):
        super().__init__(gym.spaces.Discrete(2), reward=float)
        self.crash = crash

    def reset(self, *, seed=None, options=None):
        if seed == 1 and self.crash:
            os._exit(1)
        if seed == 1:
            raise RuntimeError("the wheel\ncame off")
        return super().reset(seed=seed)


gym.register("Fragile-v0", Fragile)
