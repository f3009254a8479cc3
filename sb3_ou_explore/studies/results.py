"""A study's finished runs, read back and summarised."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sb3_ou_explore.studies import store
from sb3_ou_explore.studies.statistics import Estimate, estimate, interquartile_mean, p_value

_SERIES = "steps", "greedy", "training_curve", "training_return", "roughness", "explored_share"


@dataclass
class CellResult:
    """One arm's runs on one task. Each array has a row per seed."""

    #: The cell's entry in ``settings.json``.
    settings: dict[str, Any]
    seeds: list[int]
    steps: np.ndarray
    greedy: np.ndarray
    training_curve: np.ndarray
    training_return: np.ndarray
    #: The mean absolute change in return from one training episode to the next.
    roughness: np.ndarray
    explored_share: np.ndarray
    #: Visits summed over seeds, with -1 for walls, and the bounds of a continuous picture.
    visits: np.ndarray | None
    extent: list[float]

    @property
    def bin_ends(self) -> np.ndarray:
        """The step, or episode, at which each bin of the training curve ends."""
        return np.linspace(0, self.settings["checkpoints"][-1], self.training_curve.shape[1] + 1)[1:]

    @cached_property
    def per_seed(self) -> dict[str, np.ndarray]:
        """Each metric of each run. A run that never solves the task has its whole length as ``steps_to_solve``."""
        threshold, widths = self.settings["solved"], np.diff(self.settings["checkpoints"], prepend=0)
        reached = self.greedy >= (np.inf if threshold is None else threshold)
        first = np.where(reached.any(axis=1), reached.argmax(axis=1), -1)
        unknown = np.nan if threshold is None else 0.0
        return {
            "final_return": self.greedy[:, -1],
            "mean_return": self.greedy @ widths / widths.sum(),
            "solved": reached.any(axis=1) + unknown,
            "steps_to_solve": self.steps[np.arange(len(first)), first] + unknown,
            "training_return": self.training_return,
            "roughness": self.roughness,
            "explored_share": self.explored_share,
        }

    @cached_property
    def summary(self) -> dict[str, Estimate]:
        """Each metric over seeds: the mean, but the median of ``steps_to_solve``; and the final return's IQM."""
        summary = {
            name: estimate(values, np.median if name == "steps_to_solve" else np.nanmean)
            for name, values in self.per_seed.items()
        }
        return summary | {"final_return_iqm": estimate(self.greedy[:, -1], interquartile_mean)}


class Results:
    """A study's report folder, opened.

    :param folder: The folder that holds ``settings.json``.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        settings = store.read(self.folder / "settings.json")
        if settings is None:
            raise ValueError(f"folder={str(folder)!r} has no readable settings.json; pass a study's report folder.")
        self.settings = settings
        #: By task, then by arm. An arm with no finished run is left out.
        self.tasks: dict[str, dict[str, CellResult]] = {}
        for entry in settings["cells"]:
            if cell := self._read(entry):
                self.tasks.setdefault(entry["task"], {})[entry["arm"]] = cell
        #: A line for each run that failed.
        self.failures: list[str] = settings.get("failures", [])

    def _read(self, entry: dict[str, Any]) -> CellResult | None:
        first, seeds, visits, extent = self.settings["first_seed"], [], None, []
        series: dict[str, list[Any]] = {name: [] for name in _SERIES}
        for seed in range(first, first + self.settings["seeds"]):
            if run := store.read(store.run_path(self.folder.resolve().parent, entry["key"], seed)):
                seeds.append(seed)
                for name in _SERIES:
                    series[name].append(np.asarray(run[name]))
                if run["visits"]:
                    grid, extent = np.array(run["visits"]["grid"]), run["visits"]["extent"]
                    visits = grid if visits is None else np.maximum(visits + grid, -1)
        arrays = {name: np.array(values) for name, values in series.items()}
        return CellResult(entry, seeds, **arrays, visits=visits, extent=extent) if seeds else None

    @cached_property
    def verdicts(self) -> list[str]:
        """For each task, the first arm against each other one, by the mean greedy return over training."""
        lines = []
        for task, arms in self.tasks.items():
            (name, ours), *rivals = ((arm, cell.per_seed["mean_return"]) for arm, cell in arms.items())
            for rival, theirs in rivals:
                p, better = p_value(ours, theirs), ours.mean() > theirs.mean()
                finding = f"{name} is {'better' if better else 'worse'} than {rival}"
                finding = finding if p < 0.05 else f"no clear difference between {name} and {rival}"
                chance = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
                if math.comb(len(ours) + len(theirs), len(ours)) <= 40:  # Then p is at least 0.05.
                    chance += "; it takes at least 4 seeds to find one"
                if arms[name].steps.max() <= arms[name].settings["settings"].get("learning_starts", 0):
                    chance += "; the runs ended before learning began"
                lines.append(f"{task}: {finding} ({ours.mean():.4g} against {theirs.mean():.4g}, {chance}).")
        return lines
