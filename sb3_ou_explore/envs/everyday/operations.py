"""Running something under noise: a stock, a battery and a set of queues."""

import math

import numpy as np
from gymnasium.spaces import Box

from sb3_ou_explore import checks
from sb3_ou_explore.envs.everyday.task import Task

#: LostSales and Dispatch have no end of their own, and are truncated after this many steps.
HORIZON = 200

MEAN_DEMAND, LARGEST_ORDER = 5, 10
FIRST_STOCK, FIRST_ORDERS = 7, 4

HOURS_A_DAY, HOURS = 24, 96
CAPACITY, LARGEST_FLOW = 8, 2
MEAN_PRICE, DAILY_SWING = 60, 20
#: The price's noise is AR(1), and starts with its stationary spread: 7.8 / √(1 − 0.8²) = 13.
NOISE_MEMORY, NOISE_SHOCK, NOISE_SPREAD = 0.8, 7.8, 13
BUYING_FACTOR, SELLING_FACTOR = 1.08, 0.92

#: The chance that each server finishes a job in a step.
SPEEDS = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.4])
#: The bound of the observation space. Queues are not cut there, and a bad policy's grow longer.
LONG_QUEUE = 30


class LostSales(Task):
    """Order 0 to 10 units a step, to meet a Poisson demand of 5. Demand that finds no stock is lost.

    The observation is the stock and then the orders under way, oldest first. Each unit left over costs 1.

    :param lead: An order can be sold this many steps later.
    :param penalty: The cost of each lost sale.
    """

    def __init__(self, lead: int = 4, penalty: float = 4) -> None:
        self.lead, self.penalty = checks.integer("lead", lead, 2), checks.number("penalty", penalty, 0)
        super().__init__(Box(0, np.inf, (self.lead,)), LARGEST_ORDER + 1, HORIZON)

    def _start(self) -> None:
        self.stock, self.orders = FIRST_STOCK, [FIRST_ORDERS] * (self.lead - 1)

    def _move(self, action: int) -> tuple[float, bool]:
        left = self.stock - self.np_random.poisson(MEAN_DEMAND)
        self.stock, self.orders = max(left, 0) + self.orders[0], [*self.orders[1:], action]
        return -max(left, -self.penalty * left), False

    def _observation(self) -> np.ndarray:
        return np.array([self.stock, *self.orders], np.float32)


def expected_price(hour: int) -> float:
    """The daily wave, which peaks at hour 6."""
    return MEAN_PRICE + DAILY_SWING * math.sin(hour * math.pi / (HOURS_A_DAY / 2))


class Battery(Task):
    """Trade stored energy for four days. Actions 0 to 4 change the charge by −2 to 2, within 0 and 8.

    The observation is (charge, price, hour of the day, hour of the episode). The price is a daily wave plus wandering
    noise. Buying costs 8% more than the price, and selling pays 8% less.
    """

    def __init__(self) -> None:
        super().__init__(Box(-np.inf, np.inf, (4,)), 2 * LARGEST_FLOW + 1, HOURS)

    @property
    def price(self) -> float:
        return expected_price(self._steps) + self.noise

    def _start(self) -> None:
        self.charge, self.noise = 0, self.np_random.normal(0, NOISE_SPREAD)

    def _move(self, action: int) -> tuple[float, bool]:
        flow = min(max(action - LARGEST_FLOW, -self.charge), CAPACITY - self.charge)
        pay = -flow * self.price * (BUYING_FACTOR if flow > 0 else SELLING_FACTOR)
        self.charge += flow
        self.noise = NOISE_MEMORY * self.noise + self.np_random.normal(0, NOISE_SHOCK)
        return pay, self._steps + 1 == HOURS

    def _observation(self) -> np.ndarray:
        return np.array([self.charge, self.price, self._steps % HOURS_A_DAY, self._steps], np.float32)


class Dispatch(Task):
    """Send each step's job to one of six servers of unequal speed.

    The observation is the length of each queue. Every job that is unfinished after the step costs 1.
    """

    def __init__(self) -> None:
        super().__init__(Box(0, LONG_QUEUE, SPEEDS.shape), len(SPEEDS), HORIZON)

    def _start(self) -> None:
        self.queues = np.zeros(len(SPEEDS))

    def _move(self, action: int) -> tuple[float, bool]:
        self.queues[action] += 1
        finished = self.np_random.random(len(SPEEDS)) < SPEEDS
        self.queues = np.maximum(self.queues - finished, 0)
        return -self.queues.sum(), False

    def _observation(self) -> np.ndarray:
        return self.queues.astype(np.float32)
