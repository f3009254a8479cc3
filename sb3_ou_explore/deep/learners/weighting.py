"""Under a shaped reward, states whose errors are always large count for less.

A shaped reward teaches by small differences, which the errors around a crash or a jackpot would drown. Each error is
multiplied by

    w(s) = 2 / (1 + (m(s) / ē)²)

where m(s) predicts the size of the state's error from the last hidden layer, and ē is the recent mean size. Unlike the
Huber loss, w does not depend on the outcome, so each value still tends to the mean. Under a sparse reward the large
errors are the whole lesson, and all count alike.
"""

from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.exploration.shaping import FULL_SHAPING, KNOWN_REWARDS
from sb3_ou_explore.jit import fields, vectorised

#: A batch moves m by this share of its mistakes, and ē by this share.
READOUT_RATE, MEAN_RATE = 0.2, 0.01

TALLY = fields(shaping_rate=float, new_rewards=np.int64, mean_error=float)


class Weighting(NamedTuple):
    tally: Any
    known_rewards: np.ndarray
    #: m(s) is the product of this and the last hidden layer.
    readout: np.ndarray


def new_weighting(width: int) -> Weighting:
    """For a last hidden layer of ``width`` units. With 0, errors are never weighed."""
    return Weighting(np.zeros(1, TALLY), np.zeros(KNOWN_REWARDS), np.zeros(width, np.float32))


@vectorised
def weigh(weighting: Weighting, hidden: np.ndarray, values: np.ndarray, actions: np.ndarray, out: np.ndarray) -> None:
    """Move each target in ``out`` so that its error is w times as large, and learn m and ē from the true errors.

    :param hidden: The last hidden layer, (units, batch).
    :param values: The online network's outputs, (batch, 1, actions).
    """
    tally, readout, (width, n) = weighting.tally[0], weighting.readout, hidden.shape
    if tally.shaping_rate < FULL_SHAPING or not 0 < width == len(readout):
        return
    predicted, squares, steps = np.zeros(n, np.float32), np.zeros(n, np.float32), np.zeros(n, np.float32)
    for unit in range(width):
        for row in range(n):
            predicted[row] += readout[unit] * hidden[unit, row]
            squares[row] += hidden[unit, row] * hidden[unit, row]
    mean_error = 0.0
    for row in range(n):
        value = values[row, 0, actions[row]]
        error = out[row, 0] - value
        if tally.mean_error:
            out[row, 0] = value + 2 * error / (1 + (max(predicted[row], 0) / tally.mean_error) ** 2)
        if squares[row]:  # Normalised least mean squares.
            steps[row] = READOUT_RATE * (abs(error) - predicted[row]) / (n * squares[row])
        mean_error += abs(error) / n
    tally.mean_error += (MEAN_RATE if tally.mean_error else 1.0) * (mean_error - tally.mean_error)
    for unit in range(width):
        change = np.float32(0)
        for row in range(n):
            change += steps[row] * hidden[unit, row]
        readout[unit] += change
