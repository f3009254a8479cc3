"""The ``ou`` rule against others on the study ``tabular-actions``, by world and by number of actions."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import tyro
from scipy import stats

from sb3_ou_explore import QLearning, run_study
from sb3_ou_explore.studies.plan import spec

#: A run of exploration alone takes this many steps.
STEPS = 150_000
#: For each task and arm, a number for each seed.
Scores = dict[str, dict[str, np.ndarray]]


def goals(task: dict[str, Any], settings: dict[str, Any], seeds: range) -> np.ndarray:
    """How often each seed reaches the goal at ε = 1, where what the agent learns has no effect."""
    env = gym.make(task["env"], **task["env_kwargs"])
    return np.array([QLearning(env, epsilon=1, seed=s, **settings).learn(STEPS).episode_returns.sum() for s in seeds])


def ratio(pairs: list[tuple[np.ndarray, np.ndarray]], centre: Callable[..., np.ndarray]) -> str:
    """The geometric mean over tasks of the first sample's centre over the second's, resampling the seeds of each."""

    def statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
        with np.errstate(divide="ignore"):  # A resample may hold only runs without a goal.
            logs = np.log([centre(sample, axis=axis) for sample in samples])
        return np.exp(np.mean(logs[::2] - logs[1::2], axis=0))

    samples = [sample for pair in pairs for sample in pair]
    test = stats.bootstrap(samples, statistic, n_resamples=2000, method="percentile", rng=np.random.default_rng(0))
    return "{:.2f}× [{:.2f}, {:.2f}]".format(statistic(*samples, axis=0), *test.confidence_interval)


def table(title: str, scores: Scores, centre: Callable[..., np.ndarray], more_is_better: bool) -> None:
    """How many times better the first arm is than each other, for each part of the tasks' names and for all."""
    first, *rivals = next(iter(scores.values()))
    groups = dict.fromkeys(name.split(", ")[part] for part in (1, 0) for name in scores)
    print(
        f"\n{title}: how many times better {first} is\n\n| tasks | {' | '.join(rivals)} |\n|---|{'--:|' * len(rivals)}"
    )
    for group in [*groups, "all"]:
        chosen = [arms for name, arms in scores.items() if group in ("all", *name.split(", "))]
        pairs = [[(arms[first], arms[rival])[:: 1 if more_is_better else -1] for arms in chosen] for rival in rivals]
        print(f"| {group} | {' | '.join(ratio(each, centre) for each in pairs)} |")


def report(study: dict[str, Any], seeds: int, out: str, jobs: int | None) -> None:
    """Print the tables of goals by exploration alone, and of steps to solve."""
    numbers = range(study.get("first_seed", 0), study.get("first_seed", 0) + seeds)
    found = {
        name: {arm: goals(task, keys["settings"], numbers) for arm, keys in study["arms"].items()}
        for name, task in study["tasks"].items()
    }
    for name, arms in found.items():
        print(f"{name}: mean goals", *(f"{arm} {each.mean():.1f}" for arm, each in arms.items()), sep="; ")
    table("Goals by exploration alone", found, np.mean, more_is_better=True)
    results = run_study(study, seeds=seeds, out=out, jobs=jobs, verbose=False).tasks
    steps = {name: {arm: results[name][arm].per_seed["steps_to_solve"] for arm in arms} for name, arms in found.items()}
    table("Steps to solve", steps, stats.gmean, more_is_better=False)


def main(seeds: int = 20, out: str = "results", jobs: int | None = None) -> None:
    """Run the study, and count goals on its tasks."""
    report(spec.read("tabular-actions"), seeds, out, jobs)


if __name__ == "__main__":
    tyro.cli(main)
