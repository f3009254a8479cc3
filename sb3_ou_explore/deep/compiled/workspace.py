"""The arrays that the kernels share."""

import math
from typing import NamedTuple

import numpy as np

from sb3_ou_explore.deep.compiled.layout import Layout, shapes_of
from sb3_ou_explore.deep.compiled.memory import DUELING, INPUT, LAYER, LINEAR, RMS_NORM, TENSOR, Network
from sb3_ou_explore.deep.replay.batch import Batch, empty_batch


class Workspace(NamedTuple):
    """What a gradient step reads and writes."""

    network: Network
    batch: Batch
    observations: np.ndarray
    next_observations: np.ndarray
    #: 0, 1, 2… for the whole batch.
    rows: np.ndarray
    #: Outputs of the online network for the first observations, and of the target network for the next ones.
    online: np.ndarray
    next_target: np.ndarray
    targets: np.ndarray


class Allocation:
    """A workspace, and the arrays that its tables point to, which live as long as this does."""

    def __init__(self, layout: Layout) -> None:
        self._arrays: list[np.ndarray] = []
        #: The gradient of each parameter, in the parameter's shape.
        self.gradients = [aligned_floats(*shape) for shape in shapes_of(layout.pooled, layout.layers)]
        self._largest = max(gradient.size for gradient in self.gradients)
        network = Network(self._layers(layout), self._tensors(), np.array(layout.classes, np.int64))
        size, width, n_actions = layout.batch_size, len(layout.classes), layout.n_actions
        n_quantiles = layout.layers[-1].outputs // n_actions
        self.space = Workspace(
            network=network,
            batch=empty_batch(size, n_actions),
            observations=aligned_floats(size, width),
            next_observations=aligned_floats(size, width),
            rows=np.arange(size, dtype=np.int64),
            online=aligned_floats(size, n_quantiles, n_actions),
            next_target=aligned_floats(size, n_quantiles, n_actions),
            targets=aligned_floats(size, n_quantiles),
        )

    def _address(self, size: int, values: object = 0.0) -> int:
        self._arrays.append(array := aligned_floats(size))
        array[:] = values
        return array.ctypes.data

    def _layers(self, layout: Layout) -> np.ndarray:
        n, table = max(layout.batch_size, layout.n_envs), []
        n_tensors, with_deltas = sum(len(each.shapes) for each in layout.pooled), layout.layers[not layout.pooled :]
        deltas = [self._address(n * max(layer.outputs for layer in with_deltas)) for _ in range(2)]
        live_weights = self._address(self._largest)
        for layer in layout.layers:
            if layer.kind in (LINEAR, DUELING):  # The others turn their delta into the one below in place.
                deltas.reverse()
            spare, rows = live_weights, layer.outputs
            if layer.kind == INPUT:
                spare = self._address(2 * len(layout.gains) + 1, (0.0,) * len(layout.gains) + (*layout.gains, math.inf))
                rows = layer.outputs if layout.layers[1].kind == LINEAR else 2 * layer.inputs
            elif layer.kind == RMS_NORM:
                spare = self._address(2 * n)
            weight, values = n_tensors if layer.shapes else -1, self._address(rows * n)
            table.append((layer.kind, layer.inputs, layer.outputs, weight, values, deltas[0], spare, layer.option))
            n_tensors += len(layer.shapes)
        return np.array(table, LAYER)

    def _tensors(self) -> np.ndarray:
        table = np.zeros(len(self.gradients), TENSOR)
        table["zeros"] = self._address(self._largest)
        for tensor, gradient in zip(table, self.gradients, strict=True):
            rows, tensor["width"] = np.atleast_2d(gradient).shape
            tensor["rows"], tensor["live"] = rows, self._address(rows, 1.0)
            tensor["gradient"], tensor["copy"] = gradient.ctypes.data, self._address(gradient.size)
        return table


def aligned_floats(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, as torch's tensors do: vector loads that straddle two are slower."""
    spare = np.zeros(math.prod(shape) + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
