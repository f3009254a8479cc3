"""Ordinary ε-greedy."""

import numpy as np
from numpy.random import Generator

from sb3_ou_explore.exploration.rule import GREEDY, Rule, uniform_action


class WhiteRule(Rule):
    """``"white"``: ordinary ε-greedy, with a coin for each env."""

    compiled = True
    memoryless = True

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        return uniform_action(n_actions, rng) if rng.random() < epsilon else GREEDY
