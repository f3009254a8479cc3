"""The forward pass, from observations to outputs."""

from typing import Any

import numpy as np

from sb3_ou_explore.deep.compiled.activations import activate
from sb3_ou_explore.deep.compiled.memory import (
    DUELING,
    LEARNED,
    LINEAR,
    LOOKUP,
    ONE,
    RMS_NORM,
    ZERO,
    Network,
    clear,
    floats,
)
from sb3_ou_explore.deep.replay.sampling import clipped
from sb3_ou_explore.jit import vectorised

# Which weights a pass uses. Not Python's ints, for each of which numba would compile the whole pass again.
ONLINE, TARGET, ACTING = np.arange(3)


@vectorised
def _encode(network: Network, observations: np.ndarray, rows: np.ndarray) -> None:
    """Fill the input layer from these ``rows``: classes one-hot, and other numbers shifted and scaled.

    Before a ``LOOKUP``, the layer holds only each number's feature, and below those the features' values.
    """
    layer, sparse, width = network.layers[0], network.layers[1].kind == LOOKUP, len(network.classes)
    features, numbers = floats(layer.values, (2 * width if sparse else layer.outputs, len(rows))), 0
    for i in range(width):
        numbers += network.classes[i] == 0
    if numbers < width:
        clear(layer.values, features.size)
    factors, start, number = floats(layer.spare, 2 * numbers + 1), 0, 0
    for i in range(width):
        classes = network.classes[i]
        if classes == 0:  # With no branch in it, this loop is quick enough for thousands of numbers.
            shift, gain, clip = factors[number], factors[numbers + number], factors[2 * numbers]
            place = width + i if sparse else start
            for column in range(len(rows)):
                features[place, column] = clipped((observations[np.uint64(rows[column]), i] - shift) * gain, clip)
            if sparse:
                for column in range(len(rows)):
                    features[i, column] = start
        elif classes == LEARNED:
            for column in range(len(rows)):
                features[start, column] = observations[np.uint64(rows[column]), i]
        else:
            for column in range(len(rows)):
                x = observations[rows[column], i]
                if not 0 <= x < classes:
                    raise RuntimeError("An observation is outside the observation space; mend the env or its space.")
                if sparse:
                    features[i, column], features[width + i, column] = start + int(x), 1.0
                else:
                    features[start + int(x), column] = 1.0
        start += max(classes, 1)
        number += classes == 0


@vectorised
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    np.dot(left, right, out)


@vectorised
def _look_up(weight: np.ndarray, sparse: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    width = len(sparse) // 2
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = bias[row]
    for i in range(width):
        for column in range(out.shape[1]):
            feature, value = np.uint32(sparse[i, column]), sparse[width + i, column]
            for row in range(out.shape[0]):
                out[row, column] += weight[row, feature] * value


@vectorised
def _linear(weight: np.ndarray, x: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    if out.shape[1] == 1:  # A call to BLAS would cost more than the sums.
        flat = floats(x.ctypes.data, len(x))
        for row in range(len(out)):
            total = ZERO
            for i in range(len(flat)):
                total += weight[row, i] * flat[i]
            out[row, 0] = total + bias[row]
        return
    multiply(weight, x, out)
    for row in range(len(out)):
        shift = bias[row]
        for column in range(out.shape[1]):
            out[row, column] += shift


@vectorised
def _rms_norm(layer: Any, gains: int, x: np.ndarray, out: np.ndarray) -> None:
    """``gains`` is the weight's address, or 0. Each column's 1/RMS is left in the layer's spare space."""
    rows, n = x.shape
    inverse = floats(layer.spare, n)
    clear(layer.spare, n)
    for row in range(rows):
        for column in range(n):
            inverse[column] += x[row, column] * x[row, column]
    for column in range(n):
        inverse[column] = ONE / np.sqrt(inverse[column] / np.float32(rows) + layer.option)
    for row in range(rows):
        gain = floats(gains, rows)[row] if gains else ONE
        for column in range(n):
            out[row, column] = gain * x[row, column] * inverse[column]


@vectorised
def _dueling(gain: np.float32, x: np.ndarray, out: np.ndarray) -> None:
    """The last row holds the mean until its own turn. Rows are walked along, as they lie in memory."""
    (n_actions, n), mean = out.shape, out[len(out) - 1]
    clear(mean.ctypes.data, n)
    for action in range(n_actions):
        for column in range(n):
            mean[column] += x[1 + action, column]
    for column in range(n):
        mean[column] /= np.float32(n_actions)
    for action in range(n_actions):
        for column in range(n):
            out[action, column] = x[0, column] + gain * (x[1 + action, column] - mean[column])


@vectorised
def _address(tensors: np.ndarray, index: int, which: np.int64) -> int:
    if index < 0:
        return 0
    tensor = tensors[index]
    return tensor.target if which == TARGET else tensor.acting if which == ACTING else tensor.online


@vectorised
def forward(network: Network, which: np.int64, observations: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Pass these ``rows`` of the observations through the network with ``which`` weights, filling each layer's values.

    The outputs also go to the same rows of ``out``, which is (batch, quantiles, actions).
    """
    _encode(network, observations, rows)
    layers, tensors, n = network.layers, network.tensors, len(rows)
    for index in range(1, len(layers)):
        layer, below = layers[index], layers[index - 1]
        x, y = floats(below.values, (layer.inputs, n)), floats(layer.values, (layer.outputs, n))
        weights = _address(tensors, layer.weight, which)
        if layer.kind in (LINEAR, LOOKUP):
            weight = floats(weights, (layer.outputs, layer.inputs))
            bias = floats(_address(tensors, layer.weight + 1, which), layer.outputs)
            if layer.kind == LINEAR:
                _linear(weight, x, bias, y)
            else:
                _look_up(weight, floats(below.values, (2 * below.inputs, n)), bias, y)
        elif layer.kind == RMS_NORM:
            _rms_norm(layer, weights, x, y)
        elif layer.kind == DUELING:
            _dueling(layer.option, x, y)
        else:
            activate(layer.kind, layer.option, floats(below.values, x.size), floats(layer.values, x.size))
    last = layers[len(layers) - 1]
    outputs, flat = floats(last.values, (last.outputs, n)), floats(out.ctypes.data, (len(out), last.outputs))
    for column in range(n):
        for i in range(last.outputs):
            flat[rows[column], i] = outputs[i, column]
