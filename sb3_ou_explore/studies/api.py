"""Studies from Python. The command line calls these."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.studies import plots, runner, spec, store, tables
from sb3_ou_explore.studies.fingerprint import digest
from sb3_ou_explore.studies.results import Results
from sb3_ou_explore.studies.workers import open_workers


def run_study(
    study: str | os.PathLike[str] | Mapping[str, Any],
    *,
    seeds: int | None = None,
    out: str | os.PathLike[str] = "results",
    jobs: int | None = None,
    cluster: str | None = None,
    verbose: bool = True,
) -> Results:
    """Do the runs of a study that ``out`` does not hold yet, write the report and return the results.

    :param study: A TOML file, the name of a built-in study, or a dict with the file's keys.
    :param seeds: How many seeds to run, in place of the study's number.
    :param out: The results folder.
    :param jobs: How many runs to do at a time on this machine; by default one for each core.
    :param cluster: The address of a Dask scheduler to run on.
    :param verbose: Show a progress bar, then the tables and verdicts.
    """
    table = dict(study if isinstance(study, Mapping) else spec.read(study))
    table |= {} if seeds is None else {"seeds": seeds}
    if "noise" in table:
        from sb3_ou_explore.studies import noise

        results = Results(noise.run(table, Path(out)))
    else:
        results = _train(spec.build(table), Path(out), jobs, cluster, verbose)
    if verbose:
        tables.show(results)
    return results


def _train(study: spec.Study, out: Path, jobs: int | None, cluster: str | None, verbose: bool) -> Results:
    with open_workers(jobs, cluster) as workers:
        settings, cells = runner.prepare(study)
        folder = out / f"{store.slug(study.name)}-{digest(settings)[:8]}"
        store.write(folder / "settings.json", settings, indent=2)
        errors = runner.run_missing(cells, study.seeds, out, workers, verbose)
    failures = [
        f"task {entry['task']!r}, arm {entry['arm']!r}, seed {seed}: {error}"
        for entry in settings["cells"]
        for (key, seed), error in sorted(errors.items())
        if key == entry["key"]
    ]
    store.write(folder / "settings.json", settings | {"failures": failures}, indent=2)
    results = Results(folder)
    if results.tasks:
        tables.write_tables(results)
        plots.write_plots(results)
    return results


def compare(
    env: str | Callable[..., gym.Env],
    *,
    agent: str = "dqn",
    timesteps: int = 100_000,
    seeds: int = 10,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    solved: float | None = None,
    max_episode_steps: int | None = None,
    **options: Any,
) -> Results:
    """Train the ``ou`` rule against ``white`` and ``ez`` on one env, and say whether it helps.

    :param env: An id, such as ``"MountainCar-v0"`` or ``"module:Env-v0"``, or a function that makes the env.
    :param agent: ``"dqn"``, ``"qrdqn"`` or ``"q-learning"``.
    :param timesteps: The length of each run.
    :param seeds: How many runs each rule gets.
    :param env_kwargs: The env's arguments.
    :param wrappers: Functions of the env, or text such as ``"sb3_ou_explore:Discretize(bins=12)"``.
    :param settings: The agent's arguments. ``exploration`` and ``exploration_kwargs`` change the first arm only.
    :param solved: The greedy return that counts as solved.
    :param max_episode_steps: A time limit for the env.
    :param options: ``out``, ``jobs``, ``cluster`` and ``verbose``, as in :func:`run_study`.
    """
    if isinstance(env, gym.Env):
        raise ValueError("env is an instance, but each run needs its own; pass an id, or a function that makes one.")
    tabular = checks.choice("agent", agent, ("dqn", "qrdqn", "q-learning")) in spec.TABULAR_AGENTS
    shared = dict(settings or {})
    first = {"exploration": "ou"} | {
        key: shared.pop(key) for key in ("exploration", "exploration_kwargs") if key in shared
    }
    first_name = getattr(first["exploration"], "__name__", first["exploration"])
    arms = {str(first_name): first} | {name: {"exploration": name} for name in ("white", "ez") if name != first_name}
    name = env if isinstance(env, str) else getattr(env, "__name__", "env").strip("<>")
    task = {"env": env, "env_kwargs": dict(env_kwargs or {}), "wrappers": list(wrappers), "solved": solved}
    task |= {"max_episode_steps": max_episode_steps, "timesteps": timesteps, "agent": agent, "settings": shared}
    if tabular:  # A table may solve a task in its first hundredth of a run.
        task |= {"evaluations": 50, "spacing": "log"}
    study = {
        "name": f"compare-{name}",
        "tasks": {name: task},
        "arms": {arm: {"settings": s} for arm, s in arms.items()},
    }
    return run_study(study, seeds=seeds, **options)
