"""What was tried in each cell, where it led, and how much each action promises of the unknown.

    U(c, a) = max(1/√(N(c, a) + 1), 0.99 · mean over the next cells c′ of max U(c′, ·))

N counts the tries, and a true end is worth 0. The first term is UCB's bonus. Where UCB adds the future to it, this
takes the maximum, so the scout heads for one least tried action and has no wish to merely stay alive.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.jit import fields, jitable

DISCOUNT = 0.99
#: An action keeps this many of its next cells. A further one replaces the rarest.
OUTCOMES = 6
#: The graph holds at most this many cells, and this many pairs of a cell and an action. When full, it starts again.
MAX_CELLS, MAX_PAIRS = 2**18, 2**20
#: Each step backs up the present cell, and others in turn until they have had this many actions.
BACKUPS = 128
#: The next cell at a true end.
END = -1
#: What follows a step.
GOES_ON, TRUE_END, TIME_LIMIT = range(3)
_FREE = 0
_PRIME, _SCATTER = 2**31 - 1, 2654435761

STATUS = fields(cells=np.int64, turn=np.int64)


class Graph(NamedTuple):
    """Cells are numbered in the order of their discovery. Most arrays have a row for each, and a column an action."""

    status: Any
    #: A hash table from a cell's key to its number plus one.
    slots: np.ndarray
    keys: np.ndarray
    #: max U(c, ·).
    values: np.ndarray
    #: Whether an action was ever legal in the cell.
    legal: np.ndarray
    tries: np.ndarray
    next_cells: np.ndarray
    next_counts: np.ndarray


#: The arrays with a row for each cell.
BY_CELL = "keys", "values", "legal", "tries", "next_cells", "next_counts"


def empty_graph(n_actions: int, n_states: float = math.inf) -> Graph:
    """Zeros take no memory until they are written."""
    cells = int(min(n_states, MAX_CELLS, MAX_PAIRS // n_actions)) + 2
    pairs, outcomes = (cells, n_actions), (cells, n_actions, OUTCOMES)
    return Graph(
        status=np.zeros(1, STATUS),
        slots=np.zeros(2 ** (3 * cells // 2).bit_length(), np.int32),
        keys=np.zeros(cells, np.int64),
        values=np.zeros(cells),
        legal=np.zeros(pairs, bool),
        tries=np.zeros(pairs, np.int64),
        next_cells=np.zeros(outcomes, np.int32),
        next_counts=np.zeros(outcomes, np.float32),
    )


@jitable
def ending_of(true_end: bool, time_limit: bool) -> int:
    return TRUE_END if true_end else TIME_LIMIT if time_limit else GOES_ON


@jitable
def forget(graph: Graph) -> None:
    graph.status[0].cells = graph.status[0].turn = 0
    for slot in range(len(graph.slots)):
        graph.slots[slot] = _FREE


@jitable
def make_room(graph: Graph) -> None:
    """Make sure that the two cells of a step fit."""
    if graph.status[0].cells + 2 > len(graph.keys):
        forget(graph)


@jitable
def scattered(key: int) -> int:
    """A number whose low bits depend on all of ``key``."""
    return key % _PRIME * _SCATTER


@jitable
def slot_of(graph: Graph, key: int) -> int:
    """Where the hash table has ``key``, or would put it."""
    last = len(graph.slots) - 1
    slot = scattered(key) & last
    while graph.slots[slot] != _FREE and graph.keys[graph.slots[slot] - 1] != key:
        slot = (slot + 1) & last
    return slot


@jitable
def cell_of(graph: Graph, key: int) -> int:
    """The number of the cell, which is added if it is new."""
    slot, status = slot_of(graph, key), graph.status[0]
    if graph.slots[slot] == _FREE:
        cell = status.cells
        graph.slots[slot] = status.cells = cell + 1
        graph.keys[cell], graph.values[cell] = key, 1.0
        for action in range(graph.tries.shape[1]):
            graph.legal[cell, action], graph.tries[cell, action] = False, 0
            for outcome in range(OUTCOMES):
                graph.next_counts[cell, action, outcome] = 0
    return graph.slots[slot] - 1


@jitable
def count(graph: Graph, key: int, legal: np.ndarray, action: int, next_key: int, ending: int) -> int:
    """Add a step, and return the cell that it left."""
    make_room(graph)
    cell = cell_of(graph, key)
    # A cell that is only ever seen at a time limit can never be tried, and would draw the scout for ever.
    is_dead_end = ending == TRUE_END or (ending == TIME_LIMIT and graph.slots[slot_of(graph, next_key)] == _FREE)
    next_cell = END if is_dead_end else cell_of(graph, next_key)
    for other in range(len(legal)):
        graph.legal[cell, other] |= legal[other]
    graph.tries[cell, action] += 1
    rarest = 0
    for outcome in range(OUTCOMES):
        times = graph.next_counts[cell, action, outcome]
        if times and graph.next_cells[cell, action, outcome] == next_cell:
            graph.next_counts[cell, action, outcome] += 1
            return cell
        if times < graph.next_counts[cell, action, rarest]:
            rarest = outcome
    graph.next_cells[cell, action, rarest], graph.next_counts[cell, action, rarest] = next_cell, 1
    return cell


@jitable
def promise(graph: Graph, cell: int, action: int) -> float:
    """U(c, a)."""
    future = total = 0.0
    for outcome in range(OUTCOMES):
        times, next_cell = float(graph.next_counts[cell, action, outcome]), graph.next_cells[cell, action, outcome]
        if not times:
            break
        total += times
        future += 0.0 if next_cell == END else times * graph.values[next_cell]
    return max(1.0 / math.sqrt(graph.tries[cell, action] + 1), DISCOUNT * future / total) if total else 1.0


@jitable
def back_up(graph: Graph, cell: int) -> None:
    """A cell that was reached but never left has no known action, and keeps its first value."""
    best = 0.0
    for action in range(graph.tries.shape[1]):
        if graph.legal[cell, action]:
            best = max(best, promise(graph, cell, action))
    graph.values[cell] = best or 1.0


@jitable
def sweep(graph: Graph, n_cells: int) -> None:
    """Back up the next ``n_cells`` in turn. The newest go first, since what is new lies at the far end of each path."""
    status = graph.status[0]
    for _ in range(n_cells):
        status.turn = (status.turn or status.cells) - 1
        back_up(graph, status.turn)
