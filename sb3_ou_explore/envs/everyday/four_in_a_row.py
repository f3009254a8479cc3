"""A board game against an opponent who looks one move ahead."""

import numpy as np
from gymnasium.spaces import Box

from sb3_ou_explore.envs.everyday.task import Task

ROWS, COLUMNS = 6, 7
AGENT, OPPONENT = 0, 1
#: A player's stones are the bits of an integer, column by column. A spare bit above each keeps lines from wrapping.
COLUMN_BITS = ROWS + 1
#: How many bits apart neighbours are: in a column, in a row, and on the two diagonals.
DIRECTIONS = 1, COLUMN_BITS, COLUMN_BITS - 1, COLUMN_BITS + 1


def has_four(stones: int) -> bool:
    """Whether four stones are in line, that is, two pairs of neighbours two places apart."""
    for shift in DIRECTIONS:
        pairs = stones & (stones >> shift)
        if pairs & (pairs >> 2 * shift):
            return True
    return False


class FourInARow(Task):
    """Drop stones into seven columns of six rows, and move first. A win pays 1, a loss −1 and a draw 0.

    The observation is (row from the bottom, column, player), with the agent's stones in plane 0. A stone for a full
    column goes into the emptiest. The opponent wins if it can, else blocks if it must, and else plays at random.
    """

    def __init__(self) -> None:
        super().__init__(Box(0, 1, (ROWS, COLUMNS, 2)), COLUMNS, ROWS * COLUMNS // 2)

    def _start(self) -> None:
        self.board = np.zeros((ROWS, COLUMNS, 2), np.float32)
        self._heights, self._stones = [0] * COLUMNS, [0, 0]

    def _move(self, action: int) -> tuple[float, bool]:
        column = action if self._heights[action] < ROWS else self._heights.index(min(self._heights))
        if self._drop(AGENT, column):
            return 1.0, True
        if self._drop(OPPONENT, self._reply()):
            return -1.0, True
        return 0.0, sum(self._heights) == ROWS * COLUMNS

    def _observation(self) -> np.ndarray:
        return self.board.copy()

    def _stones_after(self, player: int, column: int) -> int:
        return self._stones[player] | 1 << (COLUMN_BITS * column + self._heights[column])

    def _drop(self, player: int, column: int) -> bool:
        """Play a stone, and return whether it wins."""
        self._stones[player] = self._stones_after(player, column)
        self.board[self._heights[column], column, player] = 1
        self._heights[column] += 1
        return has_four(self._stones[player])

    def _reply(self) -> int:
        free = [column for column in range(COLUMNS) if self._heights[column] < ROWS]
        for player in (OPPONENT, AGENT):
            for column in free:
                if has_four(self._stones_after(player, column)):
                    return column
        return free[self.np_random.integers(len(free))]
