"""The TD targets, on arrays of network outputs. They need no gradient, so the compiled and the torch route share them.

Outputs have the shape (batch, quantiles, actions), where all but QR-DQN have one quantile.
"""

import math

import numpy as np

from sb3_ou_explore.deep.replay.batch import Batch
from sb3_ou_explore.deep.replay.sampling import clipped
from sb3_ou_explore.jit import jitable

#: What :func:`best_action` returns in a state with no legal action, which is worth 0.
NONE = -1
#: The limit on ScoutDQN's errors: its least value, and its factor after a batch in which it cut one, or none.
LEAST_LIMIT, LIMIT_GROWTH, LIMIT_DECAY = 3.0, 1.02, 0.9999
#: A mean error that calls for one-step returns, and the updates over which the tolerance of small gaps fades.
NOISY_ERROR, TOLERANT_UPDATES = 0.06, 80_000


@jitable
def best_action(values: np.ndarray, legal: np.ndarray) -> int:
    """The legal action whose quantiles have the largest sum. As in torch, the first NaN or maximum wins."""
    best, best_total = NONE, np.float32(0)
    for action in range(values.shape[1]):
        if not legal[action]:
            continue
        total = np.float32(0)
        for quantile in range(values.shape[0]):
            total += values[quantile, action]
        if total != total:
            return action
        if best == NONE or total > best_total:
            best, best_total = action, total
    return best


@jitable
def q_learning(batch: Batch, next_target: np.ndarray, out: np.ndarray) -> None:
    """R + γⁿ Q̄(s′, a*), where a* is the target network's best action.

    This is DQN's target (Mnih et al., 2015, https://doi.org/10.1038/nature14236) and, quantile by quantile, QR-DQN's
    (Dabney et al., 2018, https://arxiv.org/abs/1710.10044).
    """
    for row in range(len(out)):
        best = best_action(next_target[row], batch.next_legal[row])
        for quantile in range(out.shape[1]):
            value = np.float32(0) if best == NONE else next_target[row, quantile, best]
            out[row, quantile] = batch.rewards[row] + batch.discounts[row] * value


@jitable
def best_values(values: np.ndarray, legal: np.ndarray, out: np.ndarray) -> None:
    """The value of each row's best legal action."""
    for row in range(len(out)):
        best = best_action(values[row], legal[row])
        out[row] = 0 if best == NONE else values[row, 0, best]


@jitable
def relative_errors(
    batch: Batch,
    values: np.ndarray,
    bootstraps: np.ndarray,
    unit: float,
    knee: float,
    loop_discount: float,
    limit: np.ndarray,
    out: np.ndarray,
) -> None:
    """ScoutDQN's error, (R + γⁿ max Q̄(s′, ·) − Q) / √(unit² + (min(Q, 0)/knee)²), with Q(s, a) in ``values``.

    The divisor does not depend on the outcome, so Q tends to the mean. An error is cut to ±``limit``, so that a few
    huge ones do not drown the rest while Q catches up. The limit grows for as long as it cuts any, so an outcome that
    is rare and huge counts in full in the end. After a loop, a positive bootstrap loses the share ``loop_discount``.
    """
    has_cut = False
    for row in range(len(out)):
        bootstrap = bootstraps[row] * (1 - loop_discount if batch.loops[row] and bootstraps[row] > 0 else 1.0)
        error = batch.rewards[row] + batch.discounts[row] * bootstrap - values[row]
        error /= math.sqrt(unit * unit + (min(values[row], 0.0) / knee) ** 2)
        out[row] = clipped(error, limit[0])
        has_cut |= abs(error) > limit[0]
    limit[0] = max(LEAST_LIMIT, limit[0] * (LIMIT_GROWTH if has_cut else LIMIT_DECAY))


@jitable
def mark_off_policy(batch: Batch, outputs: np.ndarray, errors: np.ndarray, n_updates: int) -> None:
    """Note in the batch which of its actions a legal one beats, in the head's ``outputs``, by more than a tolerance.

    Early on, long returns spread what was found, so a gap within the mean error does not cut one. That tolerance fades,
    since later their noise costs more than they gain. Where errors are large it is negative, and cuts every return.
    """
    error = 0.0
    for row in range(len(errors)):
        error += abs(errors[row]) / len(errors)
    tolerance = min(error, NOISY_ERROR - error) * max(0.0, 1 - n_updates / TOLERANT_UPDATES)
    for row in range(len(errors)):
        best = best_action(outputs[row], batch.legal[row])
        batch.off_policy[row] = outputs[row, 0, best] > outputs[row, 0, batch.actions[row]] + tolerance
