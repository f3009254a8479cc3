"""Telling a shaped reward, which takes many values and so shows the way, from a sparse one."""

from typing import Any

import numpy as np

from sb3_ou_explore.jit import jitable

#: A reward is familiar if it is one of this many latest values.
KNOWN_REWARDS = 4
#: The *shaping rate* is the share of unfamiliar rewards over about this many steps. From this rate on they are shaped.
WINDOW, FULL_SHAPING = 300, 0.2


@jitable
def note_reward(tally: Any, known_rewards: np.ndarray, reward: float) -> None:
    """Move ``tally.shaping_rate``. ``tally.new_rewards`` counts the values that ``known_rewards`` has taken in."""
    is_new = True
    for place in range(KNOWN_REWARDS):
        is_new &= known_rewards[place] != reward
    if is_new:
        known_rewards[tally.new_rewards % KNOWN_REWARDS] = reward
        tally.new_rewards += 1
    tally.shaping_rate += (is_new - tally.shaping_rate) / WINDOW
