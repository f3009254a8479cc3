"""Worlds with any number of actions, whose smooth motion is rounded at random to a square lattice."""

import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.envs.finite import FiniteEnv
from sb3_ou_explore.mdp.arrays import FiniteMDP

MAX_RADIUS = MAX_ACTIONS = 100
#: The car swings through this angle of its period in a step.
FREQUENCY = 0.15
#: Full throttle holds the car still at this share of the way to the top.
POWER = 0.3
#: The car has this many steps, about two and a half periods.
HILL_STEPS = 100


class Plain(FiniteEnv):
    """A square plain. Start in the middle and take steps of length 1; the western edge pays 1 and ends the episode.

    :param actions: The number of directions, evenly spaced and anticlockwise from the east.
    :param radius: The distance to each edge. An episode has three times as many steps.
    """

    def __init__(self, actions: int = 8, radius: int = 20, render_mode: str | None = None) -> None:
        n = checks.integer("radius", radius, 2, MAX_RADIUS)
        angle = np.linspace(0, 2 * np.pi, checks.integer("actions", actions, 2, MAX_ACTIONS), endpoint=False)
        x, y = _points(n)
        mdp = _rounded(x + np.cos(angle), y + np.sin(angle), n, goals=x == -n)
        super().__init__(mdp, 3 * n, _layout(n), render_mode)


class Hill(FiniteEnv):
    """A car in a valley, too weak to drive straight up. The top on the right pays 1 and ends the episode.

    With a throttle u, the speed v gains 0.15·(0.3·u·``radius`` − x), and then the position x gains 0.15·v.

    :param actions: The number of throttles, evenly spaced from −1 to 1.
    :param radius: The distance to the top, and the greatest speed. A finer lattice shakes the car less.
    """

    def __init__(self, actions: int = 3, radius: int = 12, render_mode: str | None = None) -> None:
        n = checks.integer("radius", radius, 2, MAX_RADIUS)
        throttle = np.linspace(-1, 1, checks.integer("actions", actions, 2, MAX_ACTIONS))
        x, v = _points(n)
        v = v + FREQUENCY * (POWER * throttle * n - x)
        super().__init__(_rounded(x + FREQUENCY * v, v, n, goals=x == n), HILL_STEPS, _layout(n), render_mode)


def _layout(radius: int) -> np.ndarray:
    """The states' numbers, with the first coordinate to the right and the second upwards."""
    side = 2 * radius + 1
    return np.arange(side * side).reshape(side, side)[::-1]


def _points(radius: int) -> tuple[np.ndarray, np.ndarray]:
    """Each state's two coordinates, from ``-radius`` to ``radius``, as columns."""
    y, x = np.divmod(np.arange(_layout(radius).size)[:, None], 2 * radius + 1)
    return x - radius, y - radius


def _rounded(x: np.ndarray, y: np.ndarray, radius: int, goals: np.ndarray) -> FiniteMDP:
    """The MDP that starts at (0, 0) and moves to a corner of the square around (x, y), on average to (x, y) itself.

    :param x: Shape (states, actions), as is ``y``. Both are clipped to the lattice.
    :param goals: Which states pay 1 and end the episode.
    """
    side = 2 * radius + 1
    # Without the rounding to 9 places, cos(π/2) would leave outcomes of probability 1e-16.
    point = np.clip(np.round(np.stack([x, y], axis=-1) + radius, 9), 0, side - 1)[:, :, None]
    corners = np.minimum(point.astype(int), side - 2) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    to = corners[..., 1] * side + corners[..., 0]
    reached = goals.ravel()[to]
    return FiniteMDP(to, np.prod(1 - abs(corners - point), axis=-1), reached, reached, start=side * side // 2)
