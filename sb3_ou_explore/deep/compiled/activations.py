"""The activations. Each returns its value and its slope, and is built on one tanh that vectorises, as libm does not."""

import math

import numpy as np

from sb3_ou_explore.deep.compiled.memory import ELU, HALF, LEAKY_RELU, ONE, RELU, SILU, TANH, ZERO
from sb3_ou_explore.jit import jitable, vectorised

Pair = tuple[np.float32, np.float32]
# Abramowitz and Stegun 7.1.26: erfc(z) ≈ exp(−z²) Σ aᵢ tⁱ, with t = 1/(1 + pz), to 1.5e-7. The highest power is first.
_ERFC_P = np.float32(0.3275911 / math.sqrt(2))
_ERFC_A = tuple(np.float32(a) for a in (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592))
_PEAK_DENSITY = np.float32(1 / math.sqrt(2 * math.pi))


@jitable
def tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, x / (1 + x² / (3 + x² / (5 + …)))."""
    limit = np.float32(9)  # Beyond it, tanh rounds to ±1 in float32.
    x = limit if x > limit else -limit if x < -limit else x
    square, top, bottom = x * x, np.float32(29), ONE
    for level in range(13, -1, -1):
        top, bottom = np.float32(2 * level + 1) * top + square * bottom, top
    return x * bottom / top


@jitable
def _expm1(x: np.float32) -> np.float32:
    """exp(x) − 1, for x ≤ 0."""
    t = tanh(HALF * x)
    return (t + t) / (ONE - t)


@jitable
def elu(x: np.float32, alpha: np.float32) -> Pair:
    below = alpha * _expm1(-abs(x))
    return (x if x > ZERO else below), (ONE if x > ZERO else below + alpha)


@jitable
def silu(x: np.float32) -> Pair:
    sigmoid = HALF + HALF * tanh(HALF * x)
    return x * sigmoid, sigmoid * (ONE + x * (ONE - sigmoid))


@jitable
def gelu(x: np.float32) -> Pair:
    t, bell, series = ONE / (ONE + _ERFC_P * abs(x)), ONE + _expm1(-HALF * x * x), ZERO
    for a in _ERFC_A:
        series = (series + a) * t
    tail = HALF * series * bell
    cdf = ONE - tail if x > ZERO else tail
    return x * cdf, cdf + x * _PEAK_DENSITY * bell


@vectorised
def activate(kind: int, option: np.float32, x: np.ndarray, y: np.ndarray) -> None:
    """Write the activation of ``x`` to ``y``, and replace ``x`` by the slopes, which the backward pass needs."""
    if kind == RELU:
        for i in range(len(x)):
            y[i], x[i] = (ZERO if x[i] < ZERO else x[i]), (ZERO if x[i] <= ZERO else ONE)  # Keeps NaN, as torch does.
    elif kind == LEAKY_RELU:
        for i in range(len(x)):
            slope = ONE if x[i] > ZERO else option
            y[i], x[i] = slope * x[i], slope
    elif kind == TANH:
        for i in range(len(x)):
            value = tanh(x[i])
            y[i], x[i] = value, ONE - value * value
    elif kind == ELU:
        for i in range(len(x)):
            y[i], x[i] = elu(x[i], option)
    elif kind == SILU:
        for i in range(len(x)):
            y[i], x[i] = silu(x[i])
    else:
        for i in range(len(x)):
            y[i], x[i] = gelu(x[i])
