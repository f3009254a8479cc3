"""Which arrays are boards or pictures, where their rows and columns lie, and which planes a convolution sees."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sb3_ou_explore.observations import MIN_IMAGE_SIDE

#: A board has at least this many rows and columns.
LEAST_SIDE = 3
#: Whole numbers of at most this many values are codes.
MOST_CODES = 32
#: Blocks of a large picture's pixels are averaged, so that about this many are left along each side.
SHRUNK_SIDE = 42

Axes = tuple[int, int]


class Picture(NamedTuple):
    """An array seen as planes of places. All its axes but the rows' and the columns' count as channels."""

    shape: tuple[int, ...]
    axes: Axes
    #: For codes, each plane's channel and the code that it flags. For other numbers none: each channel is a plane.
    codes: tuple[tuple[int, int], ...]

    @property
    def sides(self) -> Axes:
        return self.shape[self.axes[0]], self.shape[self.axes[1]]

    @property
    def is_large(self) -> bool:
        return min(self.sides) >= MIN_IMAGE_SIDE

    @property
    def block(self) -> Axes:
        """How many rows and columns make one place."""
        rows, columns = (max(1, round(side / SHRUNK_SIDE)) if self.is_large else 1 for side in self.sides)
        return rows, columns

    @property
    def places(self) -> Axes:
        """The last row and column are repeated to fill their blocks."""
        return math.ceil(self.sides[0] / self.block[0]), math.ceil(self.sides[1] / self.block[1])

    @property
    def n_planes(self) -> int:
        return len(self.codes) or math.prod(self.shape) // math.prod(self.sides)


def picture_of(space: Any, axes: Any = None) -> Picture | None:
    """None if ``space`` holds no board or picture.

    :param axes: The axes of its rows and of its columns, if the user has said so.
    """
    if not isinstance(space, spaces.Box | spaces.MultiBinary) or len(space.shape) < 2:
        return None
    shape = tuple(map(int, space.shape))
    picture = Picture(shape, guess_axes(shape)[0] if axes is None or len(shape) == 2 else _checked(axes, shape), ())
    return picture._replace(codes=_codes(space, picture.axes)) if min(picture.sides) >= LEAST_SIDE else None


def looks_like_picture(space: Any) -> bool:
    """Where the user has not said so. A plane with no bounds, or with several, is likelier a table of mixed units."""
    if picture_of(space) is None:
        return False
    if isinstance(space, spaces.Box) and len(space.shape) == 2:
        return space.is_bounded() and len(np.unique(space.low)) == len(np.unique(space.high)) == 1
    return True


def guess_axes(shape: tuple[int, ...]) -> tuple[Axes, bool]:
    """The likeliest axes of the rows and columns, and whether the shape leaves little doubt.

    They are two of the last three. If just two of those are equal, the third holds the channels; else the shortest.

    >>> guess_axes((6, 7, 2)), guess_axes((4, 84, 84)), guess_axes((10, 10, 10))
    (((0, 1), True), ((1, 2), True), ((0, 1), False))
    """
    if len(shape) == 2:
        return (0, 1), True
    candidates = [len(shape) - back for back in (1, 3, 2)]  # In a tie, channels are last.
    sizes = [shape[axis] for axis in candidates]
    channels = min(candidates, key=lambda axis: (shape[axis] >= LEAST_SIDE, sizes.count(shape[axis]), shape[axis]))
    rows, columns = sorted(set(candidates) - {channels})
    side, depth = min(shape[rows], shape[columns]), shape[channels]
    return (rows, columns), depth < LEAST_SIDE or 2 * depth <= side or depth < shape[rows] == shape[columns]


def _checked(axes: Any, shape: tuple[int, ...]) -> Axes:
    is_pair = isinstance(axes, tuple | list) and len(axes) == 2 and axes[0] != axes[1]
    if not (is_pair and all(isinstance(axis, int) and 0 <= axis < len(shape) for axis in axes)):
        raise ValueError(
            f"picture_axes={axes!r} does not fit the shape {shape}; give the axes of the rows and of the columns, "
            "such as (0, 1)."
        )
    return axes[0], axes[1]


def by_channel(array: np.ndarray, axes: Axes) -> np.ndarray:
    """One observation's ``array`` as (channels, rows, columns)."""
    moved = np.moveaxis(array, axes, (-2, -1))
    return moved.reshape(-1, *moved.shape[-2:])


def _codes(space: Any, axes: Axes) -> tuple[tuple[int, int], ...]:
    """The code 0, or the nearest to it, gets no plane: it is what is left, and what most places hold."""
    if space.dtype.kind == "f":
        return ()
    bounds = (space.low, space.high) if isinstance(space, spaces.Box) else (np.zeros(space.shape), np.ones(space.shape))
    lows, highs = (by_channel(bound, axes) for bound in bounds)
    ranges = [range(int(low.min()), int(high.max()) + 1) for low, high in zip(lows, highs, strict=True)]
    if any(codes.stop - codes.start > MOST_CODES for codes in ranges):
        return ()
    return tuple(
        (channel, code) for channel, codes in enumerate(ranges) for code in codes if code != min(codes, key=abs)
    )
