"""The TD targets, on arrays of network outputs. They need no gradient, so the compiled and the torch route share them.

Outputs have the shape (batch, quantiles, actions), where all but QR-DQN have one quantile.
"""

import numpy as np

from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.deep.replay.batch import Batch
from sb3_ou_explore.jit import jitable

#: What :func:`best_action` returns in a state with no legal action, which is worth 0.
NONE = -1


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
def advantage_learning(
    batch: Batch,
    next_online: np.ndarray,
    next_target: np.ndarray,
    target: np.ndarray,
    recipe: Recipe,
    reward_scale: float,
    out: np.ndarray,
) -> None:
    """R/scale + γⁿ min(Q, Q̄)(s′, a*) − α·gap, where a* is Q's best action and gap = max Q̄(s, ·) − Q̄(s, a).

    Q is the online network and Q̄ the target one. The minimum is clipped Double Q-learning (Fujimoto et al., 2018,
    https://arxiv.org/abs/1802.09477), and the last term is advantage learning (Bellemare et al., 2016,
    https://arxiv.org/abs/1512.04860). An action with a gap is marked ``off_policy`` in the batch. After a step that
    closed a loop, a positive bootstrapped value loses the share ``loop_discount``.
    """
    chooser = next_online if recipe.double else next_target
    for row in range(len(out)):
        best = best_action(chooser[row], batch.next_legal[row])
        value = np.float32(0) if best == NONE else min(next_target[row, 0, best], chooser[row, 0, best])
        if batch.loops[row] and value > 0:
            value *= np.float32(1 - recipe.loop_discount)
        gap = target[row, 0, best_action(target[row], batch.legal[row])] - target[row, 0, batch.actions[row]]
        out[row, 0] = batch.rewards[row] / reward_scale + batch.discounts[row] * value - recipe.advantage * gap
        batch.off_policy[row] = gap > 0
