"""Gradient clipping and Adam, as ``torch.nn.utils.clip_grad_norm_`` and ``torch.optim.Adam`` compute them."""

import math

import numpy as np

from sb3_ou_explore.deep.compiled.memory import (
    GRADIENT,
    INPUTS,
    LIVE,
    MEAN,
    ONLINE,
    OUTPUTS,
    SQUARE,
    STEP,
    floats,
    size_of,
)
from sb3_ou_explore.deep.compiled.network import ONE, ZERO, count_live
from sb3_ou_explore.jit import jitable, vectorised

# The moments of an idle unit decay into denormal numbers, which many CPUs handle a hundred times more slowly.
_TINY_MEAN, _TINY_SQUARE = np.float32(1e-30), np.float32(1e-36)


@vectorised
def clip_factor(table: np.ndarray, max_norm: float) -> np.float32:
    """What scales the gradient to a norm of at most ``max_norm``."""
    total = 0.0
    for layer in range(len(table)):
        for bias in range(2):
            size = table[layer, OUTPUTS] if bias else count_live(table, layer) * table[layer, INPUTS]
            gradient, squares = floats(table[layer, GRADIENT + bias], size), ZERO
            for i in range(size):
                squares += gradient[i] * gradient[i]
            total += squares  # type: ignore[assignment]
    factor = np.float32(max_norm / (math.sqrt(total) + 1e-6))
    return ONE if factor > ONE else factor


@vectorised
def adam_step(
    table: np.ndarray, zeros: np.ndarray, factor: np.float32, lr: float, beta1: float, beta2: float, eps: float
) -> None:
    """One step along ``factor`` times the gradient."""
    for layer in range(len(table)):
        live = floats(table[layer, LIVE], table[layer, OUTPUTS])
        for bias in range(2):
            step = floats(table[layer, STEP + bias], 1)
            step[0] += ONE
            rate, correction = lr / (1.0 - beta1 ** float(step[0])), (1.0 - beta2 ** float(step[0])) ** -0.5
            constants = factor, np.float32(1 - beta1), np.float32(beta2), np.float32(1 - beta2)
            scales = np.float32(rate), np.float32(correction), np.float32(eps)
            size, width = size_of(table, layer, bias), 1 if bias else table[layer, INPUTS]
            weights, gradient = floats(table[layer, ONLINE + bias], size), floats(table[layer, GRADIENT + bias], size)
            mean, square = floats(table[layer, MEAN + bias], size), floats(table[layer, SQUARE + bias], size)
            row = used = 0
            while row < len(live):  # Runs of rows that are all live or all idle.
                first, is_live = row, bias == 1 or live[row] != ZERO
                while row < len(live) and (bias == 1 or (live[row] != ZERO) == is_live):
                    row += 1
                start, stop = first * width, row * width
                if is_live:
                    _update(
                        weights[start:stop], mean[start:stop], square[start:stop], gradient[used:], constants, scales
                    )
                    used += stop - start
                elif factor != factor or _any(mean[start:stop]):
                    _update(weights[start:stop], mean[start:stop], square[start:stop], zeros, constants, scales)
                else:
                    _decay(square[start:stop], np.float32(beta2))


@jitable
def _flushed(value: np.float32, tiny: np.float32) -> np.float32:
    return ZERO if abs(value) < tiny else value


@vectorised
def _update(
    weights: np.ndarray, mean: np.ndarray, square: np.ndarray, gradient: np.ndarray, constants: tuple, scales: tuple
) -> None:
    factor, gain1, beta2, gain2 = constants
    rate, correction, eps = scales
    for i in range(len(weights)):
        g = gradient[i] * factor
        m = mean[i] = _flushed(mean[i] + gain1 * (g - mean[i]), _TINY_MEAN)
        v = square[i] = _flushed(beta2 * square[i] + gain2 * g * g, _TINY_SQUARE)
        weights[i] -= rate * m / (np.sqrt(v) * correction + eps)


@vectorised
def _any(values: np.ndarray) -> bool:
    total = ZERO
    for i in range(len(values)):
        total += abs(values[i])
    return total != ZERO


@vectorised
def _decay(square: np.ndarray, beta2: np.float32) -> None:
    for i in range(len(square)):
        square[i] = _flushed(beta2 * square[i], _TINY_SQUARE)
