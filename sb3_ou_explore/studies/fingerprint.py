"""A cell as plain data, with the user's code and the values that it uses as they are in memory."""

import copyreg
import dis
import io
import os
import random
import re
import sqlite3
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec, resolve_name
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import gymnasium as gym
import joblib
import numpy as np

from sb3_ou_explore.studies import sources
from sb3_ou_explore.studies.sources import digest, is_installed

#: Longer lists of plain values, and longer texts, are data: they are not searched for the names of files.
_MAX_SEARCHED = 1000
_VERSIONED_ID = re.compile(r"[\w./-]+-v\d+")
_IMPORTERS = {"import_module", "__import__"}
_FILE_NAME = re.compile(r"[\w./\\-]+\.[A-Za-z]\w{1,7}")


class Fingerprint:
    """Follows values into all of the user's code that they reach. Installed code counts as its release."""

    def __init__(self) -> None:
        #: A digest for each function, class attribute and global variable, by its name.
        self.parts: dict[str, str] = {}
        #: The parts that may differ between processes which run the same task: paths beside a module.
        self.local: set[str] = set()
        #: The digest of each of the user's modules.
        self.modules: dict[str, str | None] = {}
        #: The releases of packages, and the environment variables that the code names.
        self.context: dict[str, Any] = {}
        #: Texts that name files, or might. Code may ask whether they exist, or read them without Python's ``open``.
        self.paths: set[str] = set()
        #: The user's functions under ``functools.cache`` or ``lru_cache``.
        self.caches: list[Any] = []
        #: Whether the user's code imports modules by names that it may compute, so that they cannot be followed.
        self.imports_by_name = False
        self._seen: dict[Any, tuple[Any, Any]] = {}

    def describe(self, value: Any) -> Any:
        """``value`` as JSON data, in which a function or a class is the name of its part."""
        kind = type(value)
        if kind is str or isinstance(value, os.PathLike):
            return self._text(os.fsdecode(value))
        if value is None or kind in (bool, int, float):
            return value
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return value.item()
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            try:
                self._seen[id(value)] = value, self._describe(value)
            except RecursionError:
                self._seen[id(value)] = value, uuid.uuid4().hex  # Too deep to compare, so never taken for the same.
        return self._seen[id(value)][1]

    def _describe(self, value: Any) -> Any:
        kind, inner = type(value), self.describe
        if kind in (dict, MappingProxyType):
            return {key if type(key) is str else digest(inner(key)): inner(item) for key, item in value.items()}
        if kind in (list, tuple):
            numbers = len(value) > _MAX_SEARCHED and {*map(type, value)} <= {int, float, str}
            return digest(value) if numbers else list(map(inner, value))
        if kind in (set, frozenset):
            return sorted(digest(inner(item)) for item in value)
        if isinstance(value, FunctionType | type):
            name = self._claim(f"{value.__module__}:{value.__qualname__}")
            self._seen[id(value)] = value, name
            self._add(name, self._class(value, name) if isinstance(value, type) else self._function(value))
            return name
        if isinstance(value, ModuleType):
            return self._module(value.__name__)
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames, value.co_argcount
            return [(value.co_code + value.co_exceptiontable).hex(), inner(value.co_consts), names]
        if hasattr(kind, "cache_clear") and not is_installed(getattr(value, "__module__", None)):
            self.caches.append(value)
        self.paths.update(_open_files(value))
        return f"{inner(kind)}#{digest(inner(_content(value)), ordered=True)}"

    def _text(self, text: str) -> str:
        if 0 < len(text) < _MAX_SEARCHED and "\0" not in text and text.isprintable():
            if text in os.environ:
                self.context[f"${text}"] = os.environ[text]
            if _FILE_NAME.fullmatch(text) or os.path.isfile(text):
                self.paths.add(text)
            if sources.own_file(text):  # For import_module.
                self._module(text)
            self._registered(text)
        return text

    def _registered(self, text: str) -> None:
        """Follow an env's id to the user's code, as a factory's ``gym.make`` will."""
        module, _, name = text.rpartition(":")
        if module and _VERSIONED_ID.fullmatch(name):
            _own_import(module)
        creator = getattr(gym.registry.get(name), "entry_point", None)
        if isinstance(creator, str):
            home, _, attribute = creator.partition(":")
            creator = getattr(_own_import(home), attribute, None)
        self.describe(creator)

    def _claim(self, name: str) -> str:
        while name in self.parts:  # Lambdas, say, share a name.
            name += "'"
        self.parts[name] = ""
        return name

    def _add(self, name: str, content: Any) -> None:
        self.parts[name] = digest(self.describe(content), ordered=True)

    def _module(self, name: str) -> str:
        if is_installed(name):
            self.context[name.partition(".")[0]] = sources.release(name.partition(".")[0])
        elif sources.own_file(name):
            self.modules[name] = sources.loaded_digest(name)
        return name

    def _class(self, cls: type, name: str) -> Any:
        installed = is_installed(self._module(cls.__module__))
        members = {key: item for key, item in vars(cls).items() if callable(item) or not key.startswith("__")}
        if installed:  # Only what the user has patched into it.
            members = {key: item for key, item in members.items() if _is_own_function(item)}
        for key, item in members.items():
            self._add(self._claim(f"{name}.{key}"), item)
        return cls.__bases__, sorted(members)

    def _function(self, function: FunctionType) -> Any:
        namespace, closure = function.__globals__, []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # A variable that has no value yet.
                closure.append(cell.cell_contents)
        if is_installed(self._module(str(namespace.get("__name__")))):
            return closure
        steps = [step for step in _instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        self._variables(namespace, names)
        self.imports_by_name |= not _IMPORTERS.isdisjoint(names)
        for module in filter(None, (_own_import(name, namespace.get("__package__")) for name in _imports(steps))):
            self._module(module.__name__)
            self._variables(vars(module), names)
        return function.__code__, function.__defaults__, function.__kwdefaults__, closure, vars(function)

    def _variables(self, namespace: dict[str, Any], names: list[str]) -> None:
        """Add the values that ``names`` may mean in a namespace, and in the user's modules that it holds."""
        for name in filter(namespace.__contains__, names):
            value = namespace[name]
            if (id(namespace), name) not in self._seen:
                self._seen[id(namespace), name] = namespace, None
                self._add(part := self._claim(f"{namespace.get('__name__')}.{name}"), value)
                if isinstance(value, str | os.PathLike) and os.path.isabs(value):
                    beside = os.path.dirname(namespace.get("__file__") or "")
                    self.local |= {part} if beside and os.fsdecode(value).startswith(beside) else set()
            if isinstance(value, ModuleType) and not is_installed(value.__name__):
                self._variables(vars(value), [other for other in names if other != name])


def _content(value: Any) -> Any:
    """What an object is made of, as far as that is the same in each process."""
    if isinstance(value, bytes | bytearray | complex) or (isinstance(value, np.ndarray) and value.dtype != object):
        return joblib.hash(value)
    if (th := sys.modules.get("torch")) and th.is_tensor(value):  # Its pickle holds an address.
        return str(value.dtype), value.detach().cpu().to_dense().cdouble().numpy()
    if isinstance(value, staticmethod | classmethod | property):
        return (value.fget, value.fset) if isinstance(value, property) else value.__func__
    if isinstance(value, np.random.Generator):  # Its state is no setting, but a seed that someone typed is.
        entropy = getattr(value.bit_generator.seed_seq, "entropy", None)
        return None if isinstance(entropy, int) and entropy >= 2**64 else entropy
    if isinstance(value, np.random.RandomState | random.Random) or value is os.environ:
        return None
    attributes = getattr(value, "__dict__", {})
    if "__wrapped__" in attributes and is_installed(type(value).__module__):  # numba's, lru_cache's or np.vectorize's.
        return attributes["__wrapped__"]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # A lock or an open file, say, has no value that could be compared.
        return attributes
    if isinstance(reduced, str):
        return reduced
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]


def _open_files(value: Any) -> list[str]:
    """The files behind a database or a file that is open for reading. No run is seen to open those."""
    with suppress(sqlite3.Error):
        if isinstance(value, sqlite3.Connection):
            return [path for _, _, path in value.execute("pragma database_list") if path]
    is_read = isinstance(value, io.IOBase) and not value.closed and not value.writable()
    return [name] if is_read and isinstance(name := getattr(value, "name", None), str) else []


def _is_own_function(value: Any) -> bool:
    home = value.__globals__.get("__name__") if isinstance(value, FunctionType) else None
    return home in sys.modules and not is_installed(home)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _imports(steps: list[dis.Instruction]) -> Iterator[str]:
    """The names that may be imported: of ``from .a import b``, ``.a`` and ``.a.b``."""
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            yield (name := "." * level.argval + step.argval)
            yield from (name + "." * bool(step.argval) + member for member in members.argval or ())


def _own_import(name: str, within: str | None = None) -> ModuleType | None:
    """The user's module that a function imports when it runs. It is imported now, so that the key is the same later."""
    with suppress(Exception):
        name = resolve_name(name, within)
        package = name.partition(".")[0]
        found: Any = None if package in sys.modules else find_spec(package)
        if found is None:
            return None if is_installed(package) else import_module(name)
        place = found.origin or found.submodule_search_locations[0]
        return import_module(name) if os.path.exists(place) and not sources.is_installed_file(place) else None
    return None
