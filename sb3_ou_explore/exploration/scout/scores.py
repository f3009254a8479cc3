"""Fading means of the returns of two players, the greedy policy and the scout."""

import math
from typing import Any

from sb3_ou_explore.jit import fields, jitable

#: A return counts as at most this many deviations from the mean, so that one odd reward cannot hide a lead.
FARTHEST = 6.0

#: A player's fading count of trials, the mean and the variance of their returns, and their mean length.
SCORE = fields(weight=float, average=float, variance=float, steps=float)
GREEDY_SCORE, SCOUT_SCORE = range(2)


@jitable
def both_have_played(scores: Any) -> bool:
    return scores[GREEDY_SCORE].weight > 0 and scores[SCOUT_SCORE].weight > 0


@jitable
def pooled(scores: Any) -> tuple[float, float]:
    """The mean and the deviation of both players' returns together."""
    greedy, scout = scores[GREEDY_SCORE], scores[SCOUT_SCORE]
    part, lead = greedy.weight / (greedy.weight + scout.weight), greedy.average - scout.average
    variance = part * greedy.variance + (1 - part) * scout.variance + part * (1 - part) * lead * lead
    return scout.average + part * lead, math.sqrt(variance)


@jitable
def standard_error(scores: Any) -> float:
    """That of the difference between the two means, if the players were equally good."""
    return pooled(scores)[1] * math.sqrt(1 / scores[GREEDY_SCORE].weight + 1 / scores[SCOUT_SCORE].weight)


@jitable
def add_return(scores: Any, player: int, total: float, steps: int, window: float) -> None:
    """Add a trial, and let all earlier ones fade over ``window`` trials."""
    if both_have_played(scores):
        mean, deviation = pooled(scores)
        if deviation:
            total = min(max(total, mean - FARTHEST * deviation), mean + FARTHEST * deviation)
    for each in (GREEDY_SCORE, SCOUT_SCORE):
        scores[each].weight *= 1 - 1 / window
    score = scores[player]
    score.weight += 1
    gap = total - score.average
    score.average += gap / score.weight
    score.variance += (gap * (total - score.average) - score.variance) / score.weight
    score.steps += (steps - score.steps) / score.weight
