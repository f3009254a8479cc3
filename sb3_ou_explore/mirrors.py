"""Noticing that the code which a fast route stands in for is not the code that would run."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any

#: The newest release of each library that the fast routes were tested against.
TESTED = {"stable_baselines3": (2, 9, 2), "sb3_contrib": (2, 9, 2), "torch": (2, 13), "gymnasium": (1, 4)}
_OURS = __name__.partition(".")[0]
_LIBRARIES = {*TESTED, "rl_zoo3", _OURS}


class Mirror:
    """The functions of one class or module that a fast route runs its own code in place of.

    :param names: Its methods or functions, inherited and imported ones too.
    """

    def __init__(self, owner: Any, *names: str) -> None:
        self.owner, self.names = owner, names

    def changed(self, instance: Any = None) -> str | None:
        """The name of the first function that is patched or overridden, or None.

        :param instance: Look each name up on this object and its classes, passing over our own methods, which hand
            on to the owner's. By default, look at the owner itself.
        """
        start = self.owner if instance is None else type(instance)
        for name in self.names:
            if name in getattr(instance, "__dict__", ()) and getattr(instance, name) != _bound(instance, name):
                return f"{start.__name__}.{name}"
            if holder := self._replacer(start, name):
                return f"{holder.__name__}.{name}"
        return None

    def _replacer(self, start: Any, name: str) -> Any:
        for holder in _lineage(start):
            if name in vars(holder):
                if not _is_original(vars(holder)[name], holder, name):
                    return holder
                if holder in _lineage(self.owner):
                    return None
                if not holder.__module__.startswith(f"{_OURS}."):
                    return holder
        return start  # A release has removed it.


def users_own(method: Any) -> bool:
    """Whether ``method`` was written neither by us nor by a library that we build on."""
    return not all(map(_is_a_librarys, _unwrapped(method)))


@cache
def is_newer(library: str) -> bool:
    """Whether the installed release came after the tested ones, so that a fast route has to prove itself."""
    release = tuple(map(int, re.findall(r"\d+", import_module(library).__version__)))
    return release[: len(TESTED[library])] > TESTED[library]


def _lineage(owner: Any) -> tuple[Any, ...]:
    return getattr(owner, "__mro__", (owner,))


def _unwrapped(value: Any) -> Iterator[Any]:
    """``value`` and each function that it wraps, from the outside in."""
    value = value.__func__ if isinstance(value, MethodType | staticmethod | classmethod) else value
    yield value
    if isinstance(value, FunctionType) and "__wrapped__" in vars(value):
        yield from _unwrapped(vars(value)["__wrapped__"])


def _is_a_librarys(function: Any) -> bool:
    """``functools.wraps`` overwrites a patch's ``__module__``, but not its globals."""
    return isinstance(function, FunctionType) and function.__globals__.get("__name__", "").split(".")[0] in _LIBRARIES


def _is_original(value: Any, holder: Any, name: str) -> bool:
    """Whether a library wrote ``value`` for this place. It may have wrapped it, as torch does an optimizer's step."""
    layers = list(_unwrapped(value))
    if not all(map(_is_a_librarys, layers)):
        return False
    written_in, _, written_as = layers[-1].__code__.co_qualname.rpartition(".")
    return written_as == name and (not written_in or any(written_in == each.__name__ for each in _lineage(holder)))


def _bound(instance: Any, name: str) -> MethodType | None:
    """The method that the class gives ``instance``. Undoing a patch often leaves that on the instance."""
    function = getattr(type(instance), name, None)
    return MethodType(function, instance) if callable(function) else None
