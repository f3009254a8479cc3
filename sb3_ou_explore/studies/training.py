"""One run: train an agent, score it along the way, and return plain data."""

import gc
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from sb3_ou_explore.envs.inspection import why_no_mdp
from sb3_ou_explore.studies.building import make_agent, wrap
from sb3_ou_explore.studies.evaluation import Evaluator
from sb3_ou_explore.studies.recording import Canvas, EpisodeLog, Meter
from sb3_ou_explore.studies.spec import DEEP_AGENTS, Cell

#: The training curve is kept as this many means at most, however long the run.
TRAINING_BINS = 100
_GLOBAL_GENERATORS = threading.Lock()


def checkpoints(cell: Cell) -> list[int]:
    """The steps, or episodes, after which the greedy policy is scored. The last is the end of the run."""
    if cell.spacing == "log":
        points = np.geomspace(cell.length, min(cell.length, 10 if cell.episodes else 100), cell.evaluations)
    else:
        points = np.linspace(0, cell.length, cell.evaluations + 1)[1:]
    return np.unique(np.maximum(points.round(), 1)).astype(int).tolist()


def run(cell: Cell, seed: int) -> dict[str, Any]:
    """Train the agent of a resolved cell."""
    if deep := cell.agent in DEEP_AGENTS:
        gc.collect()  # An SB3 model and its callback refer to each other, so the last run's buffer is still held.
    with isolated(cell, seed), closing(Evaluator(cell, seed)) as evaluate:
        base = cell.env()  # type: ignore[operator]
        canvas = Canvas.of(base)
        meter = Meter(base, canvas)
        # A tabular agent keeps its own records when it is compiled, which any wrapper of ours would prevent.
        log = None if not deep and why_no_mdp(evaluate.env) is None else EpisodeLog(wrap(cell, meter), meter)
        with closing(log or wrap(cell, base)) as env:
            agent, steps, scores = make_agent(cell, env, seed), [], []

            def score(agent: Any) -> None:
                steps.append(agent.num_timesteps)
                scores.append(evaluate(agent, env))

            visits = agent.count_visits() if canvas and not log else None
            if log and deep:
                _train_deep(agent, cell, log, score, evaluate.limit)
            else:
                agent.learn(cell.timesteps, score, total_episodes=cell.episodes, callback_at=checkpoints(cell))
    returns, lengths = (log.returns, log.lengths) if log else (agent.episode_returns, agent.episode_lengths)
    if not np.isfinite(scores).all():
        raise ValueError("The env returned a reward that is NaN or infinite.")
    return {
        "steps": steps,
        "greedy": scores,
        "explored_share": agent.explored_share,
        "visits": canvas and canvas.picture(meter.visits() if visits is None else visits),
        **_training(cell, np.asarray(returns, float), np.asarray(lengths, int)),
    }


@contextmanager
def isolated(cell: Cell, seed: int) -> Iterator[None]:
    """Give a run the global generators, seeded, and one torch thread. Put them back afterwards."""
    with _GLOBAL_GENERATORS, ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        np.random.seed(seed)
        random.seed(seed)
        if cell.agent in DEEP_AGENTS:
            import torch as th

            stack.enter_context(th.random.fork_rng(devices=[]))
            stack.callback(th.set_num_threads, th.get_num_threads())
            th.set_num_threads(1)
        yield


def _train_deep(agent: Any, cell: Cell, log: EpisodeLog, score: Callable[[Any], None], limit: int) -> None:
    marks = checkpoints(cell)[::-1]

    def on_step(*_: Any) -> bool:
        if cell.episodes:  # SB3's schedules follow steps / _total_timesteps; make that the share of episodes done.
            agent._total_timesteps = agent.num_timesteps * cell.episodes / max(len(log.returns), 1e-9)
        if (len(log.returns) if cell.episodes else agent.num_timesteps) >= marks[-1]:
            marks.pop()
            score(agent)
        return bool(marks)

    agent.learn(cell.timesteps or cell.length * limit, on_step, log_interval=None)
    if marks:
        raise ValueError(
            f"episodes={cell.episodes} was not reached in {agent.num_timesteps:,} steps; set max_episode_steps."
        )


def _training(cell: Cell, returns: np.ndarray, lengths: np.ndarray) -> dict[str, Any]:
    """Summarise the training episodes. A bin in which none ended is NaN."""
    n_bins = min(TRAINING_BINS, cell.length)
    ends = np.arange(1, len(returns) + 1) if cell.episodes else np.cumsum(lengths)
    bins = (ends - 1) * n_bins // cell.length
    values = returns / lengths if cell.training_curve == "reward_per_step" else returns
    with np.errstate(invalid="ignore"):
        curve = np.bincount(bins, values, n_bins) / np.bincount(bins, minlength=n_bins)
    return {
        "training_curve": curve.tolist(),
        "training_return": float(returns.mean()) if len(returns) else np.nan,
        "roughness": float(np.abs(np.diff(returns)).mean()) if len(returns) > 1 else np.nan,
    }
