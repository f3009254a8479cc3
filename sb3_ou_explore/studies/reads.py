"""The files that a run depends on: the data that it opens, and the user's modules that it imports."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import FrameType
from typing import Any

from sb3_ou_explore.studies import sources

#: The digest of each file, by its path, which is relative if the file lies under the current folder.
Files = dict[str, str | None]
_SYSTEM = "/proc/", "/sys/", "/dev/"
#: What these open is code, or a cache of it.
_MACHINERY = "importlib", "_frozen_importlib", "linecache", "numba", "sb3_ou_explore.jit", "sb3_ou_explore.mirrors"
#: This lists a TensorBoard folder to number a new log, and reads about the system for a saved model.
_SB3_UTILS = "stable_baselines3.common.utils"
#: A loader may read a file once and remember it, so a process blames all runs of an env for what any of them read.
_REMEMBERED: dict[str, Files] = {}
#: Likewise for the user's modules that any of them imported.
_IMPORTED: dict[str, set[str]] = {}


@dataclass
class _Watch:
    other_threads: set[int | None]
    read: Files = field(default_factory=dict)
    written: set[str] = field(default_factory=set)


_watches: list[_Watch] = []


@contextmanager
def watching(envs: str, named: Iterable[str] = ()) -> Iterator[Files]:
    """Yield a dict that holds the block's files once it has ended. Those that it wrote before reading are its own.

    :param envs: Stands for the envs that the block uses.
    :param named: Files that count as read, unless the block writes them.
    """
    _listen()
    files, modules = dict[str, str | None](), set(sys.modules)
    expected = {_portable(path): sources.file_digest(path) for path in named}
    watch = _Watch({thread.ident for thread in threading.enumerate()} - {threading.get_ident()})
    _watches.append(watch)
    try:
        yield files
    finally:
        _watches.remove(watch)
        known = _REMEMBERED.setdefault(envs, {})
        _IMPORTED.setdefault(envs, set()).update(filter(sources.own_file, set(sys.modules) - modules))
        known |= {_portable(str(sources.own_file(name))): value for name, value in imported(envs).items()}
        known |= watch.read
        files |= {path: value for path, value in expected.items() if path not in watch.written} | known


def remembered(envs: str) -> Files:
    """All that this process has read for these envs."""
    return dict(_REMEMBERED.get(envs, {}))


def imported(envs: str) -> dict[str, str | None]:
    """The digest, as it was last loaded, of each of the user's modules that this process imported for these envs."""
    return {name: sources.loaded_digest(name) for name in _IMPORTED.get(envs, ()) if sources.own_file(name)}


def digests(paths: Iterable[str]) -> Files:
    """The files as they are now."""
    return {path: sources.file_digest(path) for path in paths}


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if not _watches or event not in ("open", "os.listdir", "os.scandir", "os.mkdir", "os.rename", "sqlite3.connect"):
        return
    target = args[1] if event == "os.rename" else args[0]
    if not isinstance(target, str | bytes | os.PathLike):
        return
    full = os.path.abspath(os.fsdecode(target))
    if sources.is_installed_file(full) or full.startswith(_SYSTEM) or _is_machinery(sys._getframe(1)):
        return
    path = _portable(full)
    writes = bool(args[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL | os.O_APPEND)) if event == "open" else False
    for watch in _watches:
        if threading.get_ident() in watch.other_threads or path in watch.read:
            continue
        if writes or event == "os.rename" or (event == "os.mkdir" and not os.path.exists(full)):
            watch.written.add(path)
        elif event != "os.mkdir" and not watch.written & {path, os.path.dirname(path)}:
            watch.read[path] = sources.file_digest(full)


def _is_machinery(frame: FrameType | None) -> bool:
    """Whether, of the callers, Python's or our own machinery comes before any code of the user's."""
    while frame and sources.is_installed(name := str(frame.f_globals.get("__name__"))):
        if name.startswith((*_MACHINERY, sources.__name__, _SB3_UTILS)):
            return True
        frame = frame.f_back
    return False


def _portable(path: str) -> str:
    return os.path.abspath(path).removeprefix(os.path.join(os.getcwd(), ""))
