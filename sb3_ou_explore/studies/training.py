"""One run: train an agent, score it along the way, and return plain data."""

import time
from contextlib import ExitStack, closing, suppress
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np

from sb3_ou_explore.studies import building, store
from sb3_ou_explore.studies.evaluation import Evaluator
from sb3_ou_explore.studies.families import family_of
from sb3_ou_explore.studies.isolation import isolated
from sb3_ou_explore.studies.recording import Canvas, Log, Meter, StepCounter, game_of
from sb3_ou_explore.studies.spec import Cell
from sb3_ou_explore.studies.statistics import reaches

#: The training curve is kept as this many means at most, however long the run.
TRAINING_BINS = 100


def run(cell: Cell, seed: int, name: str = "") -> tuple[dict[str, Any], dict[str, bytes]]:
    """Train the agent of a resolved cell. Return the run's data, and the files of its final model.

    :param name: The task and arm, as a part of the path of a TensorBoard log.
    """
    with isolated(seed), TemporaryDirectory() as scratch, closing(Evaluator(cell, seed)) as evaluate:
        job = _Run(cell, evaluate, Path(scratch))
        job.train(seed, f"{name}/seed-{seed}")
        return job.data(), job.model_files()


class _Run:
    def __init__(self, cell: Cell, evaluate: Evaluator, scratch: Path) -> None:
        self.cell, self.evaluate, self.scratch, self.family = cell, evaluate, scratch, family_of(cell)
        self.own_records = self.family.keeps_records(evaluate.env)
        self.marks = len(cell.checkpoints())
        #: Each has an entry for the untrained agent, and then one for each checkpoint.
        self.series: dict[str, list[Any]] = {name: [] for name in store.SERIES}
        self.snapshots: list[tuple[Path, list[Any]]] = []
        self.no_model: str | None = None

    def train(self, seed: int, name: str) -> None:
        with ExitStack() as stack:
            # Where envs share a state, an evaluation would disturb the training, so copies are scored after it.
            self.score_later = not self.evaluate.side_by_side
            if self.score_later:
                self.evaluate.release()
            self.envs = [stack.enter_context(self._env(first=not i)) for i in range(self.cell.n_envs or 1)]
            self.agent = self.family.build(self.envs, seed)
            self.visits: Any = self.agent.count_visits() if self.own_records else None
            self.family.make_room()
            self.spent, self.resumed = np.zeros(2), _clocks()
            self.checkpoint()
            self.family.train(self.agent, self.log, self.checkpoint, name)
            try:
                self.family.save(self.agent, self.scratch / self.family.FILE)
            except Exception as error:  # The scores are worth keeping even so.
                self.no_model = str(error)
        for path, statistics in self.snapshots:
            last = path == self.snapshots[-1][0]
            self.series["greedy"].append(self.evaluate(self.family.load(path), statistics, last=last))

    def _env(self, first: bool) -> Any:
        task = building.make_task(self.cell)
        if self.own_records:
            self.log, self.canvas = Log(), Canvas.of(task)
            return building.wrap(self.cell, task)
        if first:
            self.log = Log(game_of(task))
            self.canvas = self.log.canvas
        return StepCounter(building.wrap(self.cell, Meter.around(task, self.log)[0]), self.log)

    def statistics(self) -> list[Any]:
        return [layer.obs_rms for layer in building.normalizers(self.envs[0])]

    def checkpoint(self) -> bool:
        self.spent += _clocks() - self.resumed
        series, cell, coverage = self.series, self.cell, self.log.coverage
        series["steps"].append(self.agent.num_timesteps if self.own_records else self.log.steps)
        for name, seconds in zip(("seconds", "cpu_seconds"), self.spent.tolist(), strict=True):
            series[name].append(seconds)
        series["cells"].append(coverage.cells if coverage else int(np.count_nonzero(self.visits)))
        if self.score_later:
            self.snapshots.append(
                (self.scratch / f"{len(self.snapshots)}-{self.family.FILE}", deepcopy(self.statistics()))
            )
            self.family.save(self.agent, self.snapshots[-1][0])
        else:
            last = len(series["greedy"]) == self.marks
            series["greedy"].append(self.evaluate(self.agent, self.statistics(), last=last))
            if len(series["greedy"]) > 1:
                self.family.record(self.agent, {"eval/mean_reward": series["greedy"][-1]})
        self.resumed = _clocks()
        if not cell.stop_when_solved or cell.solved is None:
            return True
        latest = series["greedy"][1:][-cell.solved_streak :]
        return reaches(latest, cell.solved).sum() < cell.solved_streak

    def data(self) -> dict[str, Any]:
        agent, log = self.agent, self.log
        if self.own_records:
            episodes = agent.episode_returns, agent.episode_lengths, np.cumsum(agent.episode_lengths)
        else:
            episodes = np.asarray(log.returns), np.asarray(log.lengths), np.asarray(log.ends)
        return {
            **{name: values[1:] for name, values in self.series.items()},
            "untrained": self.series["greedy"][0],
            "explored_share": getattr(agent, "explored_share", np.nan),
            "visits": self.canvas and self.canvas.picture(log.visits() if self.visits is None else self.visits),
            "cut_at": self.evaluate.cut_at,
            "no_model": self.no_model,
            **_training(self.cell, *episodes),
        }

    def model_files(self) -> dict[str, bytes]:
        if self.no_model:
            return {}
        files = {self.family.FILE: (self.scratch / self.family.FILE).read_bytes()}
        with suppress(Exception):  # The model opens without it; only making its env again needs it.
            files[store.RECIPE] = cloudpickle.dumps((vars(self.cell), self.statistics()))
        return files


def _clocks() -> np.ndarray:
    """The time on the wall, and this process's CPU time, which other programs on the machine hardly change."""
    return np.array([time.perf_counter(), time.process_time()])


def _training(cell: Cell, returns: np.ndarray, lengths: np.ndarray, ends: np.ndarray) -> dict[str, Any]:
    """Summarise the training episodes. A bin in which none ended is NaN."""
    n_bins, n = min(TRAINING_BINS, cell.length), len(returns)
    bins = np.clip(((np.arange(1, n + 1) if cell.episodes else ends) - 1) * n_bins // cell.length, 0, n_bins - 1)
    values = returns / lengths if cell.training_curve == "reward_per_step" else returns
    with np.errstate(invalid="ignore"):
        curve = np.bincount(bins, values, n_bins) / np.bincount(bins, minlength=n_bins)
    return {
        "training_curve": curve.tolist(),
        "training_return": float(returns.mean()) if n else np.nan,
        "roughness": float(np.abs(np.diff(returns)).mean()) if n > 1 else np.nan,
        "best_return": float(returns.max()) if n else np.nan,
        "best_step": int(ends[returns.argmax()]) if n else np.nan,
    }
