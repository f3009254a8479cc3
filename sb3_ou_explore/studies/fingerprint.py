"""A cell as plain data, the user's own code included, so that results of other settings are never reused."""

import dataclasses
import hashlib
import json
import sys
import sysconfig
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np

_LIBRARIES = "sb3-ou-explore", "stable-baselines3", "sb3-contrib", "gymnasium", "torch", "numpy", "numba", "scipy"
_INSTALLED: list[Any] = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), Path(__file__).parents[1]]


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that decide a run's result."""
    return {"python": "{}.{}".format(*sys.version_info), **{name: metadata.version(name) for name in _LIBRARIES}}


def digest(data: Any) -> str:
    """A short name for plain data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def describe(value: Any, seen: tuple[int, ...] = ()) -> Any:
    """``value`` as JSON data. A function or class is its name; if it is not installed, a digest of its code too."""
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in seen:
        return "..."
    inner = partial(describe, seen=(*seen, id(value)))
    if isinstance(value, dict):
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=repr)
    if isinstance(value, np.generic):
        return inner(value.item())
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, CodeType):
        return [value.co_code.hex(), inner(value.co_consts), value.co_names]
    if isinstance(value, partial):
        return {"call": inner(value.func), "args": inner(value.args), "kwargs": inner(value.keywords)}
    if isinstance(value, MethodType):
        return [inner(value.__func__), inner(value.__self__)]
    if isinstance(value, staticmethod | classmethod | property):
        return inner(value.fget if isinstance(value, property) else value.__func__)
    if isinstance(value, FunctionType | type):
        parts = inner(_parts(value))
        return f"{value.__module__}:{value.__qualname__}" + (f"#{digest(parts)}" if parts else "")
    if dataclasses.is_dataclass(value):
        return {entry.name: inner(getattr(value, entry.name)) for entry in dataclasses.fields(value)}
    try:
        return f"{inner(type(value))}#{joblib.hash(value)}"
    except Exception:  # A lock or an open file, say, has no value that could be compared.
        return inner(type(value))


def _parts(code: FunctionType | type) -> list[Any]:
    """What a function or class is made of, beyond its name."""
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    installed = code.__module__ in sys.builtin_module_names or (
        file and any(map(Path(file).is_relative_to, _INSTALLED))
    )
    if isinstance(code, type):
        members = {name: member for name, member in vars(code).items() if callable(member) or name[0] != "_"}
        return [] if installed else [code.__bases__, members]
    closure = [cell.cell_contents for cell in code.__closure__ or ()]
    if installed:
        return closure if "<locals>" in code.__qualname__ else []
    used = {name: code.__globals__[name] for name in _names(code.__code__) if name in code.__globals__}
    return [code.__code__, code.__defaults__, code.__kwdefaults__, closure, used]


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)),
    ]
