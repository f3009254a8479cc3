"""The kernels of ``networks/extractors.py``, forwards and backwards. They skip two kinds of work.

Most of a board is background. Row 0 of a layer is the picture that is all background, and another row is computed only
where its windows see a difference from that. Backwards, the other places' deltas are summed into row 0, and only
places that have a delta are multiplied.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.deep.compiled.memory import ONE, ZERO, clear, floats
from sb3_ou_explore.deep.compiled.vectors import LANES, if_above, load, spread, store, total
from sb3_ou_explore.deep.networks.extractors import CLIP, LEAK
from sb3_ou_explore.deep.networks.pictures import Axes
from sb3_ou_explore.deep.networks.torsos import RMS_EPS
from sb3_ou_explore.deep.replay.sampling import clipped
from sb3_ou_explore.jit import jitable, vectorised

#: The sums that are held at once. Six, and what is being added to them, fill the sixteen registers of AVX2.
TILE = 6
_LEAK, _EPS, _CLIP = np.float32(LEAK), np.float32(RMS_EPS), np.float32(CLIP)


class Maps(NamedTuple):
    """A layer's outputs, with a flat row for each picture and the next layer's padding around its places."""

    values: np.ndarray
    deltas: np.ndarray
    #: For each place, whether it differs from the background's.
    differs: np.ndarray


class Stage(NamedTuple):
    """A convolution between two maps. Offsets count from the start of a row."""

    below: Maps
    above: Maps
    filters: int
    #: For each place: where its window starts in ``below.values`` and in ``below.differs``, and where it is ``above``.
    starts: np.ndarray
    corners: np.ndarray
    places: np.ndarray
    #: From a window's start, the offset of each weight's input, and of each place in ``below.differs``.
    steps: np.ndarray
    window: np.ndarray
    #: 1/RMS for each picture and place above.
    inverses: np.ndarray
    #: Where each row starts in an array of ``filters`` columns, and 0, 1, 2… for the columns.
    rows: np.ndarray
    columns: np.ndarray
    #: Scratch space: two lists of offsets, flags as ``below.differs``, deltas of listed places, and weights transposed.
    listed: np.ndarray
    near: np.ndarray
    packed: np.ndarray
    transposed: np.ndarray


@vectorised
def _add_products(
    out: np.ndarray, outs: np.ndarray, x: np.ndarray, starts: np.ndarray, steps: np.ndarray, w: np.ndarray, stride: int
) -> None:
    """out[outs[i] + lane] += Σⱼ x[starts[i] + steps[j]] · w[j·stride + lane], for each i and each of the lanes."""
    last = len(starts) - 1
    for i in range(0, len(starts), TILE):
        x0, x1, x2 = _from(x, starts[i]), _from(x, starts[min(i + 1, last)]), _from(x, starts[min(i + 2, last)])
        x3, x4 = _from(x, starts[min(i + 3, last)]), _from(x, starts[min(i + 4, last)])
        x5 = _from(x, starts[min(i + 5, last)])
        s0 = s1 = s2 = s3 = s4 = s5 = spread(ZERO)
        for j in range(len(steps)):
            step, weights = np.uint64(steps[j]), load(w, j * stride)
            s0, s1, s2 = (
                s0 + spread(x0[step]) * weights,
                s1 + spread(x1[step]) * weights,
                s2 + spread(x2[step]) * weights,
            )
            s3, s4, s5 = (
                s3 + spread(x3[step]) * weights,
                s4 + spread(x4[step]) * weights,
                s5 + spread(x5[step]) * weights,
            )
        sums = s0, s1, s2, s3, s4, s5
        for k in range(TILE):
            if i + k <= last:
                store(out, outs[i + k], load(out, outs[i + k]) + sums[k])


@vectorised
def _from(array: np.ndarray, start: int) -> np.ndarray:
    """``array[start:]`` of a flat array, without a slice's checks."""
    return floats(array.ctypes.data + 4 * start, len(array) - start)


@cache
def encoder(strides: Axes, sides: Axes, block: Axes, padding: int) -> Callable:
    """The kernel that fills the first maps, plane after plane. With its sizes as constants, its loops vectorise.

    :param strides: From one row, and from one column, of an observation to the next.
    """
    (down, across), (last_row, last_column), (high, wide) = strides, (sides[0] - 1, sides[1] - 1), block
    n_rows, n_columns, is_ragged = last_row // high + 1, last_column // wide + 1, sides[1] % wide > 0
    width, area = n_columns + 2 * padding, (n_rows + 2 * padding) * (n_columns + 2 * padding)

    def encode(held: Any, observations: np.ndarray, shifts_at: int, gains_at: int) -> None:
        maps, channels, codes = held.item
        shifts, gains = floats(shifts_at, (len(channels), n_rows, n_columns)), floats(gains_at, len(channels))
        for index in range(len(observations)):
            raw, values, differs = observations[index], maps.values[1 + index], maps.differs[1 + index]
            differs[:] = False
            for plane in range(len(channels)):
                channel, gain, is_code = channels[plane], gains[plane], len(codes) > 0
                code = codes[plane] if is_code else ZERO
                for row in range(n_rows):
                    place = (row + padding) * width + padding
                    for column in range(n_columns):
                        mean = ZERO
                        for y in range(high):
                            first = channel + min(row * high + y, last_row) * down
                            for x in range(wide):
                                at = min(column * wide + x, last_column) if is_ragged else column * wide + x
                                value = np.float32(raw[np.uint64(first + at * across)])
                                mean += np.float32(value == code) if is_code else value
                        scaled = clipped((mean / np.float32(high * wide) - shifts[plane, row, column]) * gain, _CLIP)  # type: ignore[arg-type]
                        values[np.uint64(plane * area + place + column)] = scaled
                        differs[np.uint64(place + column)] |= scaled != ZERO

    return encode


def convolve(held: Any, n: int, weight_at: int, bias_at: int) -> None:
    """Fill the maps above for the background and ``n`` pictures."""
    stage = held.item
    filters, above = stage.filters, stage.above
    weight, bias = floats(weight_at, len(stage.steps) * filters), floats(bias_at, filters)
    for index in range(1 + n):
        values, inverses = above.values[index], stage.inverses[index]
        if index:
            _copy(above.values[0], values)
            _copy(stage.inverses[0], inverses)
        count = _list_differing(stage, index)
        starts, outs = stage.listed[0, :count], stage.listed[1, :count]
        for lane in range(0, filters, LANES):
            for out in outs:
                store(values, out + lane, load(bias, lane))
            _add_products(
                _from(values, lane), outs, stage.below.values[index], starts, stage.steps, _from(weight, lane), filters
            )
        for out in outs:
            inverses[np.uint32(out) // np.uint32(filters)] = _activate(_from(values, out), filters)


@vectorised
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@vectorised
def _list_differing(stage: Stage, index: int) -> int:
    """List the places whose windows differ from the background's; for the background itself, all."""
    below, above, near, count = stage.below.differs[index], stage.above.differs[index], stage.near, 0
    near[:] = index == 0
    for offset in stage.window:
        shifted = below[offset:]
        for i in range(len(shifted)):
            near[i] |= shifted[i]
    for i in range(len(stage.places)):
        stage.listed[0, count], stage.listed[1, count] = stage.starts[i], stage.places[i] * stage.filters
        above[stage.places[i]] = near[stage.corners[i]]
        count += near[stage.corners[i]]
    return count


@jitable
def _activate(values: np.ndarray, filters: int) -> np.float32:
    """Normalise one place's values and pass them through the leaky ReLU. Return 1/RMS."""
    squares = spread(ZERO)
    for lane in range(0, filters, LANES):
        squares = squares + load(values, lane) * load(values, lane)
    inverse = ONE / np.sqrt(total(squares) / np.float32(filters) + _EPS)
    for lane in range(0, filters, LANES):
        x = load(values, lane) * spread(inverse)
        store(values, lane, if_above(x, spread(ZERO), x, x * spread(_LEAK)))
    return inverse


def convolve_back(held: Any, n: int, weight_at: int, gradient_at: int, bias_gradient_at: int, pass_on: bool) -> None:
    """Fill the gradients from the deltas above and, to ``pass_on``, the deltas below."""
    stage = held.item
    filters, inputs, packed = stage.filters, len(stage.steps), stage.packed
    weight, gradient = floats(weight_at, (inputs, filters)), floats(gradient_at, inputs * filters)
    bias_gradient = floats(bias_gradient_at, filters)
    clear(gradient_at, inputs * filters)
    clear(bias_gradient_at, filters)
    for column in range(filters * pass_on):
        for row in range(inputs):
            stage.transposed[column * inputs + row] = weight[row, column]
    for index in range(n, -1, -1):
        count = _pack_deltas(stage, index, bias_gradient)
        starts, x, deltas = stage.listed[0, :count], stage.below.values[index], stage.below.deltas[index]
        for lane in range(0, filters, LANES):
            _add_products(_from(gradient, lane), stage.rows, x, stage.steps, starts, _from(packed, lane), filters)
        if pass_on:
            clear(deltas.ctypes.data, len(deltas))
            for row in range(0, inputs, LANES):  # Above the first layer, a place's filters lie side by side.
                out, w = _from(deltas, stage.steps[row]), _from(stage.transposed, row)
                _add_products(out, starts, packed, stage.rows[:count], stage.columns, w, inputs)


@vectorised
def _pack_deltas(stage: Stage, index: int, bias_gradient: np.ndarray) -> int:
    """List the places that have a delta, and pack it as it is before the normalisation.

    With x the normalised values and d the delta times the activation's slope, that is (d − x·mean(d·x))/RMS.
    """
    values, deltas, inverses = stage.above.values[index], stage.above.deltas[index], stage.inverses[index]
    differs, background = stage.above.differs[index], stage.above.deltas[0]
    filters, zero, count = stage.filters, spread(ZERO), 0
    for i in range(len(stage.places)):
        place, along, size = stage.places[i], zero, zero
        if not differs[place]:
            for at in range(place * filters, (place + 1) * filters, LANES):
                store(background, at, load(background, at) + load(deltas, at))
            continue
        for at in range(place * filters, (place + 1) * filters, LANES):
            delta = load(deltas, at)
            along, size = along + delta * load(values, at), size + if_above(delta, zero, delta, delta * spread(-ONE))
        if total(size) == ZERO:
            continue
        mean = spread(-total(along) / np.float32(filters))
        for lane in range(0, filters, LANES):
            y, delta = load(values, place * filters + lane), load(deltas, place * filters + lane)
            x, d = if_above(y, zero, y, y * spread(ONE / _LEAK)), if_above(y, zero, delta, delta * spread(_LEAK))
            passed = (d + x * mean) * spread(inverses[place])
            store(stage.packed, count * filters + lane, passed)
            store(bias_gradient, lane, load(bias_gradient, lane) + passed)
        stage.listed[0, count] = stage.starts[i]
        count += 1
    return count


def pool(held: Any, n: int, rows: np.ndarray, start: int) -> None:
    """Write each picture's features into its row, from column ``start``, and note where each maximum is."""
    maps, winners, placed = held.item
    filters, n_places = winners.shape[1], maps.differs.shape[1]
    for index in range(n):
        values, features = maps.values[1 + index], rows[index]
        for lane in range(0, filters, LANES):
            best, winner = load(values, lane), spread(ZERO)
            for place in range(1, n_places):
                value = load(values, place * filters + lane)
                best, winner = if_above(value, best, value, best), if_above(value, best, spread(place), winner)
            store(features, start + lane, best)
            store(winners[index], lane, winner)
        for plane in range(placed):
            for place in range(n_places):
                features[np.uint64(start + filters + plane * n_places + place)] = values[
                    np.uint64(place * filters + plane)
                ]


def unpool(held: Any, n: int, deltas_at: int) -> None:
    """Hand the features' deltas, which are (features, batch), to the places that they came from."""
    maps, winners, placed = held.item
    filters, n_places = winners.shape[1], maps.differs.shape[1]
    given = floats(deltas_at, (filters + placed * n_places, n))
    clear(maps.deltas.ctypes.data, (1 + n) * maps.deltas.shape[1])
    for index in range(n):
        deltas = maps.deltas[1 + index]
        for plane in range(placed):
            for place in range(n_places):
                deltas[np.uint64(place * filters + plane)] = given[filters + plane * n_places + place, index]
        for plane in range(filters):
            deltas[int(winners[index, plane]) * filters + plane] += given[plane, index]
