"""Telling a shaped reward, which shows the way by itself, from a sparse one.

A reward is *shaped* if it keeps taking new values, and each is correlated with the one before by over a half. Noise
also has many values, but no such correlation.
"""

from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.jit import fields, jitable

#: A reward is new unless it is one of this many latest values.
KNOWN_REWARDS = 4
#: Over about this many steps, a shaped reward is new at over this share of them.
WINDOW, LEAST_NEW_RATE = 1000, 0.05

#: ``values`` counts those that ``known`` has taken in. ``roughness`` is the mean square of a step's change in reward.
MOMENTS = fields(values=np.int64, steps=np.int64, new_rate=float, average=float, variance=float, roughness=float)


class Shaping(NamedTuple):
    moments: Any
    known: np.ndarray


def empty_shaping() -> Shaping:
    return Shaping(np.zeros(1, MOMENTS), np.zeros(KNOWN_REWARDS))


@jitable
def is_shaped(shaping: Shaping) -> bool:
    moments = shaping.moments[0]  # The roughness is 2·variance·(1 − correlation).
    return moments.new_rate > LEAST_NEW_RATE and moments.roughness < moments.variance


@jitable
def take_value(shaping: Shaping, reward: float) -> bool:
    """Return whether ``reward`` is new, and know it from now on."""
    for place in range(KNOWN_REWARDS):
        if shaping.known[place] == reward:
            return False
    shaping.known[shaping.moments[0].values % KNOWN_REWARDS] = reward
    shaping.moments[0].values += 1
    return True


@jitable
def note_change(shaping: Shaping, before: float, reward: float, is_new: bool) -> None:
    """Add the rewards of two steps in a row."""
    moments = shaping.moments[0]
    moments.steps += 1
    window, gap = min(moments.steps, WINDOW), reward - moments.average
    moments.new_rate += (is_new - moments.new_rate) / WINDOW
    moments.average += gap / window
    moments.variance += (gap * (reward - moments.average) - moments.variance) / window
    moments.roughness += ((reward - before) ** 2 - moments.roughness) / window
