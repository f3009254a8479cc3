"""Doing the runs that a study's results folder lacks."""

from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from sb3_ou_explore.studies import film, store, training
from sb3_ou_explore.studies.parcel import Failed, Parcel
from sb3_ou_explore.studies.sources import digest
from sb3_ou_explore.studies.workers import Workers

#: A cell's key and a seed.
Job = tuple[str, int]


class Runner:
    """Finds what can be reused, and runs the rest. Only this process writes.

    :param entries: The cells' entries in the settings. Their keys are moved on where the data has changed.
    """

    def __init__(
        self, entries: list[dict[str, Any]], parcels: dict[str, Parcel], first_seed: int, out: Path, workers: Workers
    ) -> None:
        self._entries, self._out, self._workers = entries, out, workers
        # Cells that differ only in their number of seeds share a key, which gets the larger number.
        by_size = sorted(entries, key=lambda entry: entry["seeds"])
        seeds = {entry["key"]: range(first_seed, first_seed + entry["seeds"]) for entry in by_size}
        current = {key: self._current(key, seeds[key]) for key in parcels}
        self.parcels = {current[key][0]: parcel for key, parcel in parcels.items()}
        for entry in entries:
            entry["key"] = current[entry["key"]][0]
        reusable = dict(current.values())
        # Seed by seed, so that a study stopped early has some of every cell.
        planned = sorted(((current[key][0], seed) for key in parcels for seed in seeds[key]), key=lambda job: job[1])
        self._jobs, self._total = [(key, seed) for key, seed in planned if seed not in reusable[key]], len(planned)
        self.reused = sum(seed < first_seed + entry["seeds"] for entry in entries for seed in reusable[entry["key"]])
        self._errors: dict[Job, str] = {}

    def _current(self, key: str, seeds: range) -> tuple[str, set[int]]:
        """The key under which no run read a file that has changed since, and the seeds that it holds.

        So other data, like other settings, gets other files.
        """
        while True:
            read, merits = set(), {}
            for seed, run in store.runs_of(self._out, key):
                read |= run.get("files", {}).items()
                if seed in seeds:
                    merits[seed] = not run.get("no_model"), store.merit(seed, run)
            now = self._workers.digests(sorted({path for path, _ in read})) if read else {}
            if not (changed := {path: now[path] for path, value in read if now[path] != value}):
                break
            key = digest([key, changed])
        best, kept = max(merits, key=merits.__getitem__, default=None), store.kept_model(self._out, key)
        if best is not None and merits[best][0] and (kept is None or store.merit(*kept[1:]) < merits[best][1]):
            del merits[best]  # Its model is gone, and doing the run again brings it back.
        return key, set(merits)

    def run(self, progress: bool) -> None:
        names = {entry["key"]: f"{store.slug(entry['task'])}/{store.slug(entry['arm'])}" for entry in self._entries}
        calls = {(key, seed): (self.parcels[key], seed, names[key]) for key, seed in self._jobs}
        outcomes, total = self._workers.map(training.run, calls), self._total
        for job, outcome in tqdm(outcomes, total=total, initial=total - len(calls), unit="run", disable=not progress):
            if isinstance(outcome, Failed):
                self._errors[job] = outcome.reason
            else:
                data, model = outcome.result
                store.add_run(self._out, job[0], job[1], data | {"files": outcome.files}, model)

    def film(self, keys: list[str]) -> None:
        """Animate the kept models of these cells, where that has not been done. A failure costs only the picture."""
        folders = {key: kept[0] for key in keys if (kept := store.kept_model(self._out, key))}
        with self._workers.apart() as workers:  # With no screen, some renderers abort their process.
            for key, folder in folders.items():
                if not (folder / store.FILM).exists():
                    files = {file.name: file.read_bytes() for file in folder.iterdir()}
                    for _, outcome in workers.map(film.shoot, {key: (self.parcels[key], files)}):
                        if not isinstance(outcome, Failed):
                            store.write_bytes(folder / store.FILM, outcome.result)

    @property
    def failures(self) -> list[str]:
        return [
            f"task {entry['task']!r}, arm {entry['arm']!r}, seed {seed}: {error}"
            for entry in self._entries
            for (key, seed), error in sorted(self._errors.items())
            if key == entry["key"]
        ]
