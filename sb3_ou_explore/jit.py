"""Compiling plain functions with numba, through a disk cache that cannot serve stale code."""

import hashlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import caching, event
from numba.experimental import structref
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

#: False under ``NUMBA_DISABLE_JIT=1``. Functions then run as plain Python, which those that use addresses cannot.
JIT_ENABLED = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]

_ROOT = Path(__file__).parent
# Read now, so that they are the sources of the code that this process runs, whatever is edited later.
_SOURCES = {
    ".".join(path.relative_to(_ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path.read_text("utf-8")
    for path in _ROOT.rglob("*.py")
}
_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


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


class _ForgivingCache(caching.FunctionCache):
    """numba's cache, for which a damaged file is a miss and a full disk loses only the saving."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # Saving reads the index first, which a full disk may have left damaged.
            super().save_overload(sig, data)


def _add_with_imports(module: str, found: set[str]) -> None:
    """Add ``module`` to ``found`` if it is ours, and so on for all that it imports."""
    if module in _SOURCES and module not in found:
        found.add(module)
        for source, names in _IMPORT.findall(_SOURCES[module]):
            for imported in (source, *(f"{source}.{name}" for name in re.findall(r"\w+", names))):
                _add_with_imports(imported, found)


def _ingredients(function: Any) -> Iterator[str]:
    """All that decides what ``function`` compiles to: the sources that it can reach, and what it closes over."""
    function = getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        yield repr(function)
        return
    modules: set[str] = set()
    _add_with_imports(function.__module__, modules)
    yield from (function.__qualname__, *(_SOURCES[module] for module in sorted({__name__, *modules})))
    for cell in function.__closure__ or ():
        yield from _ingredients(cell.cell_contents)


def compile_for(function: Callable[..., Any], *args: Any, what: str = "", on_disk: bool = True) -> Any:
    """Return ``function`` compiled for arguments of exactly the types of ``args``.

    :param what: Named on stderr when the function has to be compiled rather than loaded.
    :param on_disk: False if the function calls code from outside this package, whose edits we cannot see.
    """
    return _compile(function, tuple(map(numba.typeof, args)), what, on_disk) if JIT_ENABLED else function


def call(function: Callable[..., Any], *args: Any, what: str = "") -> Any:
    """Run ``function(*args)`` compiled. Looking up the types takes some microseconds; :func:`bind` saves them."""
    return compile_for(function, *args, what=what)(*args)


@cache
def _compile(function: FunctionType, signature: tuple[Any, ...], what: str, on_disk: bool) -> Callable[..., Any]:
    # numba names a cache entry after the function and watches only the function's own file. A name that holds
    # a digest of all that it can call makes any edit to that a miss. One name per signature also keeps two
    # processes that compile at once from pairing one's index with the other's code.
    named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    key = hashlib.sha256("\n".join([*_ingredients(function), str(signature)]).encode()).hexdigest()
    named.__qualname__ = f"{function.__name__}_{key[:16]}"
    dispatcher = numba.njit(error_model="numpy")(named)
    if on_disk:
        with suppress(RuntimeError):  # No folder is writable: each process compiles for itself.
            dispatcher._cache = _ForgivingCache(named)  # type: ignore[attr-defined]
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


def fields(**types: Any) -> np.dtype:
    """The dtype of a record whose numbers are attributes, in compiled code and in Python."""
    return np.dtype((np.record, np.dtype(list(types.items()), align=True)))


def record(values: Mapping[str, Any]) -> np.ndarray:
    """An array of one such record."""
    values = values or {"_": 0.0}
    return np.array([tuple(values.values())], fields(**{name: np.asarray(each).dtype for name, each in values.items()}))


def bind(function: Callable[..., Any], item: Any, *args: Any, what: str = "", on_disk: bool = True) -> Any:
    """Compile ``function(held, *args)``, where ``held.item`` is ``item``, and return it as a function of the rest.

    This is for kernels that Python calls at every step. Passing a generator or a tuple of arrays costs tens of
    microseconds a call; here they are converted once. Types are not checked again, so any array passed later must
    have the dtype and layout of the one in ``args``.
    """
    if not JIT_ENABLED:
        return partial(function, SimpleNamespace(item=item))
    held = _unchecked(compile_for(_hold, item))(item)
    return partial(_unchecked(compile_for(function, held, *args, what=what, on_disk=on_disk)), held)


def _unchecked(dispatcher: Any) -> Callable[..., Any]:
    """A dispatcher's only compiled function, which does not look at its arguments' types."""
    (compiled,) = dispatcher.overloads.values()
    return compiled.entry_point
