"""Compiling plain functions with numba, through a disk cache that cannot serve stale code."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.experimental import structref
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCE_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()


def jitable(function: F) -> F:
    """Let compiled code call ``function``, which stays a plain Python function. It may not make arrays.

    That lets numba leave out reference counting, which would cost more than a tabular update.
    """
    return register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function)


def vectorised(function: F) -> F:
    """As :func:`jitable`, for array code, whose sums may be reordered for SIMD. NaN keeps its meaning."""
    return register_jitable(error_model="numpy", fastmath={"reassoc", "contract"})(function)


class _Notice(event.Listener):
    """Explains the pause. numba sends this event only when its cache has missed."""

    def __init__(self, what: str) -> None:
        self.what = what

    def on_start(self, _: event.Event) -> None:
        if self.what:
            print(f"sb3_ou_explore: compiling {self.what}; this takes some seconds, once.", file=sys.stderr)
            self.what = ""

    def on_end(self, _: event.Event) -> None:
        pass


def compile_for(function: Callable[..., Any], *args: Any, what: str = "", on_disk: bool = True) -> Any:
    """Return ``function`` compiled for arguments of exactly the types of ``args``.

    :param what: Named on stderr when the function has to be compiled rather than loaded.
    :param on_disk: False if the function calls code from outside this package, whose edits we cannot see.
    """
    return _compile(function, tuple(map(numba.typeof, args)), what, on_disk)


@cache
def _compile(function: FunctionType, signature: tuple[Any, ...], what: str, on_disk: bool) -> Callable[..., Any]:
    # numba names a cache entry after the function and watches only the function's own file. A name that holds
    # the digest of the whole package makes any edit a miss. One name per signature also keeps two processes
    # that compile at once from pairing one's index with the other's code.
    named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    calls = [cell.cell_contents.__qualname__ for cell in function.__closure__ or ()]
    key = hashlib.sha256(f"{_SOURCE_DIGEST}{function.__qualname__}{calls}{signature}".encode()).hexdigest()
    named.__qualname__ = f"{function.__name__}_{key[:16]}"
    dispatcher = numba.njit(error_model="numpy")(named)
    if on_disk:
        with suppress(RuntimeError):  # No folder is writable: each process compiles for itself.
            dispatcher.enable_caching()
    with event.install_listener("numba:compile", _Notice(what)):
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@structref.register
class _HeldType(numba.types.StructRef):
    pass


class _Held(structref.StructRefProxy):
    pass


structref.define_proxy(_Held, _HeldType, ["item"])


def _hold(item: Any) -> Any:
    return _Held(item)


def bind(function: Callable[..., Any], item: Any, *args: Any, what: str = "", on_disk: bool = True) -> Any:
    """Compile ``function(held, *args)``, where ``held.item`` is ``item``, and return it as a function of the rest.

    This is for kernels that Python calls at every step. Passing a generator or a tuple of arrays costs tens of
    microseconds a call; here they are converted once. Types are not checked again, so any array passed later must
    have the dtype and layout of the one in ``args``.
    """
    held = compile_for(_hold, item)(item)
    (compiled,) = compile_for(function, held, *args, what=what, on_disk=on_disk).overloads.values()
    return partial(compiled.entry_point, held)
