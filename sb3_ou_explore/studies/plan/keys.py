"""A setup's key: a digest of what decides its runs, as far as that can plainly be seen.

Literal values and installed code are wholly in the key. The user's own code, objects and files are there only by name,
so an equal key does not show that they are unchanged.
"""

import ast
import inspect
import os
from functools import partial
from typing import Any

import joblib
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.plan.versions import digest, release, versions

_SCALARS = str, int, float, bool, type(None)


class Describer:
    """Turns values into JSON data, and notes what that data does not pin down."""

    def __init__(self) -> None:
        #: The names of the user's own code, objects and files.
        self.own: list[str] = []
        self.releases: dict[str, str | None] = {}

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return value.item()
        if isinstance(value, os.PathLike):
            return self(os.fsdecode(value))
        if type(value) in _SCALARS:
            self.own += [value] if isinstance(value, str) and os.path.isfile(value) else []
            return value
        if type(value) is dict:
            return {key if type(key) is str else digest(self(key)): self(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return list(map(self, value))
        if type(value) is np.ndarray and value.dtype != object:
            return joblib.hash(value)
        if type(value) is partial:
            return self([value.func, value.args, value.keywords])
        return self(vars(value)) if isinstance(value, EnvSpec | WrapperSpec) else self._named(value)

    def _named(self, value: Any) -> str:
        code = value if inspect.isclass(value) or inspect.isfunction(value) else type(value)
        name, modules = f"{code.__module__}:{code.__qualname__}", _modules(code)
        releases = {module: release(module) for module in modules}
        if code is value and "<" not in name and None not in releases.values():
            self.releases |= releases
            return name
        self.own.append(name)
        return name if inspect.isclass(value) else f"{name}#{digest(_literals(value))}"


def key_of(setup: Setup, place: tuple[str, str], also: Any) -> tuple[str, str | None]:
    """The key of a resolved setup, and the name of something in it that is the user's own, if anything is.

    :param place: Its task and arm, which tell apart the user's functions of one name, such as lambdas.
    :param also: What else decides its runs.
    """
    # What counts as solved changes a run only if that stops it.
    ignored = {"unsolved_factor"} | (set() if setup.stop_when_solved else {"solved", "solved_streak"})
    fields = {name: value for name, value in vars(setup).items() if name not in ignored}
    describe = Describer()
    data = describe([fields, also])
    folders = [value for value in data[0]["env_kwargs"].values() if isinstance(value, str) and os.path.isdir(value)]
    own = next(iter(describe.own + folders), None)
    return digest([data, describe.releases, versions(), own and place]), own


def _modules(code: Any) -> set[str]:
    """Where a function is defined; or a class, its bases and their methods, which a patch may have replaced."""
    classes = getattr(code, "__mro__", ())
    methods = [member for cls in classes for member in vars(cls).values() if inspect.isfunction(member)]
    return {str(each.__module__) for each in (code, *classes, *methods)}


def _literals(value: Any) -> list[str]:
    """The plain values that a function names or an object holds, so that those of a loop are told apart."""
    if inspect.isfunction(value):
        variables = inspect.getclosurevars(value)
        held = [value.__defaults__, *(item for _, item in sorted({**variables.globals, **variables.nonlocals}.items()))]
    else:
        held = list(value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values())
    return [repr(item) for item in held if type(item) in (*_SCALARS, list, tuple, dict) and is_literal(item)]


def is_literal(value: Any) -> bool:
    """Whether ``repr(value)`` is Python text for it."""
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False
