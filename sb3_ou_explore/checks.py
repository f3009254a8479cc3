"""Argument checks whose errors name the argument, its value and the mend."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any

import numpy as np


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False) -> float:
    """Return ``value`` as a float if it is finite and between the bounds, which ``strict`` excludes."""
    finite = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if finite and (low < value < high if strict else low <= value <= high):
        return float(value)
    above, below = ("above", "below") if strict else ("at least", "at most")
    bounds = [f"{word} {bound:g}" for word, bound in ((above, low), (below, high)) if math.isfinite(bound)]
    raise ValueError(f"{name}={value!r} is not valid; pass a finite number {' and '.join(bounds)}".rstrip() + ".")


def integer(name: str, value: Any, low: int = 0, high: int | None = None) -> int:
    """Return ``value`` as an int if it is whole (``1e5`` is) and within the bounds."""
    whole = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value) and value % 1 == 0
    if whole and value >= low and (high is None or value <= high):
        return int(value)
    bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    raise ValueError(f"{name}={value!r} is not valid; pass a whole number {bounds}.")


def flag(name: str, value: Any) -> bool:
    """Return ``value`` if it is a bool. The string ``"false"`` would otherwise count as true."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise ValueError(f"{name}={value!r} is not valid; pass True or False.")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """Return ``value`` if it is one of ``options``."""
    if isinstance(value, str) and value in options:
        return value
    raise ValueError(f"{name}={value!r} is unknown; choose from {', '.join(map(repr, options))}.")


def known_keys(where: str, keys: Iterable[str], valid: Collection[str]) -> None:
    """Refuse the first key that is not ``valid``, listing those that are."""
    for key in keys:
        if key not in valid:
            close = difflib.get_close_matches(str(key), valid, n=1)
            hint = f" (did you mean {close[0]!r}?)" if close else ""
            mend = f"the valid names are {', '.join(valid)}" if valid else "it takes none"
            raise ValueError(f"{where} has the unknown key {key!r}{hint}; {mend}.")
