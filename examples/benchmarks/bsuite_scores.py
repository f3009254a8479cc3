"""Train agents on bsuite's own envs, and print their scores. It needs the bsuite extra.

Each finished run is a file, OUT/AGENT-DIGEST/EXPERIMENT/SETTING-SEED.json, and is not made again. DIGEST stands for
the agent's settings, this package's code and the libraries' versions, so runs of other code never mix.
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
import tyro
from bsuite_adapter import BsuiteEnv
from bsuite_experiments import EXPERIMENTS, DeepSea, Experiment, Logs

from sb3_ou_explore import checks
from sb3_ou_explore.seeding import stream
from sb3_ou_explore.studies.metrics import short
from sb3_ou_explore.studies.plan.names import agent_class
from sb3_ou_explore.studies.plan.setup import PLAIN_SETTINGS
from sb3_ou_explore.studies.plan.versions import digest, versions
from sb3_ou_explore.studies.run import store
from sb3_ou_explore.studies.score import statistics

#: rl-zoo has no settings for bsuite. SB3's buffer of a million steps would not fit a large sea in memory.
_DQN = PLAIN_SETTINGS | {"buffer_size": 100_000}
AGENTS = {"ScoutDQN": {}, "DQN": _DQN, "OUDQN": _DQN, "PPO": {}}

Run = dict[str, Any]


def train(agent: str, experiment: Experiment, setting: float, seed: int) -> Run:
    """One run. bsuite scores the training episodes, so there is no evaluation."""
    seed = int(stream(seed, f"setting {setting:g}").integers(2**31))  # As in bsuite, settings share no luck.
    env = BsuiteEnv(experiment.make(setting, seed))
    model = agent_class(agent)("MlpPolicy", env, seed=seed, **AGENTS[agent] | {"device": "cpu"})
    judged = 0

    def goes_on(*_: Any) -> bool:
        nonlocal judged
        is_new, judged = len(env.log) > judged, len(env.log)
        return not (is_new and experiment.is_over(setting, env.log))

    start = time.process_time()
    model.learn(experiment.most_steps(setting), goes_on, log_interval=None)
    return {"cpu_seconds": time.process_time() - start, "steps": model.num_timesteps, "log": env.log}


def sweep(folder: Path, agent: str, experiment: Experiment, settings: list[float], seed: int) -> None:
    """Make the runs that ``folder`` lacks. Once a size of sea has failed, larger ones fail without a run."""
    failed = False
    for setting in sorted(settings):
        path = folder / f"{setting:g}-{seed}.json"
        if not path.exists():
            run = {"cpu_seconds": 0, "steps": 0, "log": []} if failed else train(agent, experiment, setting, seed)
            store.write_bytes(path, json.dumps({"setting": setting, "seed": seed, **run}).encode())
            print(f"{path}: {run['steps']:,} steps, {run['cpu_seconds']:.0f} s", flush=True)
        if isinstance(experiment, DeepSea):
            failed |= np.isinf(experiment.learned_at(setting, json.loads(path.read_bytes())["log"]))


def by_setting(runs: list[Run], key: str) -> dict[float, list[Any]]:
    groups: dict[float, list[Any]] = {}
    for run in sorted(runs, key=lambda run: run["setting"]):
        groups.setdefault(run["setting"], []).append(run[key])
    return groups


def score(experiment: Experiment, runs: list[Run]) -> str:
    """The score, with a 95% bootstrap interval over runs. With one seed, that shows how the settings differ."""

    def of_rows(rows: np.ndarray) -> float:
        return experiment.score(by_setting([runs[int(row)] for row in rows], "log"))

    value, low, high = statistics.estimate(
        range(len(runs)), lambda rows, axis: np.apply_along_axis(of_rows, axis, rows)
    )
    return f"{value:.2f}" + (f" [{low:.2f}, {high:.2f}]" if len(runs) > 1 else "")


def episodes_to_learn(experiment: DeepSea, logs: Logs) -> str:
    """For each size, the median episodes and the runs that learned it."""
    entries = []
    for size, runs in logs.items():
        episodes = [experiment.learned_at(size, log) for log in runs]
        median = f"{np.median(episodes):,.0f}".replace("inf", "never")
        entries.append(f"{size:g}: {median} ({np.isfinite(episodes).sum()} of {len(runs)})")
    return "; ".join(entries)


def table(out: Path) -> None:
    """A row for each experiment and agent. Sizes beyond bsuite's sweep count for neither the score nor the seconds."""
    print("| experiment | agent | score | runs | CPU seconds, one seed | settings, or episodes to learn each size |")
    print("|---|---|--:|--:|--:|---|")
    for name, experiment in EXPERIMENTS.items():
        for folder in sorted(out.glob(f"*/{name}")):
            runs = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]
            if not (scored := [run for run in runs if run["setting"] in experiment.sweep]):
                continue
            agent, logs = folder.parent.name.partition("-")[0], by_setting(runs, "log")
            label = agent if len(list(out.glob(f"{agent}-*"))) == 1 else folder.parent.name
            seconds = short(sum(map(np.mean, by_setting(scored, "cpu_seconds").values())))
            detail = episodes_to_learn(experiment, logs) if isinstance(experiment, DeepSea) else str(list(logs))[1:-1]
            print(f"| {name} | {label} | {score(experiment, scored)} | {len(scored)} | {seconds} | {detail} |")


def main(
    out: Path = Path("results/bsuite"),
    agents: tuple[str, ...] = (),
    experiments: tuple[str, ...] = tuple(EXPERIMENTS),
    seeds: int = 1,
    first_seed: int = 0,
    part: int | None = None,
    extra_sizes: tuple[int, ...] = (),
) -> None:
    """Make the runs that the folder lacks, and print the table of all that it holds.

    :param out: The folder of runs.
    :param agents: Any of ScoutDQN, DQN, OUDQN and PPO. With none, only the table is printed.
    :param experiments: bsuite's names for them.
    :param seeds: How many runs each setting gets.
    :param first_seed: The seed of the first.
    :param part: How many evenly spaced settings of each sweep to run; by default 5, and 4 of the swing-up's.
    :param extra_sizes: Further sizes of deep sea, such as 100.
    """
    agents = tuple(checks.choice("agents", agent, AGENTS) for agent in agents)
    chosen = {checks.choice("experiments", name, EXPERIMENTS): EXPERIMENTS[name] for name in experiments}
    first_seed, seeds = checks.integer("first_seed", first_seed, 0), checks.integer("seeds", seeds, 1)
    part = None if part is None else checks.integer("part", part, 1)
    sizes = [checks.integer("extra_sizes", size, 1) for size in extra_sizes]
    th.set_num_threads(1)
    for agent in agents:
        folder = out / f"{agent}-{digest([AGENTS[agent], versions()])[:8]}"
        for seed in range(first_seed, first_seed + seeds):
            for name, experiment in chosen.items():
                settings = experiment.part(part or experiment.default_part)
                settings += sizes if isinstance(experiment, DeepSea) else []
                sweep(folder / name, agent, experiment, settings, seed)
    table(out)


if __name__ == "__main__":
    tyro.cli(main)
