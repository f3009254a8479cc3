"""Studies from Python. The command line calls these."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium as gym
import joblib

from sb3_ou_explore import checks
from sb3_ou_explore.studies.plan import comparison, spec
from sb3_ou_explore.studies.plan.commands import joined
from sb3_ou_explore.studies.plan.versions import digest
from sb3_ou_explore.studies.report import advice, page, plots, tables
from sb3_ou_explore.studies.report.results import Results
from sb3_ou_explore.studies.run import preparing, store
from sb3_ou_explore.studies.run.cluster import Cluster
from sb3_ou_explore.studies.run.runner import Runner
from sb3_ou_explore.studies.run.workers import Pool, Workers


def run_study(
    study: str | os.PathLike[str] | Mapping[str, Any],
    *,
    seeds: int | None = None,
    timesteps: int | None = None,
    tasks: Sequence[str] = (),
    arms: Sequence[str] = (),
    out: str | os.PathLike[str] = "results",
    jobs: int | None = None,
    cluster: str | None = None,
    resume: bool = False,
    verbose: bool = True,
) -> Results:
    """Do the runs of a study that ``out`` does not hold yet, write the report and return the results.

    After Ctrl-C it reports on the runs that have finished, and then raises ``KeyboardInterrupt``.

    :param study: A TOML file, the name of a built-in study, or a dict with the file's keys.
    :param seeds: How many seeds to run, in place of all of the study's numbers.
    :param timesteps: The length of each run, in place of every task's.
    :param tasks: The names of the tasks to run; by default all.
    :param arms: The names of the arms to run; by default all.
    :param out: The results folder.
    :param jobs: How many runs to do at a time on this machine; by default one for each core.
    :param cluster: The address of a Dask scheduler to run on.
    :param resume: Also keep the latest finished runs of your own code or data, which you vouch is unchanged.
    :param verbose: Show a progress bar, then the tables and verdicts.
    """
    table = dict(study if isinstance(study, Mapping) else spec.read(study))
    command = "run_study" if isinstance(study, Mapping) else joined(["sb3-ou-explore", "run", os.fspath(study)])
    options: dict[str, Any] = {"out": out, "jobs": jobs, "cluster": cluster, "resume": resume, "verbose": verbose}
    return _run(table, command, seeds, timesteps, (tasks, arms), **options)


def _run(
    table: dict[str, Any],
    command: str,
    seeds: int | None,
    timesteps: int | None,
    part: tuple[Sequence[str], Sequence[str]] = ((), ()),
    /,
    *,
    out: str | os.PathLike[str] = "results",
    jobs: int | None = None,
    cluster: str | None = None,
    resume: bool = False,
    verbose: bool = True,
) -> Results:
    study, stop = spec.build(table, timesteps, seeds).part(*part), None
    if command.startswith("sb3-ou-explore"):
        for option, chosen, names in zip(("--tasks", "--arms"), part, zip(*study.setups, strict=True), strict=True):
            command += f" {option} {joined(dict.fromkeys(names))}" if chosen else ""
        options = {"out": None if os.fspath(out) == "results" else out, "jobs": jobs, "cluster": cluster}
        command += "".join(f" --{key} {joined([value])}" for key, value in options.items() if value)
    settings, prepared = preparing.prepare(study)
    with closing(_workers(jobs, cluster)) as workers:
        runner = Runner(settings, prepared, Path(out), workers, resume=checks.flag("resume", resume))
        folder = Path(out) / f"{store.slug(study.name)}-{digest(settings)[:8]}"
        settings |= {"command": command, "timesteps": timesteps, "reused": runner.reused, "notice": runner.notice}
        for line in filter(None, [runner.notice, advice.seeds_notice(study)] if verbose else []):
            print(line, file=sys.stderr)
        store.write(folder / "settings.json", settings, indent=2)
        try:
            runner.run(verbose)
            runner.score_kept()
            results = Results(folder)
            runner.film([arms[results.winner(task)].settings["key"] for task, arms in results.tasks.items()])
        except KeyboardInterrupt as interrupt:
            stop, results = interrupt, Results(folder)
    results.settings["failures"] = results.failures = runner.failures
    store.write(folder / "settings.json", settings | {"failures": results.failures}, indent=2)
    report(results, verbose=verbose)
    if stop:
        raise stop
    return results


def _workers(jobs: int | None, cluster: str | None) -> Workers:
    if cluster is None:
        size = joblib.cpu_count() if jobs is None else checks.integer("jobs", jobs, 1)
        return Workers() if size == 1 else Pool(size)
    if jobs is not None:
        raise ValueError("jobs and cluster are both given; leave jobs out, since a cluster has its own workers.")
    return Cluster(cluster)


def report(results: Results | str | os.PathLike[str], *, verbose: bool = True) -> Results:
    """Write the tables, plots and page of a report folder from the runs that have finished, and train nothing."""
    results = results if isinstance(results, Results) else Results(results)
    if results.tasks:
        tables.write_tables(results)
        plots.write_plots(results)
    page.write_page(results)
    if verbose:
        tables.show(results)
    return results


def compare(
    env: str | Callable[..., gym.Env],
    *,
    agent: str = "dqn",
    add: Sequence[str | type] = (),
    timesteps: int = 100_000,
    seeds: int = 8,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Any] = (),
    settings: Mapping[str, Any] | None = None,
    solved: float | None = None,
    max_episode_steps: int | None = None,
    **options: Any,
) -> Results:
    """Train several agents on one env, say which does best and why others are stuck, and keep the best models.

    The arms are ``agent`` with the rules ``ou``, ``white`` and ``ez``; ``ScoutDQN``, or for a table the scout and
    ``UCBQ``; and those in ``add``.

    :param env: An id, such as ``"MountainCar-v0"`` or ``"module:Env-v0"``, or a function that makes the env.
    :param agent: ``"dqn"``, ``"qrdqn"`` or ``"q-learning"``.
    :param add: More algorithms, such as ``"PPO"``, ``"module:Class"``, or with rl-zoo's settings ``"DQN@zoo"``.
    :param timesteps: The length of each run.
    :param seeds: How many runs each arm gets.
    :param env_kwargs: The env's arguments.
    :param wrappers: Functions of the env, or text such as ``"sb3_ou_explore:Discretize(bins=12)"``.
    :param settings: The arguments of ``agent``. ``exploration`` and ``exploration_kwargs`` change the first arm only.
        Other algorithms get only ``gamma``, ``use_masking``, ``device``, ``tensorboard_log`` and ``MlpPolicy``.
    :param solved: The greedy return that counts as solved.
    :param max_episode_steps: A time limit for the env.
    :param options: ``out``, ``jobs``, ``cluster``, ``resume`` and ``verbose``, as in :func:`run_study`.
    """
    if isinstance(env, gym.Env):
        raise ValueError("env is an instance, but each run needs its own; pass an id, or a function that makes one.")
    checks.choice("agent", agent, ("dqn", "qrdqn", "q-learning"))
    add, settings = [add] if isinstance(add, str | type) else list(add), dict(settings or {})
    name = env if isinstance(env, str) else getattr(env, "__name__", "env").strip("<>")
    task: dict[str, Any] = {"env_kwargs": dict(env_kwargs or {}), "wrappers": list(wrappers), "solved": solved}
    task |= {"max_episode_steps": max_episode_steps}
    command = comparison.command(env, {"agent": agent, "add": add, "settings": settings, **task})
    if agent == "q-learning":  # A table may solve a task in its first hundredth of a run.
        task |= {"evaluations": 50, "spacing": "log"}
    study = {"name": f"compare-{name}", "tasks": {name: {"env": env, **task}}}
    return _run(study | {"arms": comparison.arms(agent, settings, add)}, command, seeds, timesteps, **options)
