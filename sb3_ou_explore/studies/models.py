"""Opening a kept model, and making its env again."""

import pickle
import pkgutil
from pathlib import Path
from typing import Any

import gymnasium as gym

from sb3_ou_explore.studies import building, store
from sb3_ou_explore.studies.families import family_of
from sb3_ou_explore.studies.spec import Cell


def recipe(folder: Path) -> tuple[Cell, list[Any]]:
    """The resolved cell that trained the model in ``folder``, and the statistics of its wrappers."""
    try:
        keys, statistics = pickle.loads((folder / store.RECIPE).read_bytes())
    except FileNotFoundError:
        raise ValueError("The env or a setting could not be pickled, so it was not kept; make it yourself.") from None
    return Cell(**keys), statistics


def load(folder: Path, entry: dict[str, Any], **kwargs: Any) -> Any:
    """The model. Unless its class or its rule is the user's own, this works without the user's code."""
    try:
        cell = recipe(folder)[0]
    except (ValueError, ImportError, AttributeError):
        cell = Cell("unknown", agent=pkgutil.resolve_name(entry["class"]))
    family = family_of(cell)
    return family.load(folder / family.FILE, **kwargs)


def env(folder: Path, **env_kwargs: Any) -> gym.Env:
    cell, statistics = recipe(folder)
    return building.freeze(building.make_env(cell, **env_kwargs), statistics)


def untrained(folder: Path, seed: int | None) -> Any:
    cell = recipe(folder)[0]
    return family_of(cell).build([building.make_env(cell) for _ in range(cell.n_envs or 1)], seed)
