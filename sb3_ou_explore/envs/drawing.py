"""Pictures of the worlds, in NumPy alone: a grid of cells for a finite MDP, and a canvas for the others."""

import numpy as np

from sb3_ou_explore.mdp.arrays import FiniteMDP

_PLAIN, _GAIN, _LOSS, _WALL, _AGENT = range(5)
_SIGNS = np.array(list(".+-#A"))
_COLOURS = np.array([(235, 235, 235), (0, 158, 115), (213, 94, 0), (60, 60, 60), (0, 114, 178)], np.uint8)
_INKS = {"gain": _COLOURS[_GAIN], "wall": _COLOURS[_WALL], "agent": _COLOURS[_AGENT]}

Point = tuple[float, float]


def cells(mdp: FiniteMDP, layout: np.ndarray, state: int) -> np.ndarray:
    """What each cell shows. A state is marked if entering it can pay or cost a tenth of the largest reward."""
    kinds = np.full(mdp.n_states, _PLAIN)
    rewards = np.where(mdp.probabilities > 0, mdp.rewards, 0.0)
    threshold = 0.1 * abs(rewards).max()
    kinds[mdp.next_states[rewards < -threshold]] = _LOSS
    kinds[mdp.next_states[rewards > threshold]] = _GAIN
    kinds[state] = _AGENT
    return np.where(layout < 0, _WALL, kinds[layout])


def as_text(grid: np.ndarray) -> str:
    """One character a cell."""
    return "".join("".join(row) + "\n" for row in _SIGNS[grid])


def as_image(grid: np.ndarray) -> np.ndarray:
    """One square a cell, smaller on large grids."""
    side = int(np.clip(1024 // max(grid.shape), 1, 32))
    image = _COLOURS[grid].repeat(side, axis=0).repeat(side, axis=1)
    if side > 4:
        image[::side] = image[:, ::side] = 255
    return image


class Canvas:
    """An RGB image to draw on in an env's own units, with y upwards.

    :param xs: The left and right edges.
    :param ys: The bottom and top edges.
    """

    def __init__(self, xs: Point, ys: Point, pixels_per_unit: int) -> None:
        pixel = 1 / pixels_per_unit
        self._x = np.arange(xs[0] + pixel / 2, xs[1], pixel)[None]
        self._y = np.arange(ys[1] - pixel / 2, ys[0], -pixel)[:, None]
        self.image = np.tile(_COLOURS[_PLAIN], (self._y.size, self._x.size, 1))

    def box(self, corner: Point, opposite: Point, ink: str) -> None:
        """Fill a rectangle."""
        (left, right), (bottom, top) = map(sorted, zip(corner, opposite, strict=True))
        self.image[(left <= self._x) & (self._x <= right) & (bottom <= self._y) & (self._y <= top)] = _INKS[ink]

    def line(self, start: Point, end: Point, radius: float, ink: str) -> None:
        """Fill all within ``radius`` of a segment, which is a disc if its ends are the same."""
        x, y, dx, dy = self._x - start[0], self._y - start[1], end[0] - start[0], end[1] - start[1]
        nearest = np.clip((x * dx + y * dy) / (dx * dx + dy * dy or 1.0), 0, 1)
        self.image[np.hypot(x - nearest * dx, y - nearest * dy) <= radius] = _INKS[ink]
