"""Doing the runs that a study's results folder lacks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from sb3_ou_explore.studies.run import film, kept, store, training
from sb3_ou_explore.studies.run.workers import Failed, Prepared, Workers

#: A setup's key and a seed.
Job = tuple[str, int]


class Runner:
    """Finds what can be reused, and runs the rest. Only this process writes.

    :param settings: The study's. A key with the user's own code in it gets the number of the attempt.
    :param resume: Go on with the latest attempt that finished a run, and begin no new one.
    """

    def __init__(
        self, settings: dict[str, Any], prepared: dict[str, Prepared], out: Path, workers: Workers, *, resume: bool
    ) -> None:
        self._entries, self._first_seed = settings["cells"], settings["first_seed"]
        self._out, self._workers, self._prepared = out, workers, dict(prepared)
        self._errors: dict[Job, str] = {}
        #: What the user is to know of earlier runs that were left unused.
        self.notice: str | None = None
        if own := [entry for entry in self._entries if prepared[entry["key"]].own]:
            self._choose_attempt(own, resume)
        # Setups that differ only in their number of seeds share a key. Seed by seed, so that a study that is stopped
        # early has some runs of each.
        jobs = [job for entry in self._entries for job in self._jobs_of(entry, entry["key"])]
        self._planned = sorted(dict.fromkeys(jobs), key=lambda job: job[1])
        self._done = {job for entry in self._entries for job in self._reusable(entry, entry["key"])}
        self.reused = sum(job in self._done for job in jobs)

    def _choose_attempt(self, entries: list[dict[str, Any]], resume: bool) -> None:
        """One number serves all entries. Else a setup that a killed attempt never reached would get older runs."""
        begun = {n for entry in entries for n in store.attempts(self._out, entry["key"])}
        attempt = max(begun, default=0) + 1
        for earlier in sorted(begun, reverse=True):
            if finished := sum(len(self._reusable(entry, f"{entry['key']}-{earlier}")) for entry in entries):
                if resume:
                    attempt = earlier
                else:
                    self.notice = (
                        f"Earlier runs that finished and were not reused: {finished}, since "
                        f"{self._prepared[entries[0]['key']].own} is your own and may have changed. "
                        "To keep such runs, pass --resume, or resume=True in Python."
                    )
                break
        for entry in entries:
            prepared, entry["key"] = self._prepared[entry["key"]], f"{entry['key']}-{attempt}"
            self._prepared[entry["key"]] = prepared
            store.runs_folder(self._out, entry["key"]).mkdir(parents=True, exist_ok=True)

    def _jobs_of(self, entry: dict[str, Any], key: str) -> list[Job]:
        return [(key, self._first_seed + index) for index in range(entry["seeds"])]

    def _reusable(self, entry: dict[str, Any], key: str) -> set[Job]:
        runs = {
            job: run for job in self._jobs_of(entry, key) if (run := store.read_run(store.run_path(self._out, *job)))
        }
        merits = {job: store.merit(job[1], run) for job, run in runs.items() if not run["no_model"]}
        best, model = max(merits, key=merits.__getitem__, default=None), store.kept_model(self._out, key)
        if best and (model is None or store.merit(model.seed, model.run) < merits[best]):
            del runs[best]  # Its model is gone, and doing the run again brings it back.
        return set(runs)

    def run(self, progress: bool) -> None:
        names = {entry["key"]: f"{store.slug(entry['task'])}/{store.slug(entry['arm'])}" for entry in self._entries}
        calls = {
            (key, seed): (self._prepared[key], seed, names[key])
            for key, seed in self._planned
            if (key, seed) not in self._done
        }
        outcomes, total = self._workers.map(training.run, calls), len(self._planned)
        for job, outcome in tqdm(outcomes, total=total, initial=total - len(calls), unit="run", disable=not progress):
            if isinstance(outcome, Failed):
                self._errors[job] = outcome.reason
            else:
                store.add_run(self._out, *job, *outcome)

    def score_kept(self) -> None:
        """Score each kept model on fresh episodes."""
        self._add_file(store.SCORE, kept.score, [entry["key"] for entry in self._entries], self._workers)

    def film(self, keys: list[str]) -> None:
        """Animate the kept models of these setups."""
        with self._workers.apart() as workers:  # With no screen, some renderers abort their process.
            self._add_file(store.FILM, film.shoot, keys, workers)

    def _add_file(self, name: str, make: Callable[..., bytes], keys: list[str], workers: Workers) -> None:
        """Put a file beside each of these models that lacks it. A failure costs only that file."""
        folders = {key: model.folder for key in keys if (model := store.kept_model(self._out, key))}
        calls = {
            folder: (self._prepared[key], {file.name: file.read_bytes() for file in folder.iterdir()})
            for key, folder in folders.items()
            if not (folder / name).exists()
        }
        for folder, content in workers.map(make, calls):
            if not isinstance(content, Failed):
                store.write_bytes(folder / name, content)

    @property
    def failures(self) -> list[str]:
        return [
            f"task {entry['task']!r}, arm {entry['arm']!r}, seed {seed}: {error}"
            for entry in self._entries
            for (key, seed), error in sorted(self._errors.items())
            if key == entry["key"]
        ]
