"""The losses, and their gradient at the network's outputs."""

import numpy as np

from sb3_ou_explore.deep.compiled.memory import HALF, ONE, ZERO
from sb3_ou_explore.jit import jitable, vectorised


@jitable
def huber(error: np.float32) -> tuple[np.float32, np.float32]:
    """The Huber loss and its slope."""
    slope = ONE if error > ONE else -ONE if error < -ONE else error
    return slope * (error - HALF * slope), slope


@vectorised
def huber_loss(outputs: np.ndarray, actions: np.ndarray, targets: np.ndarray, delta: np.ndarray) -> float:
    """DQN's mean loss. The gradient at the actions taken goes to ``delta``, (units, batch) like ``outputs``."""
    n, total = len(actions), 0.0
    for row in range(n):
        loss, slope = huber(outputs[actions[row], row] - targets[row, 0])
        delta[actions[row], row] = slope / np.float32(n)
        total += loss  # type: ignore[assignment]
    return total / n


@vectorised
def quantile_huber_loss(outputs: np.ndarray, actions: np.ndarray, targets: np.ndarray, delta: np.ndarray) -> float:
    """Likewise QR-DQN's: Σᵢ meanⱼ |τᵢ − 1[targetⱼ < valueᵢ]|·huber(valueᵢ − targetⱼ), with τᵢ = (i + ½)/N."""
    (n, n_quantiles), total = targets.shape, 0.0
    for row in range(n):
        for i in range(n_quantiles):
            unit = i * (len(outputs) // n_quantiles) + actions[row]
            tau, value, gradient, subtotal = np.float32((i + 0.5) / n_quantiles), outputs[unit, row], ZERO, ZERO
            for j in range(n_quantiles):
                error = value - targets[row, j]
                loss, slope = huber(error)
                weight = ONE - tau if error > ZERO else tau
                subtotal += weight * loss
                gradient += weight * slope
            total += subtotal  # type: ignore[assignment]
            delta[unit, row] = gradient / np.float32(targets.size)
    return total / targets.size
