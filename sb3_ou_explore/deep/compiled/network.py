"""The forward and backward pass of an MLP."""

import numpy as np

from sb3_ou_explore.deep.compiled.memory import (
    ACTIVATIONS,
    GRADIENT,
    INPUTS,
    LIVE,
    ONLINE,
    OUTPUTS,
    floats,
    matrix,
)
from sb3_ou_explore.jit import jitable, vectorised

ZERO, ONE = np.float32(0), np.float32(1)


@jitable
def tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, x / (1 + x² / (3 + x² / (5 + …))). Unlike libm's tanh, it vectorises."""
    limit = np.float32(9)  # Beyond it, tanh rounds to ±1 in float32.
    x = limit if x > limit else -limit if x < -limit else x
    square, top, bottom = x * x, np.float32(29), ONE
    for level in range(13, -1, -1):
        top, bottom = np.float32(2 * level + 1) * top + square * bottom, top
    return x * bottom / top


@vectorised
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    np.dot(left, right, out)


@vectorised
def _multiply_one(weight: np.ndarray, column: np.ndarray, out: np.ndarray) -> None:
    for row in range(weight.shape[0]):
        total = ZERO
        for i in range(weight.shape[1]):
            total += weight[row, i] * column[i]
        out[row] = total


@vectorised
def _activate(values: np.ndarray, bias: np.ndarray, hidden: bool, use_tanh: bool) -> None:
    rows, n = values.shape
    flat = floats(values.ctypes.data, rows * n)
    if n == 1:
        for row in range(rows):
            flat[row] += bias[row]
    else:
        for row in range(rows):
            shift = bias[row]
            for i in range(n):
                values[row, i] += shift
    if hidden and use_tanh:
        for i in range(rows * n):
            flat[i] = tanh(flat[i])
    elif hidden:
        for i in range(rows * n):
            flat[i] = ZERO if flat[i] < ZERO else flat[i]  # Keeps NaN, as torch does.


@vectorised
def forward(table: np.ndarray, which: int, use_tanh: bool, features: np.ndarray) -> np.ndarray:
    """Return the outputs of the ``ONLINE`` or ``TARGET`` network, and leave each layer's in its ``ACTIVATIONS``."""
    values, n = features, features.shape[1]
    for layer in range(len(table)):
        inputs, outputs = table[layer, INPUTS], table[layer, OUTPUTS]
        weight, out = floats(table[layer, which], (outputs, inputs)), floats(table[layer, ACTIVATIONS], (outputs, n))
        if n == 1:
            _multiply_one(weight, floats(values.ctypes.data, inputs), floats(out.ctypes.data, outputs))
        else:
            multiply(weight, values, out)
        _activate(out, floats(table[layer, which + 1], outputs), layer < len(table) - 1, use_tanh)
        values = out
    return values


@vectorised
def _keep_live_rows(delta: np.ndarray, live: np.ndarray, bias_gradient: np.ndarray) -> int:
    """Move the rows of ``delta`` that are not all zero to its top, mark them in ``live``, and count them."""
    count = 0
    for row in range(delta.shape[0]):
        total = magnitude = ZERO
        for i in range(delta.shape[1]):
            total += delta[row, i]
            magnitude += abs(delta[row, i])
        bias_gradient[row], live[row] = total, magnitude != ZERO
        if magnitude != ZERO:
            if count != row:
                for i in range(delta.shape[1]):
                    delta[count, i] = delta[row, i]
            count += 1
    return count


@vectorised
def backward(table: np.ndarray, use_tanh: bool, features: np.ndarray, scratch: np.ndarray) -> None:
    """Fill ``GRADIENT`` from the loss's gradient, which has replaced the last layer's ``ACTIVATIONS``.

    A ReLU unit that is off for the whole batch has no gradient, and in a trained wide network most are. So only the
    ``LIVE`` rows are multiplied, and a weight's ``GRADIENT`` holds those rows alone, in order.
    """
    n = features.shape[1]
    for layer in range(len(table) - 1, -1, -1):
        inputs, outputs = table[layer, INPUTS], table[layer, OUTPUTS]
        live, bias_gradient = floats(table[layer, LIVE], outputs), floats(table[layer, GRADIENT + 1], outputs)
        count = _keep_live_rows(floats(table[layer, ACTIVATIONS], (outputs, n)), live, bias_gradient)
        delta = floats(table[layer, ACTIVATIONS], (count, n))
        below = floats(table[layer - 1, ACTIVATIONS], (inputs, n)) if layer else features
        if count:
            multiply(delta, below.T, floats(table[layer, GRADIENT], (count, inputs)))
        if layer == 0:
            break
        weight = floats(table[layer, ONLINE], (outputs, inputs))
        if count < outputs:
            weight = _live_rows(weight, live, matrix(scratch[inputs * n :], count, inputs))
        if count:
            multiply(weight.T, delta, matrix(scratch, inputs, n))
        else:
            scratch[: inputs * n] = ZERO
        _through_activation(floats(below.ctypes.data, inputs * n), scratch, use_tanh)


@vectorised
def _live_rows(weight: np.ndarray, live: np.ndarray, out: np.ndarray) -> np.ndarray:
    count = 0
    for row in range(len(live)):
        if live[row]:
            for i in range(weight.shape[1]):
                out[count, i] = weight[row, i]
            count += 1
    return out


@vectorised
def _through_activation(values: np.ndarray, gradient: np.ndarray, use_tanh: bool) -> None:
    """Replace a layer's activations by the gradient at their inputs."""
    if use_tanh:
        for i in range(len(values)):
            values[i] = gradient[i] * (ONE - values[i] * values[i])
    else:
        for i in range(len(values)):
            passed = gradient[i]
            values[i] = ZERO if values[i] <= ZERO else passed


@vectorised
def publish_gradient(table: np.ndarray, factor: np.float32) -> None:
    """Spread the live rows out and scale them, so that ``parameter.grad`` holds what torch would leave there."""
    for layer in range(len(table)):
        inputs, outputs = table[layer, INPUTS], table[layer, OUTPUTS]
        live, bias = floats(table[layer, LIVE], outputs), floats(table[layer, GRADIENT + 1], outputs)
        weight, count = floats(table[layer, GRADIENT], (outputs, inputs)), count_live(table, layer)
        for row in range(outputs - 1, -1, -1):
            bias[row] *= factor
            if not live[row]:
                for i in range(inputs):
                    weight[row, i] = ZERO
                continue
            count -= 1
            if count == row:  # Its own case, since a copy onto itself would not vectorise.
                for i in range(inputs):
                    weight[row, i] *= factor
            else:
                for i in range(inputs):
                    weight[row, i] = factor * weight[count, i]


@vectorised
def count_live(table: np.ndarray, layer: int) -> int:
    live, total = floats(table[layer, LIVE], table[layer, OUTPUTS]), ZERO
    for row in range(len(live)):
        total += live[row]
    return int(total)


@vectorised
def best_action(outputs: np.ndarray, column: int, n_actions: int) -> int:
    """The action whose quantiles (DQN has one) have the largest sum. As in torch, the first NaN or maximum wins."""
    best, best_total = 0, ZERO
    for action in range(n_actions):
        total = ZERO
        for quantile in range(len(outputs) // n_actions):
            total += outputs[quantile * n_actions + action, column]
        if total != total:
            return action
        if action == 0 or total > best_total:
            best, best_total = action, total
    return best
