"""Tasks of the kind that people bring: dense or noisy rewards, and a new situation in each episode."""

from sb3_ou_explore.envs.everyday.choices import Knapsack, Offers
from sb3_ou_explore.envs.everyday.four_in_a_row import FourInARow
from sb3_ou_explore.envs.everyday.operations import Battery, Dispatch, LostSales
from sb3_ou_explore.envs.everyday.snake import Snake

__all__ = ["Battery", "Dispatch", "FourInARow", "Knapsack", "LostSales", "Offers", "Snake"]
