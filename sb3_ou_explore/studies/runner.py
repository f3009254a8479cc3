"""Checking a study, and doing the runs that its results folder lacks."""

from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import joblib
from tqdm.auto import tqdm

from sb3_ou_explore import checks
from sb3_ou_explore.envs.inspection import step_limit
from sb3_ou_explore.studies import building, store, training
from sb3_ou_explore.studies.evaluation import Evaluator
from sb3_ou_explore.studies.fingerprint import describe, digest, versions
from sb3_ou_explore.studies.spec import DEEP_AGENTS, Cell, Study

#: A cell's key and a seed.
Job = tuple[str, int]


def prepare(study: Study) -> tuple[dict[str, Any], dict[str, Cell]]:
    """Build every cell's env and agent once, so that bad input fails now. Return the settings, and the cells by key."""
    entries, cells = [], {}
    for (task, arm), given in study.cells.items():
        try:
            cell = building.resolve(given)
            with closing(Evaluator(cell, 0)) as evaluator:
                env, threshold = evaluator.env, evaluator.threshold()
                with training.isolated() if cell.agent in DEEP_AGENTS else nullcontext():
                    building.make_agent(cell, env, 0)
        except Exception as error:
            cause = str(error).partition(" was raised from the environment creator")[0] or repr(error)
            raise ValueError(f"Task {task!r}, arm {arm!r}: {cause}") from error
        # What counts as solved changes no run, so it can be changed without training again.
        decisive = describe(cell) | {"solved": None, "env_class": describe(type(env.unwrapped))}
        key = digest([decisive, versions()])
        cells[key] = cell
        entries.append(
            {
                "task": task,
                "arm": arm,
                "key": key,
                **describe(given),
                "solved": threshold,
                "exact": evaluator.exact,
                "cut_at": None if step_limit(env) else evaluator.limit,
                "checkpoints": training.checkpoints(cell),
            }
        )
    seeds = {"first_seed": study.seeds.start, "seeds": len(study.seeds)}
    return {"name": study.name, **seeds, "versions": versions(), "cells": entries}, cells


@contextmanager
def workers(jobs: int | None, cluster: str | None) -> Iterator[None]:
    """Set up joblib: local processes of one thread each, or a Dask cluster."""
    n_jobs = -1 if jobs is None else checks.integer("jobs", jobs, 1)
    with ExitStack() as stack:
        if cluster is None:
            stack.enter_context(joblib.parallel_config("loky", n_jobs=n_jobs, inner_max_num_threads=1))
        else:
            try:
                from distributed import Client
            except ImportError:
                raise ValueError("cluster needs the dask extra; install it with: pip install '.[dask]'") from None
            stack.enter_context(Client(cluster, timeout=10))
            stack.enter_context(joblib.parallel_config("dask", n_jobs=n_jobs))
        yield


def run_missing(cells: dict[str, Cell], seeds: range, out: Path, progress_bar: bool) -> dict[Job, str]:
    """Do each run that has no file yet, and return the errors of those that failed. Only this process writes."""
    # Seed by seed, so that a study stopped early has some of every cell.
    pending = {
        (key, seed): None for seed in seeds for key in cells if store.read(store.run_path(out, key, seed)) is None
    }
    total, failures = len(cells) * len(seeds), {}

    def do(jobs: list[Job]) -> None:
        parallel = joblib.Parallel(return_as="generator_unordered")
        for job, outcome in parallel(joblib.delayed(_attempt)(cells[job[0]], job) for job in jobs):
            finish(job, outcome)

    def finish(job: Job, outcome: dict[str, Any] | str) -> None:
        if isinstance(outcome, str):
            failures[job] = outcome
        else:
            store.write(store.run_path(out, *job), outcome)
        del pending[job]
        bar.update()

    with tqdm(total=total, initial=total - len(pending), unit="run", disable=not progress_bar) as bar:
        while pending:
            try:
                do(list(pending))
            except BrokenExecutor:
                # A worker died and took the pool with it. Doing the runs in flight one by one finds the cause.
                for job in list(pending)[: 2 * joblib.effective_n_jobs(None)]:
                    try:
                        do([job])
                    except BrokenExecutor:
                        finish(job, "its process crashed or ran out of memory")
    return failures


def _attempt(cell: Cell, job: Job) -> tuple[Job, dict[str, Any] | str]:
    try:
        return job, training.run(cell, job[1])
    except Exception as error:
        return job, " ".join(f"{type(error).__name__}: {error}".split())
