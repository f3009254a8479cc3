"""εz-greedy (Dabney, Ostrovski and Barreto, 2021; https://arxiv.org/abs/2006.01782)."""

import numpy as np
from numpy.random import Generator

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.rule import GREEDY, Rule, uniform_action

#: The slots of the state.
ACTION, AGE, WEIGHT_LEFT, BURSTS, BURST_STEPS, OWED, FIRST_EPSILON = SLOTS = range(7)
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
        return np.zeros(len(SLOTS))

    def pool(self, n_envs: int) -> list[int]:
        # With many envs ε falls within the life of one burst, so the rate of starts alone cannot follow it.
        self.keeps_count = self.match_share
        return [BURSTS, BURST_STEPS, OWED]

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        credit = 1.0 + state[OWED] / OVERDRAFT if self.keeps_count else 1.0
        outdated = credit <= 0.0 and state[FIRST_EPSILON] > 2.0 * epsilon
        state[OWED] += self.keeps_count * min(epsilon, 1.0)
        if episode_start or outdated or state[WEIGHT_LEFT] <= 0.0 or state[AGE] >= self.max_duration:
            state[WEIGHT_LEFT] = 0.0
            rate = epsilon
            if self.match_share and state[BURSTS] > 0:
                rate /= epsilon + (1.0 - epsilon) * state[BURST_STEPS] / state[BURSTS]
            if rng.random() >= rate * credit and epsilon < 1.0:
                return GREEDY
            state[ACTION], state[AGE], state[FIRST_EPSILON] = uniform_action(n_actions, rng), 0.0, epsilon
            state[WEIGHT_LEFT] = rng.random() * self.total_weight
            state[BURSTS] += 1
        # Inverse-CDF sampling of the length, a term a step: the burst ends when its drawn weight is used up.
        state[AGE] += 1
        state[WEIGHT_LEFT] -= state[AGE] ** -self.mu
        state[BURST_STEPS] += 1
        state[OWED] -= self.keeps_count
        return int(state[ACTION])
