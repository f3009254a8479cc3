"""The game of Snake, on a small board."""

from collections import deque

import numpy as np
from gymnasium.spaces import Box

from sb3_ou_explore.envs.everyday.task import Task

SIDE, STEP_LIMIT = 8, 300
#: The head starts at least this far from every wall.
MARGIN = 2
HEAD, BODY, APPLE = range(3)
#: Down, right, up and left, as changes of the row and the column.
MOVES = (1, 0), (0, 1), (-1, 0), (0, -1)


class Snake(Task):
    """Each apple pays 1 and makes the snake one longer. Running into a wall or into itself pays −1 and ends the game.

    The observation is (row, column, plane), with planes for the head, the rest of the body and the apple.
    """

    def __init__(self) -> None:
        super().__init__(Box(0, 1, (SIDE, SIDE, 3), np.float32), len(MOVES), STEP_LIMIT)

    def _start(self) -> None:
        row, column = self.np_random.integers(MARGIN, SIDE - MARGIN, 2).tolist()
        self._snake = deque([(row, column)])
        self._place_apple()

    def _place_apple(self) -> None:
        while (place := divmod(int(self.np_random.integers(SIDE * SIDE)), SIDE)) in self._snake:
            pass
        self._apple = place

    def _move(self, action: int) -> tuple[float, bool]:
        head = self._snake[0][0] + MOVES[action][0], self._snake[0][1] + MOVES[action][1]
        if min(head) < 0 or max(head) >= SIDE or head in self._snake:
            return -1.0, True
        self._snake.appendleft(head)
        if head != self._apple:
            self._snake.pop()
            return 0.0, False
        if len(self._snake) == SIDE * SIDE:
            return 1.0, True
        self._place_apple()
        return 1.0, False

    def _observation(self) -> np.ndarray:
        board = np.zeros((SIDE, SIDE, 3), np.float32)
        for index, place in enumerate(self._snake):
            board[place][BODY if index else HEAD] = 1
        board[self._apple][APPLE] = 1
        return board
