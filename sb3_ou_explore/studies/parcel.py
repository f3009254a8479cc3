"""A cell on its way to the process that runs it, with what it takes to check that it means the same there."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from sb3_ou_explore.studies import reads, sources
from sb3_ou_explore.studies.fingerprint import Fingerprint
from sb3_ou_explore.studies.spec import Cell

#: The parts that this process has seen an env change. They are its state, which a new process starts afresh.
_STATE: set[str] = set()
_OPENED: dict[str, Cell] = {}


class Done(NamedTuple):
    result: Any
    files: reads.Files


class Failed(NamedTuple):
    reason: str
    #: True if the cell was never run, because the worker would not have run the code that its key names.
    refused: bool = False


class _Refusal(Exception):
    pass


@dataclass
class Parcel:
    key: str
    #: The cell in the calling process, and its pickle in any other.
    content: Cell | bytes
    #: The registry's entry for an id that the user's factory makes.
    registered: EnvSpec | None
    parts: dict[str, str]
    modules: dict[str, str | None]
    #: The arguments of :func:`reads.watching`.
    envs: str
    paths: set[str]
    versions: dict[str, str] = field(default_factory=sources.versions)

    def note_state(self) -> None:
        """Find the parts that have changed since the key was made, by making or playing the env here."""
        now = fingerprint(self.content)[0].parts  # type: ignore[arg-type]
        _STATE.update(name for name, value in self.parts.items() if now.get(name) != value)

    @cached_property
    def packed(self) -> "Parcel | Failed":
        """The parcel for another process. That opens the pickle itself, so a missing module fails only the run."""
        try:
            content = cloudpickle.dumps((self.content, self.registered))
        except Exception as error:
            return Failed(f"the env or a setting cannot be sent to another process ({error})", refused=True)
        parts = {name: value for name, value in self.parts.items() if name not in _STATE}
        return replace(self, content=content, registered=None, parts=parts)

    def open(self) -> Cell:
        if isinstance(self.content, Cell):
            return self.content
        if self.key not in _OPENED:  # Once, since opening a user's rule class again would compile it again.
            try:
                cell, registered = cloudpickle.loads(self.content)
            except Exception as error:
                raise _Refusal(f"another process cannot load the env or a setting ({error})") from error
            if names := self._differences(cell):
                raise _Refusal(f"{', '.join(names[:3])} differs between this process and its worker")
            if registered:
                gym.registry.setdefault(registered.id, registered)
            _OPENED[self.key] = cell
        return _OPENED[self.key]

    def _differences(self, cell: Cell) -> list[str]:
        parts, builds = fingerprint(cell)[0].parts, (self.versions, sources.versions())
        names = [name for name in self.versions if len({each[name].partition("+")[0] for each in builds}) > 1]
        names += [name for name, value in self.modules.items() if _module_digest(name) not in (None, value)]
        return names + [name for name, value in self.parts.items() if parts.get(name, value) != value]


def fingerprint(cell: Cell) -> tuple[Fingerprint, dict[str, Any]]:
    """The cell's fingerprint and its description. What counts as solved changes a run only if that stops it."""
    ignored = {"unsolved_factor"} | (set() if cell.stop_when_solved else {"solved", "solved_streak"})
    found = Fingerprint()
    return found, {name: found.describe(value) for name, value in vars(cell).items() if name not in ignored}


def _module_digest(name: str) -> str | None:
    if name in sys.modules:
        return sources.loaded_digest(name) if sources.own_file(name) else None
    found = None if "." in name else find_spec(name)
    return sources.file_digest(found.origin) if found and found.origin else None


def attempt(function: Callable[..., Any], parcel: Parcel, *args: Any) -> Done | Failed:
    """Call ``function(cell, *args)``. Whatever goes wrong, ``sys.exit`` included, fails this call alone."""
    try:
        with reads.watching(parcel.envs, parcel.paths) as files:
            result = function(parcel.open(), *args)
        return Done(result, files)
    except _Refusal as refusal:
        return Failed(str(refusal), refused=True)
    except (Exception, SystemExit) as error:
        return Failed(" ".join(f"{type(error).__name__}: {error}".split()))
