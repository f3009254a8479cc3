"""What we add to a saved model, all of it JSON, and writing files so that a failure leaves the earlier one."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Protocol
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from sb3_ou_explore.deep.collect.collector import Collector
from sb3_ou_explore.exploration.migration import MODEL_FORMAT, check_format
from sb3_ou_explore.files import atomic_write, with_suffix


class HasArrays(Protocol):
    def get_arrays(self) -> dict[str, np.ndarray]: ...

    def set_arrays(self, arrays: dict[str, np.ndarray]) -> None: ...


def get_state(seed: int | None, collector: Collector, holders: Iterable[HasArrays]) -> dict[str, Any]:
    return {
        "format": MODEL_FORMAT,
        "seed": seed,
        "explorer": collector.explorer.get_state(),
        "noise_rng": collector.noise_rng.bit_generator.state,
        "in_step": collector.in_step,
        "arrays": _as_text({name: array for holder in holders for name, array in holder.get_arrays().items()}),
    }


def set_state(saved: dict[str, Any], seed: int | None, collector: Collector, holders: Iterable[HasArrays]) -> None:
    """Go on from what :func:`get_state` gave. A new seed keeps its own random numbers."""
    check_format(saved["format"], "The model")
    collector.explorer.set_state(saved["explorer"], saved["format"], stream_too=saved["seed"] == seed)
    if saved["seed"] == seed:
        collector.noise_rng.bit_generator.state = saved["noise_rng"]
    collector.in_step = saved.get("in_step", False)
    arrays = _from_text(saved["arrays"]) if saved["format"] >= 3 else {}
    for holder in holders:
        holder.set_arrays(arrays)


def readable(path: Any, suffix: str) -> Any:
    """SB3 adds the suffix to a path that is missing, but not to one that is a folder."""
    return with_suffix(path, suffix) if isinstance(path, str | PathLike) and Path(path).is_dir() else path


@contextmanager
def writing(path: Any, suffix: str) -> Iterator[Any]:
    """``path`` may also be an open file."""
    if not isinstance(path, str | PathLike):
        yield path
        return
    with atomic_write(with_suffix(path, suffix)) as file:
        yield file


def _as_text(arrays: dict[str, Any]) -> str:
    """An npz file. numpy's own compression takes seconds on the scout's memory, so this has the lightest."""
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    return base64.b64encode(file.getvalue()).decode()


def _from_text(text: str) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(base64.b64decode(text))))
