"""Chains and grids. Each only builds its arrays; :class:`FiniteEnv` plays them."""

from collections.abc import Sequence

import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.envs.finite import FiniteEnv
from sb3_ou_explore.mdp.arrays import FiniteMDP
from sb3_ou_explore.seeding import stream

MAX_LENGTH = 1_000_000
MAX_SIZE = 1_000
MAX_IDLE = 100
#: Moves on a grid, as (rows down, columns right), clockwise.
STRAIGHT, DIAGONAL = [(-1, 0), (0, 1), (1, 0), (0, -1)], [(-1, 1), (1, 1), (1, -1), (-1, -1)]


class ChainWorld(FiniteEnv):
    """Han's chain: start in the middle, move left (0) or right (1), and stop at either end.

    The left end pays 1, the right end 5, and the state just right of the start costs 1.

    >>> print(ChainWorld(render_mode="ansi").render())
    +..A-.+
    <BLANKLINE>

    :param length: The number of states, at least 5; 7 by default.
    :param rewards: In place of ``length``, the reward for entering each state.
    """

    def __init__(
        self, length: int | None = None, rewards: Sequence[float] | None = None, render_mode: str | None = None
    ) -> None:
        if rewards is None:
            n = checks.integer("length", 7 if length is None else length, 5, MAX_LENGTH)
            pay = np.zeros(n)
            pay[[0, (n - 1) // 2 + 1, -1]] = 1, -1, 5
        else:
            if np.ndim(rewards) != 1 or not 3 <= len(rewards) <= MAX_LENGTH:
                raise ValueError(f"rewards is not valid; pass a list of 3 to {MAX_LENGTH:,} numbers, one per state.")
            n, pay = len(rewards), np.array([checks.number("rewards[...]", reward) for reward in rewards])
            if length not in (None, n):
                raise ValueError(f"length={length!r} contradicts the {n} rewards; leave length out.")
        to = np.clip(np.arange(n)[:, None, None] + np.array([[-1], [1]]), 0, n - 1)
        mdp = FiniteMDP(to, 1.0, pay[to], (to == 0) | (to == n - 1), start=(n - 1) // 2)
        super().__init__(mdp, max(1000, 20 * n), render_mode=render_mode)


class DeepSea(FiniteEnv):
    """An N×N grid. Each of N steps goes one row down and one column left (0) or right (1).

    Right costs 0.01/N, and right from the last cell pays 1, so the best return is 0.99.

    :param size: N.
    :param shuffled: Give each cell its own meaning for the two actions. The meanings depend on ``size`` alone,
        so a training env and an evaluation env agree.
    """

    def __init__(self, size: int = 10, shuffled: bool = True, render_mode: str | None = None) -> None:
        n = checks.integer("size", size, 2, MAX_SIZE)
        row, column = np.divmod(np.arange(n * n)[:, None, None], n)
        swapped = (stream(n, "DeepSea").random(row.shape) < 0.5) & checks.flag("shuffled", shuffled)
        right = np.array([[False], [True]]) ^ swapped
        to = np.minimum(row + 1, n - 1) * n + np.clip(column + np.where(right, 1, -1), 0, n - 1)
        rewards = right * ((row == n - 1) * (column == n - 1) - 0.01 / n) + 0.0
        super().__init__(FiniteMDP(to, 1.0, rewards, row == n - 1), n, np.arange(n * n).reshape(n, n), render_mode)


class RiverSwim(FiniteEnv):
    """A river, entered at the left bank. Left (0) always works, and pays 0.005 at the bank.

    Right (1) moves on, stays or slips back with probability 0.35, 0.6 and 0.05, and pays 1 at the far end.

    :param length: The number of states.
    """

    def __init__(self, length: int = 6, render_mode: str | None = None) -> None:
        n = checks.integer("length", length, 2, MAX_LENGTH)
        to = np.clip(np.arange(n)[:, None, None] + [[-1, -1, -1], [1, 0, -1]], 0, n - 1)
        rewards = np.zeros((n, 2, 1))
        rewards[0, 0], rewards[-1, 1] = 0.005, 1.0
        super().__init__(
            FiniteMDP(to, [[[1.0, 0.0, 0.0], [0.35, 0.6, 0.05]]], rewards), 10 * n, render_mode=render_mode
        )


class SparseGrid(FiniteEnv):
    """A square grid. Move up (0), right (1), down (2) or left (3) from the top left corner to the opposite one.

    Only that corner pays, 1, and it ends the episode.

    :param size: The side, at least 5 with rooms.
    :param rooms: Add two crossing walls, with a door between each pair of neighbouring rooms.
    :param diagonal: Add the moves up-right (4), down-right (5), down-left (6) and up-left (7).
    :param idle: Add this many last actions, which do nothing.
    """

    def __init__(
        self,
        size: int = 11,
        rooms: bool = False,
        render_mode: str | None = None,
        *,
        diagonal: bool = False,
        idle: int = 0,
    ) -> None:
        n = checks.integer("size", size, 5 if checks.flag("rooms", rooms) else 2, MAX_SIZE)
        wall = np.zeros((n, n), bool)
        if rooms:
            wall[n // 2] = True
            wall[n // 2, [n // 4, n - 1 - n // 4]] = False
            wall = wall | wall.T
        state = np.arange(n * n)[:, None, None]
        moves = STRAIGHT + DIAGONAL if checks.flag("diagonal", diagonal) else STRAIGHT
        down, right = np.array(moves + [(0, 0)] * checks.integer("idle", idle, 0, MAX_IDLE)).T[..., None]
        row, column = np.clip(state // n + down, 0, n - 1), np.clip(state % n + right, 0, n - 1)
        to = np.where(wall[row, column], state, row * n + column)
        goal = to == n * n - 1
        super().__init__(FiniteMDP(to, 1.0, goal, goal), 20 * n, np.where(wall, -1, state.reshape(n, n)), render_mode)
