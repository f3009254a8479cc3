"""Declaring which functions a fast route stands in for, and finding the first that is no longer the one we know."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, ClassVar, NamedTuple

from sb3_ou_explore.mirrors.digest import digest, unwrapped

#: Each line has a function's name, a digest that we mirror, and the release in which it was first seen.
DIGESTS = Path(__file__).with_name("digests.txt")
_OUR_FOLDER = Path(__file__).parents[1]
_OUR_PREFIX = f"{_OUR_FOLDER.name}."


@cache
def known_digests() -> set[tuple[str, ...]]:
    """The pairs of a function's name and a digest that we mirror."""
    return {tuple(line.split()[:2]) for line in DIGESTS.read_text("utf-8").splitlines()}


class _Verdict(NamedTuple):
    """What a look found. It holds for as long as ``read(places) == seen``."""

    changed: str | None
    read: Callable[[Any], Any]
    places: SimpleNamespace
    seen: Any


class Mirror:
    """The functions of one class or module that a fast route runs its own code in place of.

    Declare it at the top of a module, and record its digests with ``python -m sb3_ou_explore.mirrors``.

    :param owner: ``"package.module:Class"``, or ``"package.module"``. It is imported at the first look.
    :param names: Its methods, properties or functions, inherited and imported ones too.
    """

    declared: ClassVar[list["Mirror"]] = []

    def __init__(self, owner: str, *names: str) -> None:
        self.owner, self.names = owner, names
        self._verdicts: dict[type | None, _Verdict] = {}
        self.declared.append(self)

    def changed(self, instance: Any = None) -> str | None:
        """The name of the first function that differs from the code that we mirror, or None.

        :param instance: Look each name up on this object and its classes, passing over our own unpatched methods.
            By default, look at the owner itself.
        """
        kind = None
        if instance is not None:
            kind, own = type(instance), getattr(instance, "__dict__", ())
            for name in self.names:
                if name in own and getattr(instance, name) != _bound(instance, name):
                    return f"{kind.__name__}.{name}"
        try:
            changed, read, places, seen = self._verdicts[kind]
            if read(places) == seen:
                return changed
        except (KeyError, AttributeError):
            pass
        return self._look(kind)

    def why(self, instance: Any = None) -> str | None:
        """:meth:`changed`, as a reason for ``why_not_compiled()``."""
        name = self.changed(instance)
        return name and f"{name} is not the code that the compiled route mirrors"

    def digests(self) -> dict[str, str | None]:
        """The present digest of each function that is not our own."""
        owner, digests = resolve_name(self.owner), {}
        for name in self.names:
            found = self._definitions(owner, name)
            if not (found and _is_ours(found[-1][1], name)):
                digests[self._key(name)] = digest(found[-1][1]) if found else None
        return digests

    def _key(self, name: str) -> str:
        return f"{self.owner}.{name}"

    def _definitions(self, start: Any, name: str) -> list[tuple[Any, Any]]:
        """Each class that defines ``name``, with its value, down to the first value that is not our own."""
        found: list[tuple[Any, Any]] = []
        for holder in getattr(start, "__mro__", [start]):
            if name not in vars(holder):
                continue
            if found and self.owner.startswith(_OUR_PREFIX) and not holder.__module__.startswith(_OUR_PREFIX):
                break  # Our own method is the one mirrored, whatever it overrides.
            found.append((holder, vars(holder)[name]))
            if not _is_ours(found[-1][1], name):
                break
        return found

    def _look(self, kind: type | None) -> str | None:
        start = kind or resolve_name(self.owner)
        changed, watched = None, []
        for name in self.names:
            holder, value = start, None
            watched.append((start, name))
            for depth, (definer, value) in enumerate(self._definitions(start, name)):
                if depth:
                    watched.append((super(holder, start), name))
                holder = definer
                watched += [(layer, "__code__") for layer in unwrapped(value) if isinstance(layer, FunctionType)]
            if not _is_ours(value, name) and (self._key(name), digest(value)) not in known_digests():
                changed = f"{holder.__name__}.{name}"
                break
        # One attrgetter reads again all that the verdict rests on, with no loop in Python.
        places = SimpleNamespace(**{f"at{i}": place for i, (place, _) in enumerate(watched)})
        read = attrgetter(*(f"at{i}.{attribute}" for i, (_, attribute) in enumerate(watched)))
        with suppress(AttributeError):  # A function is missing, so there is nothing to watch.
            self._verdicts[kind] = _Verdict(changed, read, places, read(places))
        return changed


def _bound(instance: Any, name: str) -> MethodType | None:
    """The method that the class gives ``instance``. Undoing a patch often leaves that on the instance."""
    function = getattr(type(instance), name, None)
    return MethodType(function, instance) if callable(function) else None


def _is_ours(value: Any, name: str) -> bool:
    """Whether ``value`` is a function that this package defines under ``name``."""
    code = getattr(unwrapped(value)[0], "__code__", None)
    return code is not None and code.co_name == name and Path(code.co_filename).is_relative_to(_OUR_FOLDER)
