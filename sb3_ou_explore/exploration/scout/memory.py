"""The latest steps, from which the graph is counted again when the cells change."""

from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.exploration.scout.graph import Graph, count, forget, sweep
from sb3_ou_explore.jit import fields

#: The memory holds this many steps. Their sketches, and their masks, take at most this many bytes each.
MAX_STEPS, MAX_BYTES = 2**16, 2**25
#: After a recount, values spread over the new graph for this many sweeps.
SWEEPS = 30

#: ``steps`` counts all that were ever added. ``on_grid`` is whether cells are the grid's, and not exact.
CLOCK = fields(steps=np.int64, recount_at=np.int64, on_grid=bool)


class Memory(NamedTuple):
    """Step n is in row n of each array, modulo its length. Sketches may be wide, so there may be fewer of them."""

    clock: Any
    fingerprints: np.ndarray
    next_fingerprints: np.ndarray
    sketches: np.ndarray
    next_sketches: np.ndarray
    legal: np.ndarray
    actions: np.ndarray
    endings: np.ndarray


def empty_memory(width: int, n_actions: int) -> Memory:
    steps = max(1, min(MAX_STEPS, MAX_BYTES // n_actions))
    sketched = max(1, min(steps, MAX_BYTES // (8 * width)))
    fingerprints, next_fingerprints, actions = np.zeros((3, steps), np.int64)
    sketches, next_sketches = np.zeros((2, sketched, width), np.float32)
    legal, endings = np.zeros((steps, n_actions), bool), np.zeros(steps, np.int8)
    return Memory(np.zeros(1, CLOCK), fingerprints, next_fingerprints, sketches, next_sketches, legal, actions, endings)


def recount(graph: Graph, memory: Memory, keys: np.ndarray, next_keys: np.ndarray) -> None:
    """Build the graph from the latest steps, whose cells' keys are given as the memory holds them."""
    forget(graph)
    steps = memory.clock[0].steps
    for step in range(steps - len(keys), steps):
        keyed, row = step % len(keys), step % len(memory.actions)
        count(graph, keys[keyed], memory.legal[row], memory.actions[row], next_keys[keyed], memory.endings[row])
    cells = graph.status[0].cells
    graph.values[:cells] = 0.0  # From below, values are right once they have spread. From above, loops keep them up.
    sweep(graph, SWEEPS * cells)
