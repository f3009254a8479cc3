"""The backward pass.

A ReLU unit that is off for the whole batch has no gradient, and in a trained wide network most are. So only a weight's
``live`` rows are multiplied, and its ``gradient`` holds those rows alone, in order, until it is published.
For rl-zoo's 256×256 networks, that makes ``learn`` 1.3 to 1.5 times as fast.
"""

from typing import Any

import numpy as np

from sb3_ou_explore.deep.compiled.forward import multiply
from sb3_ou_explore.deep.compiled.memory import DUELING, LINEAR, LOOKUP, ONE, RMS_NORM, ZERO, Network, clear, floats
from sb3_ou_explore.jit import vectorised


@vectorised
def backward(network: Network, n: int) -> None:
    """Fill every tensor's gradient from the last layer's delta, after a forward pass of the online network."""
    layers, tensors = network.layers, network.tensors
    for index in range(len(layers) - 1, 0, -1):
        layer, below = layers[index], layers[index - 1]
        if layer.kind in (LINEAR, LOOKUP):
            _linear(layer, below, tensors[layer.weight], tensors[layer.weight + 1], n, index > 1 or below.option > 0)
        elif layer.kind == RMS_NORM:
            _rms_norm(layer, tensors, floats(below.values, (layer.inputs, n)))
        elif layer.kind == DUELING:
            _dueling(layer.option, floats(layer.delta, (layer.outputs, n)), floats(below.delta, (layer.inputs, n)))
        else:
            delta, slopes = floats(layer.delta, layer.outputs * n), floats(below.values, layer.outputs * n)
            for i in range(len(delta)):
                passed = delta[i] * slopes[i]
                delta[i] = ZERO if slopes[i] == ZERO else passed


@vectorised
def _linear(layer: Any, below: Any, weight: Any, bias: Any, n: int, pass_on: bool) -> None:
    inputs, outputs = layer.inputs, layer.outputs
    live = floats(weight.live, outputs)
    count = _keep_live_rows(floats(layer.delta, (outputs, n)), live, floats(bias.gradient, outputs))
    delta, gradient = floats(layer.delta, (count, n)), floats(weight.gradient, (count, inputs))
    if count == 0:
        clear(below.delta, inputs * n * pass_on)
    elif layer.kind == LOOKUP:
        clear(weight.gradient, gradient.size)
        _scatter(delta, floats(below.values, (2 * below.inputs, n)), gradient)
    else:
        multiply(delta, floats(below.values, (inputs, n)).T, gradient)
        if pass_on:
            weights = floats(weight.online if count == outputs else layer.spare, (count, inputs))
            if count < outputs:
                _copy_live_rows(floats(weight.online, (outputs, inputs)), live, weights)
            multiply(weights.T, delta, floats(below.delta, (inputs, n)))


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
def _copy_live_rows(weight: np.ndarray, live: np.ndarray, out: np.ndarray) -> None:
    count = 0
    for row in range(len(live)):
        if live[row]:
            for i in range(weight.shape[1]):
                out[count, i] = weight[row, i]
            count += 1


@vectorised
def _scatter(delta: np.ndarray, sparse: np.ndarray, gradient: np.ndarray) -> None:
    width = len(sparse) // 2
    for row in range(len(delta)):
        for i in range(width):
            for column in range(delta.shape[1]):
                gradient[row, np.uint32(sparse[i, column])] += delta[row, column] * sparse[width + i, column]


@vectorised
def _rms_norm(layer: Any, tensors: np.ndarray, x: np.ndarray) -> None:
    """With r = 1/RMS and d the delta times the gain, the delta below is r (d − x r² mean(d x))."""
    rows, n = x.shape
    delta, inverse, along = floats(layer.delta, x.shape), floats(layer.spare, n), floats(layer.spare + 4 * n, n)
    clear(along.ctypes.data, n)
    for row in range(rows):
        if layer.weight >= 0:
            gain, total = floats(tensors[layer.weight].online, rows)[row], ZERO
            for column in range(n):
                total += delta[row, column] * x[row, column] * inverse[column]
                delta[row, column] *= gain
            floats(tensors[layer.weight].gradient, rows)[row] = total
        for column in range(n):
            along[column] += delta[row, column] * x[row, column]
    for column in range(n):
        along[column] *= inverse[column] * inverse[column] / np.float32(rows)
    for row in range(rows):
        for column in range(n):
            delta[row, column] = inverse[column] * (delta[row, column] - x[row, column] * along[column])


@vectorised
def _dueling(gain: np.float32, delta: np.ndarray, below: np.ndarray) -> None:
    n_actions, n = delta.shape
    clear(below.ctypes.data, n)
    for action in range(n_actions):
        for column in range(n):
            below[0, column] += delta[action, column]
    for action in range(n_actions):
        for column in range(n):
            below[1 + action, column] = gain * (delta[action, column] - below[0, column] / np.float32(n_actions))


@vectorised
def count_live(tensor: Any) -> int:
    live, total = floats(tensor.live, tensor.rows), ZERO
    for row in range(len(live)):
        total += live[row]
    return int(total)


@vectorised
def publish_gradient(tensors: np.ndarray, factor: np.float32) -> None:
    """Spread the live rows out and scale them, so that ``parameter.grad`` holds what torch would leave there."""
    for index in range(len(tensors)):
        tensor = tensors[index]
        live, count = floats(tensor.live, tensor.rows), count_live(tensor)
        gradient = floats(tensor.gradient, (tensor.rows, tensor.width))
        for row in range(tensor.rows - 1, -1, -1):
            if not live[row]:
                clear(tensor.gradient + 4 * row * tensor.width, tensor.width)
                continue
            count -= 1
            if count != row:
                for i in range(tensor.width):
                    gradient[row, i] = factor * gradient[count, i]
            elif factor != ONE:  # Its own case, since a copy onto itself would not vectorise.
                for i in range(tensor.width):
                    gradient[row, i] *= factor
