"""Checking a study, and doing the runs that its results folder lacks."""

from contextlib import closing
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import load_env_creator
from tqdm.auto import tqdm

from sb3_ou_explore.envs.inspection import step_limit
from sb3_ou_explore.studies import building, store, training
from sb3_ou_explore.studies.evaluation import Evaluator, threshold
from sb3_ou_explore.studies.fingerprint import describe, digest, versions
from sb3_ou_explore.studies.spec import Cell, Study
from sb3_ou_explore.studies.workers import Job, Workers


def prepare(study: Study) -> tuple[dict[str, Any], dict[str, Cell]]:
    """Build every cell's env and agent once, so that bad input fails now. Return the settings, and the cells by key."""
    entries, cells, thresholds = [], {}, {}
    for (task, arm), given in study.cells.items():
        try:
            with training.isolated(given, 0):
                cell = building.resolve(given)
                with closing(Evaluator(cell, 0)) as evaluator:
                    env = evaluator.env
                    building.make_agent(cell, env, 0)
                if task not in thresholds:
                    thresholds[task] = threshold(cell)
        except Exception as error:
            cause = str(error).partition(" was raised from the environment creator")[0]
            cause = cause if " " in cause else repr(error)
            raise ValueError(f"Task {task!r}, arm {arm!r}: {cause}") from error
        creator = getattr(env.unwrapped.spec, "entry_point", None)
        code = type(env.unwrapped), load_env_creator(creator) if isinstance(creator, str) and ":" in creator else None
        # What counts as solved changes no run, so it can be changed without training again.
        decisive = describe(cell) | {"solved": None, "code": describe(code)}
        key = digest([decisive, versions()])
        cells[key] = cell
        entries.append(
            {
                "task": task,
                "arm": arm,
                "key": key,
                **describe(given),
                "solved": thresholds[task],
                "exact": evaluator.exact,
                "cut_at": None if step_limit(env) else evaluator.limit,
                "checkpoints": training.checkpoints(cell),
            }
        )
    seeds = {"first_seed": study.seeds.start, "seeds": len(study.seeds)}
    return {"name": study.name, **seeds, "versions": versions(), "cells": entries}, cells


def run_missing(cells: dict[str, Cell], seeds: range, out: Path, workers: Workers, progress: bool) -> dict[Job, str]:
    """Do each run that has no file yet, and return the errors of those that failed. Only this process writes."""
    # Seed by seed, so that a study stopped early has some of every cell.
    jobs = [(key, seed) for seed in seeds for key in cells if store.read(store.run_path(out, key, seed)) is None]
    total, failures = len(cells) * len(seeds), {}
    outcomes = workers(cells, jobs)
    for job, outcome in tqdm(outcomes, total=total, initial=total - len(jobs), unit="run", disable=not progress):
        if isinstance(outcome, str):
            failures[job] = outcome
        else:
            store.write(store.run_path(out, *job), outcome)
    return failures
