"""A winding corridor with continuous observations, in which only the far end pays."""

from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.envs.base import World, action_index
from sb3_ou_explore.envs.drawing import Canvas

MOVES = (0, 1), (1, 0), (0, -1), (-1, 0)
SHORTEST_MOVE, LONGEST_MOVE = 0.06, 0.08
#: The shares of a row's length that its door and the goal take up.
DOOR, GOAL = 0.25, 0.2
START_X = 0.05
#: With more, a row would be lower than a move is long.
MAX_ROWS = 12
MAX_NOISE = 10_000


class PointMaze(World[np.ndarray]):
    """A point (x, y) in the unit square moves up (0), right (1), down (2) or left (3), by 0.06 to 0.08 at random.

    Walls split the square into rows, and each is open for a quarter of its length, the lowest on the right and then at
    alternate ends. A move into a wall does nothing. The point starts at the bottom left. The last fifth of the top row
    pays 1 and ends the episode, which is truncated after 50 steps a row, and at least 200.

    :param rows: From 1 to 12.
    :param noise: How many N(0, 1) numbers follow x and y in the observation. They are drawn afresh at each step.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, rows: int = 4, noise: int = 0, render_mode: str | None = None) -> None:
        self.rows = checks.integer("rows", rows, 1, MAX_ROWS)
        self.noise = checks.integer("noise", noise, 0, MAX_NOISE)
        super().__init__(len(MOVES), max(200, 50 * self.rows), render_mode)
        unbounded = np.full(self.noise, np.finfo(np.float32).max)
        low, high = np.r_[0, 0, -unbounded].astype(np.float32), np.r_[1, 1, unbounded].astype(np.float32)
        self.observation_space = gym.spaces.Box(low, high)
        self.position = self._start = START_X, 0.5 / self.rows

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self._steps = self._start, 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        (x, y), (right, up) = self.position, MOVES[action_index(action, len(MOVES))]
        length = SHORTEST_MOVE + (LONGEST_MOVE - SHORTEST_MOVE) * self.np_random.random()
        to_x, to_y = min(max(x + right * length, 0.0), 1.0), min(max(y + up * length, 0.0), 1.0)
        row, to_row = self._row(y), self._row(to_y)
        if row == to_row or _along(x, min(row, to_row)) > 1 - DOOR:
            self.position, x, row = (to_x, to_y), to_x, to_row
        terminated = row == self.rows - 1 and _along(x, row) > 1 - GOAL
        return self._observation(), float(terminated), terminated, self._count_step(terminated), {}

    def _row(self, y: float) -> int:
        return min(int(y * self.rows), self.rows - 1)

    def _observation(self) -> np.ndarray:
        if not self.noise:
            return np.array(self.position, np.float32)
        return np.concatenate([self.position, self.np_random.standard_normal(self.noise)], dtype=np.float32)

    def render(self) -> Any:
        return self.render_mode and _picture(self.rows, self.position)


def _along(x: float, row: int) -> float:
    """How far ``x`` is along the way through ``row``. Even rows run to the right, and odd ones back."""
    return 1.0 - x if row % 2 else x


def _picture(rows: int, position: tuple[float, float]) -> np.ndarray:
    canvas, top = Canvas((0, 1), (0, 1), pixels_per_unit=256), rows - 1
    canvas.box((_along(1 - GOAL, top), top / rows), (_along(1, top), 1), "gain")
    for row in range(top):
        canvas.line((_along(0, row), (row + 1) / rows), (_along(1 - DOOR, row), (row + 1) / rows), 0.006, "wall")
    canvas.line(position, position, 0.02, "agent")
    return canvas.image
