"""A cell as plain data, the code behind it included, so that results of other settings are never reused."""

import dataclasses
import hashlib
import json
import random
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
_PACKAGE = Path(__file__).parents[1]
_INSTALLED: list[Any] = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), _PACKAGE]
#: Our modules that decide no run.
_REPORTING = {"cli", "zoo", "api", "runner", "store", "results", "statistics", "tables", "plots"}


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that decide a run, and a digest of our own code that does."""
    sources = [path.read_text("utf-8") for path in sorted(_PACKAGE.rglob("*.py")) if path.stem not in _REPORTING]
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"python": "{}.{}".format(*sys.version_info), **libraries, "source": digest(sources)}


def digest(data: Any) -> str:
    """A short name for plain data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def describe(value: Any, seen: dict[int, Any] | None = None) -> Any:
    """``value`` as JSON data. A function or class is its name and a digest of what it is made of."""
    seen = {} if seen is None else seen
    inner = partial(describe, seen=seen)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, FunctionType | type):
        name = f"{value.__module__}:{value.__qualname__}"
        if id(value) in seen:
            return name
        seen[id(value)] = value
        return f"{name}#{digest(inner(_parts(value)))}"
    if isinstance(value, dict):
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return list(map(inner, sorted(value, key=repr)))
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
    if dataclasses.is_dataclass(value):
        return {entry.name: inner(getattr(value, entry.name)) for entry in dataclasses.fields(value)}
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return type(value).__name__  # Its state is no setting, and would keep a study from resuming.
    try:
        return f"{inner(type(value))}#{joblib.hash(value)}"
    except Exception:  # A lock or an open file, say, has no value that could be compared.
        return inner(type(value))


def _is_installed(module: Any) -> bool:
    file = getattr(module, "__file__", None)
    if file is None:
        return module is not None and module.__name__ in sys.builtin_module_names
    return any(map(Path(file).is_relative_to, _INSTALLED))


def _parts(code: FunctionType | type) -> list[Any]:
    """Installed code is its package's version. The user's own is followed into all that it names."""
    closure = [] if isinstance(code, type) else [cell.cell_contents for cell in code.__closure__ or ()]
    if _is_installed(sys.modules.get(code.__module__)):
        package = code.__module__.partition(".")[0]
        return [_version(package), closure if "<locals>" in code.__qualname__ else []]
    if isinstance(code, type):
        return [code.__bases__, {key: item for key, item in vars(code).items() if callable(item) or key[:2] != "__"}]
    names = _names(code.__code__)
    return [code.__code__, code.__defaults__, code.__kwdefaults__, closure, _named(code.__globals__, names)]


@cache
def _version(package: str) -> str:
    return next((found.version for found in metadata.distributions(name=package)), "")


def _named(namespace: dict[str, Any], names: set[str]) -> dict[str, Any]:
    """The values that ``names`` may mean in a namespace, and in the user's modules that it holds."""
    values = {name: namespace[name] for name in sorted(names) if name in namespace}
    for name, value in values.items():
        if isinstance(value, ModuleType) and not _is_installed(value):
            values[name] = _named(vars(value), names - {name})
    return values


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(const) for const in code.co_consts if isinstance(const, CodeType)))
