"""One arm's runs on one task, the metrics that follow from them, and those as text."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sb3_ou_explore.studies.score.statistics import Estimate, FreshScore, estimate, interquartile_mean, reaches

_MEDIANS = "steps_to_solve", "seconds_to_solve", "cpu_seconds", "best_step"


@dataclass
class CellResult:
    """One arm's runs on one task. Each array has a row per seed; a run that stopped early repeats its last values."""

    #: The arm's entry in ``settings.json``.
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
    #: The step at which an evaluation episode was cut, if one was.
    cut_at: int | None = None
    #: The seconds of training and the distinct cells seen, up to each evaluation. Format 1 has none of what follows.
    seconds: np.ndarray | None = None
    cells: np.ndarray | None = None
    #: The CPU seconds of training up to each evaluation, where the runs have recorded them.
    cpu_seconds: np.ndarray | None = None
    #: The greedy return before training.
    untrained: np.ndarray | None = None
    #: The best training episode's return, and the step at which it first came.
    best_return: np.ndarray | None = None
    best_step: np.ndarray | None = None
    #: How many evaluations each run had.
    evaluated: list[int] | None = None
    #: The kept model's ``value``, ``low`` and ``high`` on so many ``episodes`` that had no part in picking it.
    kept_score: FreshScore | None = None

    @property
    def bin_ends(self) -> np.ndarray:
        """The step, or episode, at which each bin of the training curve ends."""
        return np.linspace(0, self.settings["checkpoints"][-1], self.training_curve.shape[1] + 1)[1:]

    def evaluations(self, row: int) -> list[tuple[Any, ...]]:
        """The checkpoint, step, greedy return and cells seen at each evaluation of one run."""
        series = self.steps, self.greedy, np.full(self.greedy.shape, np.nan) if self.cells is None else self.cells
        points = list(zip(self.settings["checkpoints"], *(each[row].tolist() for each in series), strict=True))
        return points[: self.evaluated[row]] if self.evaluated else points

    @cached_property
    def solved_at(self) -> np.ndarray:
        """For each run, the first evaluation of the first long enough streak at the threshold, or -1."""
        threshold, streak = self.settings["solved"], self.settings.get("solved_streak", 1)
        if threshold is None or streak > self.greedy.shape[1]:
            return np.full(len(self.greedy), -1)
        held: Any = sliding_window_view(reaches(self.greedy, threshold), streak, axis=1).all(axis=2)
        return np.where(held.any(axis=1), held.argmax(axis=1), -1)

    @cached_property
    def per_seed(self) -> dict[str, np.ndarray]:
        """Each metric of each run. One that never solves the task takes ``unsolved_factor`` times its length to."""
        widths, solved = np.diff(self.settings["checkpoints"], prepend=0), self.solved_at >= 0
        unknown = np.nan if self.settings["solved"] is None else 0.0

        def to_solve(series: np.ndarray) -> np.ndarray:
            factor = np.where(solved, 1, self.settings.get("unsolved_factor", 1))
            return series[np.arange(len(series)), self.solved_at] * factor + unknown

        metrics: dict[str, Any] = {
            "final_return": self.greedy[:, -1],
            "mean_return": (self.greedy * widths).sum(axis=1) / widths.sum(),
            "solved": solved + unknown,
            "steps_to_solve": to_solve(self.steps),
            "training_return": self.training_return,
            "roughness": self.roughness,
            "explored_share": self.explored_share,
        }
        if self.seconds is not None and self.cells is not None:
            metrics |= {"seconds_to_solve": to_solve(self.seconds), "cells_seen": self.cells[:, -1]}
            metrics |= {"best_return": self.best_return, "best_step": self.best_step}
        if self.cpu_seconds is not None:
            metrics["cpu_seconds"] = self.cpu_seconds[np.arange(len(self.seeds)), self.solved_at]
        return metrics

    @cached_property
    def summary(self) -> dict[str, Estimate]:
        """Each metric over seeds: the median of steps and seconds, else the mean; and the final return's IQM."""
        summary = {
            name: estimate(values, _median if name in _MEDIANS else np.nanmean)
            for name, values in self.per_seed.items()
        }
        return summary | {"final_return_iqm": estimate(self.greedy[:, -1], interquartile_mean)}


def _median(values: np.ndarray, axis: int) -> np.ndarray:
    return (np.nanmedian if np.isnan(values).any() else np.median)(values, axis=axis)


def format_metric(result: CellResult, metric: str) -> str:
    """One entry of a table, with its interval."""
    summary = result.summary.get(metric)
    if summary is None or math.isnan(summary.value):
        return "n/a"
    if metric in ("solved", "explored_share"):
        return f"{summary.value:.{0 if metric == 'solved' else 1}%}"
    if metric.endswith("_to_solve") and result.summary["solved"].value <= 0.5:
        series: Any = result.steps if metric == "steps_to_solve" else result.seconds
        return f"> {short(np.median(series[np.arange(len(series)), result.solved_at]))}"
    value, low, high = map(short, summary)
    return value if math.isnan(summary.low) else f"{value} [{low}, {high}]"


def format_kept(score: FreshScore) -> str:
    return f"{short(score.value)} [{short(score.low)}, {short(score.high)}]" if score.episodes else short(score.value)


def short(number: float) -> str:
    """Three digits, with k or M."""
    rounded = float(f"{number:.3g}")
    size, suffix = next((pair for pair in ((1e6, "M"), (1e3, "k")) if abs(rounded) >= pair[0]), (1, ""))
    return f"{rounded / size:g}{suffix}"
