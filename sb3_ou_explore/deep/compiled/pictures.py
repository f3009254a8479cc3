"""The arrays of the convolutions' kernels, and rows of features for the MLP that follows them."""

import math
from threading import Lock
from typing import Any

import numpy as np

from sb3_ou_explore.deep.compiled import convolutions
from sb3_ou_explore.deep.compiled.convolutions import Maps, Stage
from sb3_ou_explore.deep.compiled.layout import Layout, Pooled, count_features
from sb3_ou_explore.deep.compiled.workspace import aligned_floats
from sb3_ou_explore.deep.networks.extractors import Window, pooled_parts
from sb3_ou_explore.deep.networks.pictures import Axes, by_channel
from sb3_ou_explore.jit import bind
from sb3_ou_explore.observations import Part

_WHAT = "the convolutions"


class Stack:
    """One extractor's layers, for up to ``size`` pictures at a time."""

    def __init__(self, pooled: Pooled, coordinates: np.ndarray, size: int) -> None:
        self._pooled, picture, windows = pooled, pooled.picture, pooled.windows
        places, planes, padding = picture.places, picture.n_planes + len(coordinates), windows[0].padding
        self._first = below = _maps(size, planes, places, padding)
        below.values.reshape(1 + size, planes, -1)[:, picture.n_planes :, _inner(places, padding)] = coordinates
        self._stages: list[Stage] = []
        self._encoders: dict[np.dtype, Any] = {}
        for index, window in enumerate(windows):
            padding = windows[index + 1].padding if index + 1 < len(windows) else 0
            above = _maps(size, window.filters, window.places(places), padding)
            self._stages.append(_stage(below, above, window, places, padding, is_planar=index == 0))
            below, places = above, window.places(places)
        self._top = below, aligned_floats(size, windows[-1].filters), pooled.placed
        self._convolves = [bind(convolutions.convolve, stage, 0, 0, 0, what=_WHAT) for stage in self._stages]
        self._pool = bind(convolutions.pool, self._top, 0, aligned_floats(1, 1), 0)
        self._backs: list[Any] = []

    def _encoder(self, observations: np.ndarray) -> Any:
        if observations.dtype not in self._encoders:
            picture = self._pooled.picture
            offsets = by_channel(np.arange(math.prod(picture.shape)).reshape(picture.shape), picture.axes)
            channels, codes = np.array(picture.codes, int).reshape(-1, 2).T
            firsts = offsets[channels if picture.codes else slice(None), 0, 0].copy()
            item = self._first, firsts, codes.astype(np.float32)
            strides = int(offsets[0, 1, 0]), int(offsets[0, 0, 1])
            kernel = convolutions.encoder(strides, picture.sides, picture.block, self._pooled.windows[0].padding)
            self._encoders[observations.dtype] = bind(kernel, item, observations.copy(), 0, 0, what=_WHAT)
        return self._encoders[observations.dtype]

    def forward(self, observations: np.ndarray, addresses: list[int], rows: np.ndarray, start: int) -> None:
        """Write the features into ``rows``, from column ``start``.

        :param addresses: Of the shifts and the gains, and then of each layer's weight and bias.
        """
        n, kind = len(observations), np.uint8 if observations.dtype.char in "?B" else np.float32
        flat = np.ascontiguousarray(observations, kind).reshape(n, math.prod(self._pooled.picture.shape))
        self._encoder(flat)(flat, *addresses[:2])
        for convolve, weight, bias in zip(self._convolves, addresses[2::2], addresses[3::2], strict=True):
            convolve(n, weight, bias)
        self._pool(n, rows, start)

    def backward(self, n: int, deltas: int, addresses: list[int], gradients: list[int]) -> None:
        """After :meth:`forward`, fill the gradients at these addresses from the features' ``deltas``."""
        if not self._backs:
            self._unpool = bind(convolutions.unpool, self._top, 0, 0)
            self._backs = [
                bind(convolutions.convolve_back, each, 0, 0, 0, 0, False, what=_WHAT) for each in self._stages
            ]
        self._unpool(n, deltas)
        for index in reversed(range(len(self._backs))):
            self._backs[index](n, addresses[2 + 2 * index], *gradients[2 * index : 2 * index + 2], index > 0)


def _maps(size: int, planes: int, places: Axes, padding: int) -> Maps:
    area = (places[0] + 2 * padding) * (places[1] + 2 * padding)
    values, deltas = aligned_floats(2, 1 + size, planes * area)
    return Maps(values, deltas, np.zeros((1 + size, area), bool))


def _grid(places: Axes, width: int, stride: int = 1) -> np.ndarray:
    """The offsets of ``places``, every ``stride`` rows and columns of a plane that is ``width`` wide."""
    return stride * (np.arange(places[0])[:, None] * width + np.arange(places[1])).ravel()


def _inner(places: Axes, padding: int) -> np.ndarray:
    width = places[1] + 2 * padding
    return _grid(places, width) + padding * (width + 1)


def _stage(below: Maps, above: Maps, window: Window, places: Axes, padding: int, *, is_planar: bool) -> Stage:
    """:param is_planar: Whether the maps below lie plane by plane, and not place by place."""
    area, width, outputs = below.differs.shape[1], places[1] + 2 * window.padding, window.places(places)
    planes, filters = below.values.shape[1] // area, window.filters
    place_stride, plane_stride = (1, area) if is_planar else (planes, 1)
    corners, within = _grid(outputs, width, window.stride), _grid((window.side, window.side), width)
    steps = (within[:, None] * place_stride + np.arange(planes) * plane_stride).ravel()
    return Stage(
        below=below,
        above=above,
        filters=filters,
        starts=corners * place_stride,
        corners=corners,
        places=_inner(outputs, padding),
        steps=steps,
        window=within,
        inverses=aligned_floats(*above.differs.shape),
        rows=np.arange(max(len(steps), len(corners))) * filters,
        columns=np.arange(filters),
        listed=np.zeros((2, len(corners)), np.int64),
        near=np.zeros(area, bool),
        packed=aligned_floats(len(corners) * filters),
        transposed=aligned_floats(len(steps) * filters),
    )


class Features:
    """Turns observations into the MLP's rows: pictures through their stacks, and the other parts as they are."""

    def __init__(self, layout: Layout, parts: list[Part], network: Any, size: int) -> None:
        extractors, self._size, self._lock = pooled_parts(network.features_extractor), size, Lock()
        self._pooled = {each.key: each for each in layout.pooled}
        self._stacks = {
            key: Stack(each, extractors[key].coordinates.flatten(1).numpy(), size) for key, each in self._pooled.items()
        }
        #: Each part's first column in a row, and first feature once classes are one-hot.
        self._columns, self._features, column = {}, {}, 0
        for part in parts:
            width = self._pooled[part.key].width if part.key in self._pooled else part.width
            self._features[part.key] = count_features(layout.classes[:column])
            self._columns[part.key] = slice(column, column := column + width)

    def addresses(self, network: Any, weights: np.ndarray) -> dict[Any, list[int]]:
        """For each picture, what :meth:`Stack.forward` takes, given the addresses of all the network's ``weights``."""
        return {
            key: [each.shifts.data_ptr(), each.gains.data_ptr(), *weights[self._pooled[key].tensors].tolist()]
            for key, each in pooled_parts(network.features_extractor).items()
        }

    def fill(self, rows: np.ndarray, addresses: dict[Any, list[int]], observations: Any) -> np.ndarray:
        for key, columns in self._columns.items():
            part = observations if key is None else observations[key]
            if key not in self._stacks:
                rows[:, columns] = part.reshape(len(rows), -1)
                continue
            with self._lock:  # Threads may share a model.
                for first in range(0, len(rows), self._size):
                    some = slice(first, first + self._size)
                    self._stacks[key].forward(part[some], addresses[key], rows[some], columns.start)
        return rows

    def backward(self, deltas: int, addresses: dict[Any, list[int]], gradients: np.ndarray) -> None:
        """:param deltas: The address of the deltas at the MLP's inputs, (features, batch)."""
        for key, stack in self._stacks.items():
            own = deltas + 4 * self._features[key] * self._size
            stack.backward(self._size, own, addresses[key], gradients[self._pooled[key].tensors].tolist())
