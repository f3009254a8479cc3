"""Choosing for cases that are never seen twice: items to pack, and customers to tempt."""

import math

import numpy as np
from gymnasium.spaces import Box

from sb3_ou_explore.envs.everyday.task import Task

ITEMS, ROOM = 50, 6.0

OFFERS, TRAITS = 10, 20
#: The weight of each trait in the log-odds that an offer is taken. All instances have the same.
TASTES = np.random.default_rng(0).normal(0, 0.25, (OFFERS, TRAITS))
AVERAGE_LOG_ODDS = -2
#: The bound of the observation space, in standard deviations.
LARGEST_TRAIT = 9


class Knapsack(Task):
    """Leave (0) or take (1) each of 50 items as it comes, with room for a total size of 6.

    The observation is (room, items left, size, worth), where size and worth are uniform from 0 to 1.
    A taken item pays its worth. One that does not fit is left.
    """

    def __init__(self) -> None:
        super().__init__(Box(0, ITEMS, (4,)), 2, ITEMS)

    def _start(self) -> None:
        self.room, self.item = ROOM, self.np_random.random(2)

    def _move(self, action: int) -> tuple[float, bool]:
        size, worth = self.item
        taken = action == 1 and size <= self.room
        if taken:
            self.room -= size
        self.item = self.np_random.random(2)
        return worth if taken else 0.0, self._steps + 1 == ITEMS

    def _observation(self) -> np.ndarray:
        return np.array([self.room, ITEMS - self._steps, *self.item], np.float32)


class Offers(Task):
    """A contextual bandit: make one of ten offers to a customer, whom 20 standard normal numbers describe.

    It pays 1 if the offer is taken, which it is with the chance sigmoid(tastes[offer] · customer − 2).
    """

    def __init__(self) -> None:
        super().__init__(Box(-LARGEST_TRAIT, LARGEST_TRAIT, (TRAITS,)), OFFERS, 1)

    def _start(self) -> None:
        self.customer = self.np_random.standard_normal(TRAITS, np.float32)

    def _move(self, action: int) -> tuple[float, bool]:
        log_odds = AVERAGE_LOG_ODDS + TASTES[action] @ self.customer
        return float(self.np_random.random() < 1 / (1 + math.exp(-log_odds))), True

    def _observation(self) -> np.ndarray:
        return self.customer.copy()
