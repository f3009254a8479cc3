"""The rule of Han's paper, to the letter."""

import math

import numpy as np
from numpy.random import Generator

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.process import normal_cdf
from sb3_ou_explore.exploration.rule import GREEDY, Rule


class HanRule(Rule):
    """``"han"``: Algorithm 1 of Han's paper. h ← h − θh + √(2θ)ξ from h = 0; explore while ``|h| < ε``.

    Here ε is a threshold, not a share: 0.1 explores on 7.9% of steps and 1.0 on 68%. With two actions the choice
    is sign(h). With more, the band (−ε, ε) is cut into equally likely slices.

    :param theta: How fast h forgets. The recursion diverges from 2 on.
    """

    compiled = True
    full_epsilon = math.inf

    def __init__(self, theta: float = 0.05) -> None:
        self.theta = checks.number("theta", theta, 0, 2, strict=True)

    def initial_state(self, n_actions: int, rng: Generator) -> np.ndarray:
        return np.zeros(1)

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        h = state[0] = state[0] - self.theta * state[0] + math.sqrt(2.0 * self.theta) * rng.standard_normal()
        if abs(h) >= epsilon:
            return GREEDY
        spread = math.sqrt(2.0 / (2.0 - self.theta))
        below = normal_cdf(-epsilon / spread)
        position = (normal_cdf(h / spread) - below) / (1.0 - 2.0 * below)
        return min(int(position * n_actions), n_actions - 1)
