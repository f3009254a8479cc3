"""εz-greedy (Dabney, Ostrovski and Barreto, 2021; https://arxiv.org/abs/2006.01782)."""

import numpy as np
from numpy.random import Generator

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.rule import GREEDY, Rule, uniform_action
from sb3_ou_explore.jit import fields

STATE = fields(
    action=float,  # The present burst's.
    age=float,  # Its steps so far.
    weight_left=float,  # It ends when this is used up.
    bursts=float,  # How many there have been, and their steps in all.
    burst_steps=float,
    owed=float,  # The sum of ε so far, less the steps that explored.
    first_epsilon=float,  # ε when the present burst began.
)
FIELD_NAMES = list(STATE.names or ())
N_FIELDS = len(FIELD_NAMES)
#: Several envs start no burst while together they are this many exploring steps ahead of ε.
OVERDRAFT = 30.0


class EZRule(Rule):
    """``"ez"``: εz-greedy (Dabney, Ostrovski and Barreto, 2021).

    A burst repeats one random action for n steps, with P(n) ∝ n^−μ, or until the episode ends.

    :param mu: The exponent μ. Lower values give longer bursts.
    :param max_duration: The longest burst, at most 10 million.
    :param match_share: False, as published, starts a burst with probability ε. True makes ε the share of exploring
        steps: it starts one with probability ε / (ε + L(1 − ε)), where L is the mean length of the bursts so far.
        Several envs have L in common, and also count the steps owed, the sum of ε less those that explored. The
        probability is then multiplied by 1 + owed/30, and at 0 that also ends bursts begun at over twice today's ε.
    """

    compiled = True

    def __init__(self, mu: float = 2.0, max_duration: int = 10_000, match_share: bool = True) -> None:
        self.mu = checks.number("mu", mu, 0, strict=True)
        self.max_duration = checks.integer("max_duration", max_duration, 1, 10_000_000)
        self.match_share = checks.flag("match_share", match_share)
        self.total_weight = float(np.sum(np.arange(1.0, self.max_duration + 1) ** -self.mu))
        self.keeps_count = False

    def initial_state(self, n_actions: int, rng: Generator) -> np.ndarray:
        return np.zeros(N_FIELDS)

    def pool(self, n_envs: int) -> list[int]:
        # With many envs ε falls within the life of one burst, so the rate of starts alone cannot follow it.
        self.keeps_count = self.match_share
        return [FIELD_NAMES.index(name) for name in ("bursts", "burst_steps", "owed")]

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        named = state[:N_FIELDS].view(STATE)[0]
        credit = 1.0 + named.owed / OVERDRAFT if self.keeps_count else 1.0
        outdated = credit <= 0.0 and named.first_epsilon > 2.0 * epsilon
        named.owed += self.keeps_count * min(epsilon, 1.0)
        if episode_start or outdated or named.weight_left <= 0.0 or named.age >= self.max_duration:
            named.weight_left = 0.0
            rate = epsilon
            if self.match_share and named.bursts > 0:
                rate /= epsilon + (1.0 - epsilon) * named.burst_steps / named.bursts
            if rng.random() >= rate * credit and epsilon < 1.0:
                return GREEDY
            named.action, named.age, named.first_epsilon = uniform_action(n_actions, rng), 0.0, epsilon
            named.weight_left = rng.random() * self.total_weight
            named.bursts += 1
        # Inverse-CDF sampling of the length, a term a step: the burst ends when its drawn weight is used up.
        named.age += 1
        named.weight_left -= named.age**-self.mu
        named.burst_steps += 1
        named.owed -= self.keeps_count
        return int(named.action)
