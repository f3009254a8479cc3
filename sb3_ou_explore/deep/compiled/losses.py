"""The two losses. Each takes one sample's values, returns its loss and replaces the values by their gradient."""

import numpy as np

from sb3_ou_explore.deep.compiled.network import ONE, ZERO
from sb3_ou_explore.jit import jitable, vectorised

HALF = np.float32(0.5)


@jitable
def huber(error: np.float32) -> tuple[np.float32, np.float32]:
    """The Huber loss with threshold 1, and its slope."""
    slope = ONE if error > ONE else -ONE if error < -ONE else error
    return slope * (error - HALF * slope), slope


@jitable
def huber_loss(values: np.ndarray, targets: np.ndarray) -> np.float32:
    """DQN's loss."""
    loss, values[0] = huber(values[0] - targets[0])
    return loss


@vectorised
def quantile_huber_loss(values: np.ndarray, targets: np.ndarray) -> np.float32:
    """QR-DQN's loss: Σᵢ meanⱼ |τᵢ − 1[targetⱼ < valueᵢ]|·huber(valueᵢ − targetⱼ), with τᵢ = (i + ½)/N."""
    n, total = len(values), ZERO
    for i in range(n):
        tau, value, gradient, subtotal = np.float32((i + 0.5) / n), values[i], ZERO, ZERO
        for j in range(n):
            error = value - targets[j]
            loss, slope = huber(error)
            weight = ONE - tau if error > ZERO else tau
            subtotal += weight * loss
            gradient += weight * slope
        total += subtotal
        values[i] = gradient / np.float32(n)
    return total / np.float32(n)
