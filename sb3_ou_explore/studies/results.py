"""A study's finished runs, read back and summarised."""

import os
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.studies import models, store, verdict
from sb3_ou_explore.studies.metrics import CellResult


class Results:
    """A study's report folder, opened. A notebook shows it as the report's page.

    :param folder: The folder that holds ``settings.json``.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        settings = store.read(self.folder / "settings.json")
        if settings is None or "cells" not in settings:
            raise ValueError(f"folder={str(folder)!r} has no readable settings.json; pass a study's report folder.")
        self.settings, self.out = settings, self.folder.resolve().parent
        #: By task, then by arm. An arm with no finished run is left out.
        self.tasks: dict[str, dict[str, CellResult]] = {}
        for entry in settings["cells"]:
            if cell := self._read(entry):
                self.tasks.setdefault(entry["task"], {})[entry["arm"]] = cell
        #: A line for each run that failed.
        self.failures: list[str] = settings.get("failures", [])

    def _planned(self, entry: dict[str, Any]) -> int:
        """A cell's number of seeds. Older reports hold one number for all cells."""
        return entry.get("seeds", self.settings["seeds"])

    def _read(self, entry: dict[str, Any]) -> CellResult | None:
        first, size = self.settings["first_seed"], len(entry["checkpoints"])
        seeds, visits, extent, cuts, evaluated, files = [], None, [], [], [], set()
        columns: dict[str, list[Any]] = {}
        for seed in range(first, first + self._planned(entry)):
            run = store.read_run(store.run_path(self.out, entry["key"], seed))
            if run is None or len(run["steps"]) > size:
                continue
            seeds.append(seed)
            files |= run.get("files", {}).items()
            cuts.append(run.get("cut_at") or 0)
            evaluated.append(len(run["steps"]))
            for name in run.keys() & {*store.SERIES, *store.NUMBERS, "training_curve"}:
                values = run[name] + run[name][-1:] * (size - evaluated[-1]) if name in store.SERIES else run[name]
                columns.setdefault(name, []).append(np.asarray(values))
            if run["visits"]:
                grid, extent = np.array(run["visits"]["grid"]), run["visits"]["extent"]
                visits = grid if visits is None else np.maximum(visits + grid, -1)
            if run.get("no_model") and (note := f"no model could be saved: {run['no_model']}") not in entry["notes"]:
                entry["notes"].append(note)
        if not seeds:
            return None
        if len(files) > len(dict(files)):
            entry["notes"].append("a file that the runs read changed between them; run the study again")
        arrays: dict[str, Any] = {name: np.array(rows) for name, rows in columns.items() if len(rows) == len(seeds)}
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
        entry = max((cell.settings for cell in self.tasks[task].values()), key=self._planned)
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
        finished = sum(len(cell.seeds) for arms in self.tasks.values() for cell in arms.values())
        lines = [f"Reused {self.settings['reused']} of {planned} runs."] if "reused" in self.settings else []
        if finished + len(self.failures) < planned:
            lines.append(
                f"The study was stopped: this report is on the {finished} of {planned} runs that finished. "
                "The same command goes on from them."
            )
        return lines + [f"Failed: {failure}" for failure in self.failures]

    def winner(self, task: str | None = None) -> str:
        """The arm that ranks first. ``task`` may be left out if the study has only one."""
        return verdict.ranking(self._arms(task))[0]

    def best_model(self, task: str | None = None, arm: str | None = None, **kwargs: Any) -> Any:
        """Load the final model of an arm's best run; by default the winner's. It holds any ``normalize`` statistics.

        :param kwargs: For the class's ``load``, such as ``env``.
        """
        return models.load(*self._kept(task, arm), **kwargs)

    def best_env(self, task: str | None = None, arm: str | None = None, **env_kwargs: Any) -> gym.Env:
        """Make that model's env, with its wrappers, and in ``NormalizeObservation`` the statistics that it needs."""
        return models.env(self._kept(task, arm)[0], **env_kwargs)

    def new_model(self, task: str | None = None, arm: str | None = None, seed: int | None = None) -> Any:
        """Build that arm's agent afresh, on envs like those of the study."""
        return models.untrained(self._kept(task, arm)[0], seed)

    def _arms(self, task: str | None) -> dict[str, CellResult]:
        if not self.tasks:
            raise ValueError(f"{self.folder} has no finished run; run the study first.")
        only = next(iter(self.tasks)) if task is None and len(self.tasks) == 1 else task
        return self.tasks[checks.choice("task", only, self.tasks)]

    def _kept(self, task: str | None, arm: str | None) -> tuple[Path, dict[str, Any]]:
        arms = self._arms(task)
        entry = arms[checks.choice("arm", self.winner(task) if arm is None else arm, arms)].settings
        if not (kept := store.kept_model(self.out, entry["key"])):
            raise ValueError(f"No model of arm {entry['arm']!r} was kept in {self.out}; run the study again.")
        return kept[0], entry

    def _repr_html_(self) -> str:
        from sb3_ou_explore.studies.page import body

        return body(self)
