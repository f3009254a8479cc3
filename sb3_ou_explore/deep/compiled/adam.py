"""Gradient clipping, Adam, AdamW and the running means of the weights, as torch and SB3 compute them."""

import math

import numpy as np

from sb3_ou_explore.deep.compiled.backward import count_live
from sb3_ou_explore.deep.compiled.memory import ONE, ZERO, floats
from sb3_ou_explore.jit import jitable, vectorised

# The moments of an idle unit decay into denormal numbers, which many CPUs handle a hundred times more slowly.
_TINY_MEAN, _TINY_SQUARE = np.float32(1e-30), np.float32(1e-36)


def adam_settings(group: dict) -> tuple[float, ...]:
    """What :func:`adam_step` needs of a parameter group. Adam adds weight decay to the gradient; AdamW shrinks."""
    lr, decay = group["lr"], group["weight_decay"]
    penalty, shrink = (0.0, 1 - lr * decay) if group["decoupled_weight_decay"] else (decay, 1.0)
    return lr, *group["betas"], group["eps"], penalty, shrink


@vectorised
def clip_factor(tensors: np.ndarray, max_norm: float) -> np.float32:
    """What scales the gradient to a norm of at most ``max_norm``."""
    total = 0.0
    for index in range(len(tensors)):
        tensor, squares = tensors[index], ZERO
        gradient = floats(tensor.gradient, count_live(tensor) * tensor.width)
        for i in range(len(gradient)):
            squares += gradient[i] * gradient[i]
        total += squares  # type: ignore[assignment]
    factor = np.float32(max_norm / (math.sqrt(total) + 1e-6))
    return ONE if factor > ONE else factor


@vectorised
def adam_step(tensors: np.ndarray, factor: np.float32, settings: tuple[float, ...], decay: float) -> None:
    """One step along ``factor`` times the gradient. Matrices also shrink by ``decay`` times the learning rate."""
    lr, beta1, beta2, eps, penalty, shrink = settings
    constants = factor, np.float32(1 - beta1), np.float32(beta2), np.float32(1 - beta2), np.float32(penalty)
    for index in range(len(tensors)):
        tensor = tensors[index]
        step, live = floats(tensor.step, 1), floats(tensor.live, tensor.rows)
        step[0] += ONE
        rate, correction = lr / (1.0 - beta1 ** float(step[0])), (1.0 - beta2 ** float(step[0])) ** -0.5
        kept = shrink * (1 - lr * decay) if tensor.rows > 1 else shrink
        scales = np.float32(rate), np.float32(correction), np.float32(eps), np.float32(kept)
        # The gradient holds only the live rows, in order. An idle row's is zero, but its momentum still moves it.
        row, next_gradient = 0, tensor.gradient
        while row < len(live):  # Runs of rows that are all live or all idle.
            first = row
            while row < len(live) and live[row] == live[first]:
                row += 1
            offset, size = 4 * first * tensor.width, (row - first) * tensor.width
            mean, square = floats(tensor.mean + offset, size), floats(tensor.square + offset, size)
            gradient = floats(next_gradient if live[first] else tensor.zeros, size)
            _update(floats(tensor.online + offset, size), mean, square, gradient, constants, scales)
            next_gradient += 4 * size if live[first] else 0


@jitable
def _flushed(value: np.float32, tiny: np.float32) -> np.float32:
    return ZERO if abs(value) < tiny else value


@vectorised
def _update(
    weights: np.ndarray, mean: np.ndarray, square: np.ndarray, gradient: np.ndarray, constants: tuple, scales: tuple
) -> None:
    factor, gain1, beta2, gain2, penalty = constants
    rate, correction, eps, shrink = scales
    for i in range(len(weights)):
        weight = weights[i]
        g = gradient[i] * factor + (penalty * weight if penalty else ZERO)
        m = mean[i] = _flushed(mean[i] + gain1 * (g - mean[i]), _TINY_MEAN)
        v = square[i] = _flushed(beta2 * square[i] + gain2 * g * g, _TINY_SQUARE)
        weights[i] = shrink * weight - rate * m / (np.sqrt(v) * correction + eps)


@vectorised
def add_leads(tensors: np.ndarray) -> None:
    """Make the online weights the latest ones: the mean, which the model holds, plus the lead."""
    for index in range(len(tensors)):
        tensor, size = tensors[index], tensors[index].rows * tensors[index].width
        online, mean, lead = floats(tensor.online, size), floats(tensor.acting, size), floats(tensor.lead, size)
        for i in range(size):
            online[i] = mean[i] + lead[i]


@vectorised
def follow(tensors: np.ndarray, rate: np.float32, tau: np.float32) -> None:
    """Move the mean by ``rate``, and the target network by ``tau``, of the way to the online weights."""
    for index in range(len(tensors)):
        tensor, size = tensors[index], tensors[index].rows * tensors[index].width
        online, mean, lead = floats(tensor.online, size), floats(tensor.acting, size), floats(tensor.lead, size)
        target = floats(tensor.target, size)
        for i in range(size):
            mean[i] += rate * (online[i] - mean[i])
            lead[i] = online[i] - mean[i]
            target[i] = (ONE - tau) * target[i] + tau * online[i]
