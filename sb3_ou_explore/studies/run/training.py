"""One run: train an agent, score it along the way, and return plain data."""

import time
from contextlib import ExitStack, closing, suppress
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np

from sb3_ou_explore.studies.agents.choosing import adapter_of
from sb3_ou_explore.studies.agents.envs import make_task, normalizers
from sb3_ou_explore.studies.agents.recording import Canvas, Log, Meter, StepCounter, game_of
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.run import store
from sb3_ou_explore.studies.score.evaluation import Evaluator
from sb3_ou_explore.studies.score.isolation import isolated
from sb3_ou_explore.studies.score.statistics import reaches

#: The training curve is kept as this many means at most, however long the run.
TRAINING_BINS = 100


def run(setup: Setup, seed: int, name: str = "") -> tuple[dict[str, Any], dict[str, bytes]]:
    """Train the agent of a resolved setup. Return the run's data, and the files of its final model.

    :param name: The task and arm, as a part of the path of a TensorBoard log.
    """
    with isolated(seed), TemporaryDirectory() as scratch, closing(Evaluator(setup, seed)) as evaluate:
        job = _Run(setup, evaluate, Path(scratch))
        job.train(seed, f"{name}/seed-{seed}")
        return job.data(), job.model_files()


class _Run:
    def __init__(self, setup: Setup, evaluate: Evaluator, scratch: Path) -> None:
        self.setup, self.evaluate, self.scratch, self.adapter = setup, evaluate, scratch, adapter_of(setup)
        self.own_records = self.adapter.keeps_records(evaluate.env)
        self.marks = len(setup.checkpoints())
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
            self.envs = [stack.enter_context(self._env(first=not i)) for i in range(self.setup.n_envs or 1)]
            self.agent = self.adapter.build(self.envs, seed)
            self.visits: Any = self.agent.count_visits() if self.own_records else None
            self.adapter.make_room()
            self.spent, self.resumed = np.zeros(2), _clocks()
            self.checkpoint()
            self.adapter.train(self.agent, self.log, self.checkpoint, name)
            try:
                self.adapter.save(self.agent, self.scratch / self.adapter.FILE)
            except Exception as error:  # The scores are worth keeping even so.
                self.no_model = str(error)
        for path, statistics in self.snapshots:
            last = path == self.snapshots[-1][0]
            self.series["greedy"].append(self.evaluate(self.adapter.load(path), statistics, last=last))

    def _env(self, first: bool) -> Any:
        task = make_task(self.setup)
        if self.own_records:
            self.log, self.canvas = Log(), Canvas.of(task)
            return self.adapter.wrap(task)
        if first:
            self.log = Log(game_of(task))
            self.canvas = self.log.canvas
        return StepCounter(self.adapter.wrap(Meter.around(task, self.log)[0]), self.log)

    def statistics(self) -> list[Any]:
        return [layer.obs_rms for layer in normalizers(self.envs[0])]

    def checkpoint(self) -> bool:
        self.spent += _clocks() - self.resumed
        series, setup, coverage = self.series, self.setup, self.log.coverage
        series["steps"].append(self.agent.num_timesteps if self.own_records else self.log.steps)
        for name, seconds in zip(("seconds", "cpu_seconds"), self.spent.tolist(), strict=True):
            series[name].append(seconds)
        series["cells"].append(coverage.cells if coverage else int(np.count_nonzero(self.visits)))
        if self.score_later:
            self.snapshots.append(
                (self.scratch / f"{len(self.snapshots)}-{self.adapter.FILE}", deepcopy(self.statistics()))
            )
            self.adapter.save(self.agent, self.snapshots[-1][0])
        else:
            last = len(series["greedy"]) == self.marks
            series["greedy"].append(self.evaluate(self.agent, self.statistics(), last=last))
            if len(series["greedy"]) > 1:
                self.adapter.record(self.agent, {"eval/mean_reward": series["greedy"][-1]})
        self.resumed = _clocks()
        if not setup.stop_when_solved or setup.solved is None:
            return True
        latest = series["greedy"][1:][-setup.solved_streak :]
        return reaches(latest, setup.solved).sum() < setup.solved_streak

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
            "fell_short": self.evaluate.budget.fell_short,
            **_training(self.setup, *episodes),
        }

    def model_files(self) -> dict[str, bytes]:
        if self.no_model:
            return {}
        files = {self.adapter.FILE: (self.scratch / self.adapter.FILE).read_bytes()}
        with suppress(Exception):  # The model opens without it; only making its env again needs it.
            files[store.SETUP] = cloudpickle.dumps((vars(self.setup), self.statistics()))
        return files


def _clocks() -> np.ndarray:
    """The time on the wall, and this process's CPU time, which other programs on the machine hardly change."""
    return np.array([time.perf_counter(), time.process_time()])


def _training(setup: Setup, returns: np.ndarray, lengths: np.ndarray, ends: np.ndarray) -> dict[str, Any]:
    """Summarise the training episodes. A bin in which none ended is NaN."""
    n_bins, n = min(TRAINING_BINS, setup.length), len(returns)
    bins = np.clip(((np.arange(1, n + 1) if setup.episodes else ends) - 1) * n_bins // setup.length, 0, n_bins - 1)
    values = returns / lengths if setup.training_curve == "reward_per_step" else returns
    with np.errstate(invalid="ignore"):
        curve = np.bincount(bins, values, n_bins) / np.bincount(bins, minlength=n_bins)
    return {
        "training_curve": curve.tolist(),
        "training_return": float(returns.mean()) if n else np.nan,
        "roughness": float(np.abs(np.diff(returns)).mean()) if n > 1 else np.nan,
        "best_return": float(returns.max()) if n else np.nan,
        "best_step": int(ends[returns.argmax()]) if n else np.nan,
    }
