"""The results folder.

``runs/KEY/SEED.json`` is one finished run, where KEY is a digest of everything that decides it, and
``runs/KEY/best/SEED/`` holds the model of the best. ``NAME-DIGEST/`` is the report of one study, whose
``settings.json`` names the keys. So other settings get other files.
"""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sb3_ou_explore.files import atomic_write

FORMAT = 2
#: Beside a model: the cell and the statistics of its wrappers, pickled; and the animation.
RECIPE, FILM = "recipe.pkl", "episode.gif"
#: A run's numbers: one for each evaluation, or one in all. Format 1 lacks those in ``_ADDED``.
SERIES = "steps", "greedy", "seconds", "cpu_seconds", "cells"
NUMBERS = "training_return", "roughness", "explored_share", "untrained", "best_return", "best_step"
_ADDED = {"seconds", "cells", "untrained", "best_return", "best_step", "cut_at", "no_model", "files"}
#: A run of any format may lack these.
_OPTIONAL = {"cpu_seconds"}


def run_path(out: Path, key: str, seed: int) -> Path:
    return out / "runs" / key / f"{seed}.json"


def write(path: Path, data: dict[str, Any], indent: int | None = None) -> None:
    write_bytes(path, json.dumps({"format": FORMAT, **data}, indent=indent).encode())


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def read(path: Path) -> dict[str, Any] | None:
    """The file's data, or None if it is missing or damaged."""
    try:
        data = json.loads(path.read_bytes())
        newer = data["format"] > FORMAT
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if newer:
        raise ValueError(
            f"{path} has format {data['format']}, and this version reads {FORMAT}; upgrade sb3-ou-explore."
        )
    return data


def read_run(path: Path) -> dict[str, Any] | None:
    """A whole run, or None if it has to be done again."""
    if (run := read(path)) is None:
        return None
    absent = (_ADDED if run["format"] == 1 else set()) | (_OPTIONAL - run.keys())
    try:
        shapes = {_numbers(run[name]).shape for name in {*SERIES} - absent}
        whole = shapes == {(len(run["steps"]) or 1,)} and _numbers(run["training_curve"]).ndim == 1
        whole &= all(_numbers(run[name]).ndim == 0 for name in {*NUMBERS} - absent)
        if run["visits"] is not None:
            whole &= (_numbers(run["visits"]["grid"]).ndim, _numbers(run["visits"]["extent"]).ndim) == (2, 1)
        return run if whole and _ADDED - absent <= run.keys() and isinstance(run.get("files", {}), dict) else None
    except (KeyError, TypeError, ValueError):
        return None


def _numbers(values: Any) -> np.ndarray:
    return np.asarray(values).astype(float, casting="same_kind")


def runs_of(out: Path, key: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each whole run of a cell, with its seed, whichever study it was done for."""
    for path in (out / "runs" / key).glob("*.json"):
        if path.stem.isdecimal() and (run := read_run(path)):
            yield int(path.stem), run


def merit(seed: int, run: dict[str, Any]) -> tuple[float, ...]:
    """Orders runs by their final model: its score, then how soon the run got there."""
    return run["greedy"][-1], -len(run["greedy"]), float(np.mean(run["greedy"])), -seed


def kept_model(out: Path, key: str) -> tuple[Path, int, dict[str, Any]] | None:
    """The folder of the cell's kept model, with its run's seed and data."""
    models = out / "runs" / key / "best"
    seeds = [int(file.parent.name) for file in models.glob("*/model.*") if file.parent.name.isdecimal()]
    runs = [(seed, run) for seed in seeds if (run := read_run(run_path(out, key, seed)))]
    best = max(runs, key=lambda pair: merit(*pair), default=None)
    return best and (models / str(best[0]), *best)


def add_run(out: Path, key: str, seed: int, run: dict[str, Any], model: dict[str, bytes]) -> None:
    """Write a run. Its model replaces the kept one if it is better, so the disk holds one for each cell."""
    kept, folder = kept_model(out, key), out / "runs" / key / "best" / str(seed)
    if not model or (kept and merit(seed, run) < merit(*kept[1:])):
        return write(run_path(out, key, seed), run)
    for name in sorted(model, reverse=True):  # The model last, since it marks the folder as whole.
        write_bytes(folder / name, model[name])
    write(run_path(out, key, seed), run)
    for other in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(other, ignore_errors=True)


def slug(name: str) -> str:
    """A part of a file name that stands for ``name``."""
    return re.sub(r"[\W_]+", "-", name).strip("-")[:50] or "study"
