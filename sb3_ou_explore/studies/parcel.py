"""A cell on its way to the process that runs it, with what it takes to check that it means the same there."""

import sys
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from sb3_ou_explore.studies import reads, sources
from sb3_ou_explore.studies.fingerprint import Fingerprint
from sb3_ou_explore.studies.spec import Cell


class _State(NamedTuple):
    """A variable as an env has left it, such as a simulator or a cache."""

    #: Its digest before any env ran, which is what a new process starts from.
    origin: str
    #: What had been read by then, and so what it may hold.
    files: reads.Files
    #: The envs that changed it, or None if other envs had done so before.
    envs: str | None


#: In the calling process: the parts that envs have changed, by name and new digest.
_LEFT: dict[tuple[str, str], _State] = {}
#: In a worker: each name and digest that it has had. An earlier run's env may have changed them since.
_HAD: set[tuple[str, str]] = set()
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
    imports_by_name: bool
    versions: dict[str, str] = field(default_factory=sources.versions)

    def __post_init__(self) -> None:
        self._state = {name: _LEFT[name, value] for name, value in self.parts.items() if (name, value) in _LEFT}
        self._origins = self.parts | {name: state.origin for name, state in self._state.items()}
        self._latest, held = self.parts, self._held()
        #: The files that have changed since they were read, if a variable may still hold what they said.
        self.outdated = [path for path, value in reads.digests(held).items() if value != held[path]]

    @property
    def needs_new_process(self) -> bool:
        """Whether this process may hold old data, or a module whose import a run would neither see nor repeat."""
        return bool(self.outdated) or self.imports_by_name

    def _held(self) -> reads.Files:
        """The data that variables may have brought from earlier studies, unless this process began them afresh."""
        states = (state for name, state in self._state.items() if (name, state.origin) not in _HAD)
        return {path: value for state in states for path, value in state.files.items()}

    def note_state(self) -> None:
        """Find the parts that have changed since the key was made, by making or playing the env here."""
        self._latest = fingerprint(self.content)[0].parts  # type: ignore[arg-type]
        files = self._held() | reads.remembered(self.envs)
        for name, value in self._latest.items():
            if value != self._origins.get(name, value):
                alone = name not in self._state or self._state[name].envs == self.envs
                _LEFT[name, value] = _State(self._origins[name], files, self.envs if alone else None)

    @cached_property
    def packed(self) -> "Parcel | Failed":
        """The parcel for another process. That opens the pickle itself, so a missing module fails only the run."""
        try:
            content = cloudpickle.dumps((self.content, self.registered))
        except Exception as error:
            return Failed(f"the env or a setting cannot be sent to another process ({error})", refused=True)
        packed = copy(self)
        packed.content, packed.registered = content, None
        return packed

    def call(self, function: Callable[..., Any], *args: Any) -> Done:
        """``function(cell, *args)``, and the files that it depends on."""
        with reads.watching(self.envs, self.paths) as files:
            result = function(self._open(), *args)
        held = self._held()
        files = files | {path: value for path, value in held.items() if path not in reads.remembered(self.envs)}
        if old := [path for path in self.outdated if path in held and files[path] == held[path]]:
            raise ValueError(
                f"{old[0]} has changed and was not read again, so {', '.join(self._state)} may hold its old content; "
                "define that afresh, or restart Python."
            )
        return Done(result, files)

    def _open(self) -> Cell:
        if isinstance(self.content, Cell):
            return self.content
        if self.key not in _OPENED:  # Once, since opening a user's rule class again would compile it again.
            try:
                cell, registered = cloudpickle.loads(self.content)
            except Exception as error:
                raise _Refusal(f"another process cannot load the env or a setting ({error})") from error
            if registered:
                gym.registry[registered.id] = registered
            if names := self._differences(cell):
                raise _Refusal(f"{', '.join(names[:3])} differs between this process and its worker")
            _OPENED[self.key] = cell
        return _OPENED[self.key]

    def _differences(self, cell: Cell) -> list[str]:
        parts, builds = fingerprint(cell)[0].parts, (self.versions, sources.versions())
        names = [name for name in self.versions if len({each[name].partition("+")[0] for each in builds}) > 1]
        names += [name for name, value in self.modules.items() if _module_digest(name) not in (None, value)]
        _HAD.update(parts.items())
        # A module's variable starts from its origin here, and a notebook's arrives as it was last.
        right = {name: {(name, value), (name, self._latest.get(name))} for name, value in self._origins.items()}
        return names + [name for name in self.parts if name in parts and not right[name] & _HAD]


def fingerprint(cell: Cell) -> tuple[Fingerprint, dict[str, Any]]:
    """The cell's fingerprint and its description. What counts as solved changes a run only if that stops it."""
    ignored = {"unsolved_factor"} | (set() if cell.stop_when_solved else {"solved", "solved_streak"})
    found = Fingerprint()
    return found, {name: found.describe(value) for name, value in vars(cell).items() if name not in ignored}


def as_at_first(parts: dict[str, str], envs: str) -> dict[str, str]:
    """The parts without the changes that these same envs made, so that a study resumes here as in a new process."""
    states = {name: state for name, value in parts.items() if (state := _LEFT.get((name, value)))}
    return parts | {name: state.origin for name, state in states.items() if state.envs == envs}


def _module_digest(name: str) -> str | None:
    if name in sys.modules:
        return sources.loaded_digest(name) if sources.own_file(name) else None
    found = None if "." in name else find_spec(name)
    return sources.file_digest(found.origin) if found and found.origin else None


def attempt(function: Callable[..., Any], parcel: Parcel, *args: Any) -> Done | Failed:
    """Call ``function(cell, *args)``. Whatever goes wrong, ``sys.exit`` included, fails this call alone."""
    try:
        return parcel.call(function, *args)
    except _Refusal as refusal:
        return Failed(str(refusal), refused=True)
    except (Exception, SystemExit) as error:
        return Failed(" ".join(f"{type(error).__name__}: {error}".split()))
