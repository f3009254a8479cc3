"""A study's finished runs, read back and summarised."""

import os
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.studies.metrics import CellResult
from sb3_ou_explore.studies.report import verdict
from sb3_ou_explore.studies.run import store
from sb3_ou_explore.studies.score.statistics import FreshScore

_FELL_SHORT = "evaluations had fewer episodes, or were left out, to save time; give eval_episodes to have them in full"


class Findings:
    """A study's report folder, opened."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        settings = store.read(self.folder / "settings.json")
        if settings is None or "cells" not in settings:
            raise ValueError(f"folder={str(folder)!r} has no readable settings.json; pass a study's report folder.")
        self.settings, self.out = settings, self.folder.resolve().parent
        #: By task, then by arm. An arm with no finished run is left out.
        self.tasks: dict[str, dict[str, CellResult]] = {}
        for entry in settings["cells"]:
            if result := self._read(entry):
                self.tasks.setdefault(entry["task"], {})[entry["arm"]] = result
        #: A line for each run that failed.
        self.failures: list[str] = settings.get("failures", [])

    def _planned(self, entry: dict[str, Any]) -> int:
        """An arm's number of seeds. Older reports hold one number for all."""
        return entry.get("seeds", self.settings["seeds"])

    def _read(self, entry: dict[str, Any]) -> CellResult | None:
        first, size = self.settings["first_seed"], len(entry["checkpoints"])
        seeds, visits, extent, cuts, evaluated, notes = [], None, [], [], [], entry.get("notes", [])
        columns: dict[str, list[Any]] = {}
        for seed in range(first, first + self._planned(entry)):
            run = store.read_run(store.run_path(self.out, entry["key"], seed))
            if run is None or len(run["steps"]) > size:
                continue
            seeds.append(seed)
            cuts.append(run.get("cut_at") or 0)
            evaluated.append(len(run["steps"]))
            for name in run.keys() & {*store.SERIES, *store.NUMBERS, "training_curve"}:
                values = run[name] + run[name][-1:] * (size - evaluated[-1]) if name in store.SERIES else run[name]
                columns.setdefault(name, []).append(np.asarray(values))
            if run["visits"]:
                grid, extent = np.array(run["visits"]["grid"]), run["visits"]["extent"]
                visits = grid if visits is None else np.maximum(visits + grid, -1)
            notes += [f"no model could be saved: {run['no_model']}"] if run.get("no_model") else []
            notes += [_FELL_SHORT] if run.get("fell_short") else []
        if not seeds:
            return None
        entry["notes"] = list(dict.fromkeys(notes))
        arrays: dict[str, Any] = {name: np.array(rows) for name, rows in columns.items() if len(rows) == len(seeds)}
        if (kept := store.kept_model(self.out, entry["key"])) and (file := store.read(kept.folder / store.SCORE)):
            arrays["kept_score"] = FreshScore(**file["score"])
        cut_at = max(cuts) or entry.get("cut_at")
        return CellResult(entry, seeds, **arrays, visits=visits, extent=extent, cut_at=cut_at, evaluated=evaluated)

    @cached_property
    def verdicts(self) -> list[str]:
        """For each task: the arms ranked, which differences are clear, why arms are stuck, and what to try next."""
        return [f"{task}: {line}" for task, parts in self.paragraphs.items() for part in parts for line in part]

    @cached_property
    def paragraphs(self) -> dict[str, list[list[str]]]:
        """The same lines, by task and in those groups."""
        return {task: verdict.paragraphs(arms, partial(self._again, task)) for task, arms in self.tasks.items()}

    def _again(self, task: str, factor: float, seeds: int | None) -> str:
        entry = max((result.settings for result in self.tasks[task].values()), key=self._planned)
        length, seeds = max(1, round(factor * entry["checkpoints"][-1])), seeds or self._planned(entry)
        if entry["episodes"] and factor != 1:
            return f"episodes = {length} in the study"
        options = {"seeds": seeds} | ({"timesteps": length} if factor != 1 or self.settings.get("timesteps") else {})
        command = self.settings.get("command", "sb3-ou-explore run STUDY")
        if command.startswith("sb3-ou-explore"):
            return " ".join([command, *(f"--{key} {value}" for key, value in options.items())])
        return f"{command}({', '.join(['...', *(f'{key}={value:_}' for key, value in options.items())])})"

    @property
    def notes(self) -> list[str]:
        """How many runs were reused, whether the study was stopped, and which runs failed."""
        planned = sum(map(self._planned, self.settings["cells"]))
        finished = sum(len(result.seeds) for arms in self.tasks.values() for result in arms.values())
        lines = [f"Reused {self.settings['reused']} of {planned} runs."] if "reused" in self.settings else []
        lines += [self.settings["notice"]] if self.settings.get("notice") else []
        if finished + len(self.failures) < planned:
            lines.append(
                f"The study was stopped: this report is on the {finished} of {planned} runs that finished. "
                "The same command with --resume, or resume=True, goes on from them."
            )
        return lines + [f"Failed: {failure}" for failure in self.failures]

    def winner(self, task: str | None = None) -> str:
        """The arm that ranks first. ``task`` may be left out if the study has only one."""
        return verdict.ranking(self._arms(task))[0]

    def _arms(self, task: str | None) -> dict[str, CellResult]:
        if not self.tasks:
            raise ValueError(f"{self.folder} has no finished run; run the study first.")
        only = next(iter(self.tasks)) if task is None and len(self.tasks) == 1 else task
        return self.tasks[checks.choice("task", only, self.tasks)]
