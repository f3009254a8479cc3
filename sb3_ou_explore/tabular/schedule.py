"""When things happen during ``learn``: changes of ε, and callbacks.

A schedule is read at 1,000 points, which is also how a file keeps it without pickle.
"""

from collections.abc import Callable, Iterable, Sequence

from sb3_ou_explore import checks

Epsilon = float | Callable[[float], float]
PIECES = 1000


def sample(epsilon: Epsilon) -> list[float]:
    """The value of ε in each of the equal pieces of a run: one piece for a constant."""
    return [_in_piece(epsilon, piece) for piece in range(PIECES if callable(epsilon) else 1)]


def _in_piece(epsilon: Epsilon, piece: int) -> float:
    if not callable(epsilon):
        return checks.number("epsilon", epsilon, 0, 1)
    remaining = 1 - piece / PIECES
    return checks.number(f"epsilon({remaining:g})", epsilon(remaining), 0, 1)


def restore(values: Sequence[float]) -> Epsilon:
    """The inverse of :func:`sample`."""
    if len(values) == 1:
        return values[0]
    return lambda remaining: values[min(round((1 - remaining) * PIECES), PIECES - 1)]


def at(epsilon: Epsilon, position: int, total: int) -> tuple[float, int]:
    """The ε at ``position`` of ``total``, and for how much longer it holds."""
    pieces = PIECES if callable(epsilon) else 1
    piece = position * pieces // total
    return _in_piece(epsilon, piece), -(-(piece + 1) * total // pieces) - position


def marks(callback_at: int | Iterable[int], total: int) -> Iterable[int]:
    """The positions at which to call the callback."""
    if isinstance(callback_at, Iterable):
        return sorted({checks.integer("callback_at", mark, 1) for mark in callback_at})
    interval = checks.integer("callback_at", callback_at, 1)
    return range(interval, total + 1, interval)
