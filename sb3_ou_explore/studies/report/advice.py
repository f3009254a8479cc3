"""The report's sentences that are no verdict: notes on a task, and the lines of Python to go on with."""

import ast
from collections import defaultdict

from sb3_ou_explore.studies.metrics import format_kept
from sb3_ou_explore.studies.plan.spec import Study
from sb3_ou_explore.studies.report import verdict
from sb3_ou_explore.studies.report.findings import Findings
from sb3_ou_explore.studies.run import store
from sb3_ou_explore.studies.score.statistics import FreshScore

_PACKAGES = "sb3_ou_explore", "stable_baselines3", "sb3_contrib"
LEGEND = "Brackets hold 95% intervals. The p-values allow for comparing every pair of arms."


def seeds_notice(study: Study) -> str | None:
    """What to say before training, if some task has too few seeds for any result to be clear."""
    counts = defaultdict(list)
    for (task, _), seeds in study.seeds.items():
        counts[task].append(len(seeds))
    least = max(verdict.too_few_seeds(each) or 0 for each in counts.values())
    return f"So few seeds can show no difference between these arms; that takes {least}." if least else None


def task_notes(arms: verdict.Arms) -> list[str]:
    """What solved means, and what was unusual about any arm's runs."""
    settings, notes = next(iter(arms.values())).settings, defaultdict(list)
    for arm, result in arms.items():
        cut = f"evaluation episodes that did not end were cut at {result.cut_at or 0:,} steps; see max_episode_steps"
        for note in [*result.settings.get("notes", []), *([cut] if result.cut_at else [])]:
            notes[note].append(arm)
    lines = [f"{', '.join(names)}: {note}." for note, names in notes.items()]
    if settings["solved"] is None:
        return lines
    streak = settings.get("solved_streak", 1)
    when = "some evaluation" if streak == 1 else f"{streak} evaluations in a row"
    return [f"Solved means a greedy return of {settings['solved']:.4g} at {when}.", *lines]


def code_lines(results: Findings, task: str) -> list[str]:
    """Python that loads the winner of a task, or trains it afresh. There is none if no model was kept."""
    arm = results.winner(task)
    entry = results.tasks[task][arm].settings
    if not (kept := store.kept_model(results.out, entry["key"])):
        return []
    choice, (module, _, name) = repr(task) if len(results.tasks) > 1 else "", entry["class"].partition(":")
    imports = ["from sb3_ou_explore import Results"]
    length = f"{entry['timesteps'] or max(kept.run['steps']):_}"
    fresh = f"results.new_model({choice})"
    if entry["plain_settings"] and module != "__main__" and name.isidentifier():
        package = module.partition(".")[0]
        imports += [f"from {package if package in _PACKAGES else module} import {name}"]
        imports = [f"{imports[0]}, {name}"] if package == _PACKAGES[0] else imports
        settings, env = ast.literal_eval(entry["plain_settings"]), f"results.best_env({choice})"
        if entry["plain_env"]:
            imports.insert(0, "import gymnasium as gym")
            env = f"gym.make({', '.join([repr(entry['env']), *_keywords(ast.literal_eval(entry['plain_env']))])})"
        policy = [repr(settings.pop("policy"))] if "policy" in settings else []
        fresh = f"{name}({', '.join([*policy, env, *_keywords(settings)])})"
    return [
        f"# The best run of {arm} is seed {kept.seed}.{_return_of(results.tasks[task][arm].kept_score)}",
        *imports,
        f"results = Results({str(results.folder)!r})",
        f"model, env = results.best_model({choice}), results.best_env({choice})",
        f"# model = {fresh}.learn({length})  # or train it afresh",
    ]


def _return_of(score: FreshScore | None) -> str:
    if score is None:
        return ""
    source = f" on {score.episodes} fresh episodes" if score.episodes else ", computed exactly"
    return f" Its greedy return is {format_kept(score)}{source}."


def _keywords(values: dict[str, object]) -> list[str]:
    return [f"{key}={value!r}" for key, value in values.items()]
