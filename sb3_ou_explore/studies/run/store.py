"""The results folder.

``runs/KEY/SEED.json`` is one finished run, where KEY is a digest of everything that decides it, and
``runs/KEY/best/SEED/`` holds the model of the best. ``NAME-DIGEST/`` is the report of one study, whose
``settings.json`` names the keys. So other settings get other files.
With the user's own code, KEY ends in the number of the attempt, so that an edit gets other files too.
"""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.files import atomic_write

FORMAT = 3
#: Beside a model: the setup and the statistics of its wrappers, pickled; its fresh score; and the animation.
SETUP, SCORE, FILM = "recipe.pkl", "score.json", "episode.gif"
#: A run's numbers: one for each evaluation, or one in all. Format 1 lacks those in ``_ADDED``.
SERIES = "steps", "greedy", "seconds", "cpu_seconds", "cells"
NUMBERS = "training_return", "roughness", "explored_share", "untrained", "best_return", "best_step"
_ADDED = {"seconds", "cells", "untrained", "best_return", "best_step", "cut_at", "no_model"}
#: A run of any format may lack these.
_OPTIONAL = {"cpu_seconds"}


class Kept(NamedTuple):
    """The folder of a setup's kept model, with its run's seed and data."""

    folder: Path
    seed: int
    run: dict[str, Any]


def runs_folder(out: Path, key: str) -> Path:
    return out / "runs" / key


def run_path(out: Path, key: str, seed: int) -> Path:
    return runs_folder(out, key) / f"{seed}.json"


def write(path: Path, data: dict[str, Any], indent: int | None = None) -> None:
    write_bytes(path, encoded(data, indent))


def encoded(data: dict[str, Any], indent: int | None = None) -> bytes:
    return json.dumps({"format": FORMAT, **data}, indent=indent).encode()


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
        return run if whole and _ADDED - absent <= run.keys() else None
    except (KeyError, TypeError, ValueError):
        return None


def _numbers(values: Any) -> np.ndarray:
    return np.asarray(values).astype(float, casting="same_kind")


def attempts(out: Path, key: str) -> list[int]:
    """The numbers of the attempts that were begun at a setup with the user's own code."""
    endings = (path.name.removeprefix(f"{key}-") for path in (out / "runs").glob(f"{key}-*"))
    return [int(ending) for ending in endings if ending.isdecimal()]


def merit(seed: int, run: dict[str, Any]) -> tuple[float, ...]:
    """Orders runs by their final model: its score, then how soon the run got there."""
    return run["greedy"][-1], -len(run["greedy"]), float(np.mean(run["greedy"])), -seed


def kept_model(out: Path, key: str) -> Kept | None:
    folders = [file.parent for file in runs_folder(out, key).glob("best/*/model.*") if file.parent.name.isdecimal()]
    runs = {folder: read_run(run_path(out, key, int(folder.name))) for folder in folders}
    models = [Kept(folder, int(folder.name), run) for folder, run in runs.items() if run]
    return max(models, key=lambda kept: merit(kept.seed, kept.run), default=None)


def add_run(out: Path, key: str, seed: int, run: dict[str, Any], model: dict[str, bytes]) -> None:
    """Write a run. Its model replaces the kept one if it is better, so the disk holds one for each setup."""
    kept, folder = kept_model(out, key), runs_folder(out, key) / "best" / str(seed)
    if not model or (kept and merit(seed, run) < merit(kept.seed, kept.run)):
        return write(run_path(out, key, seed), run)
    shutil.rmtree(folder, ignore_errors=True)  # A run that is done again must not inherit a score or an animation.
    for name in sorted(model, reverse=True):  # The model last, since it marks the folder as whole.
        write_bytes(folder / name, model[name])
    write(run_path(out, key, seed), run)
    for other in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(other, ignore_errors=True)


def slug(name: str) -> str:
    """A part of a file name that stands for ``name``, in letters that this system's file names can have."""
    name = name.encode(encoding := sys.getfilesystemencoding(), "backslashreplace").decode(encoding)
    return re.sub(r"[\W_]+", "-", name).strip("-")[:50] or "study"
