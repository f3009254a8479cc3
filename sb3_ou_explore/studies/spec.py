"""What a study is, and how its file is read."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from sb3_ou_explore import checks

BUILTIN = Path(__file__).parent / "builtin"
MAX_RUNS = 100_000
MAX_EVALUATIONS = 1_000
#: The agents "dqn" and "qrdqn" start from these and not from SB3's defaults, which are sized for Atari.
PLAIN_SETTINGS = {
    "learning_rate": 1e-3,
    "batch_size": 64,
    "target_update_interval": 500,
    "learning_starts": 1000,
    "exploration_fraction": 0.2,
    "device": "cpu",
}


@dataclass
class Cell:
    """One arm on one task: all that decides a run, but for its seed. ``docs/studies.md`` explains each field."""

    env: str | Callable[..., Any] = ""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[Any] = field(default_factory=list)
    max_episode_steps: int | None = None
    agent: Any = "dqn"
    settings: dict[str, Any] = field(default_factory=dict)
    zoo: bool = False
    n_envs: int | None = None
    normalize: bool | dict[str, Any] | None = None
    timesteps: int | None = None
    episodes: int | None = None
    evaluations: int = 20
    spacing: str = "linear"
    evaluate_every: int | None = None
    evaluate_from: int | None = None
    evaluate_growth: float = 0.0
    eval_episodes: int = 10
    solved: float | None = None
    solved_streak: int = 1
    unsolved_factor: float = 1.0
    stop_when_solved: bool = False
    training_curve: str = "return"

    def __post_init__(self) -> None:
        if not (callable(self.env) or (self.env and isinstance(self.env, str))):
            raise ValueError(f'env={self.env!r} is not valid; give an id, such as env = "CartPole-v1".')
        if not isinstance(self.agent, str | type):
            raise ValueError(f'agent={self.agent!r} is not valid; give a name, such as agent = "PPO".')
        for name in ("env_kwargs", "settings"):
            if not isinstance(getattr(self, name), dict):
                raise ValueError(f"{name}={getattr(self, name)!r} is not valid; give a dict.")
        if "seed" in self.settings:
            raise ValueError("settings has a seed, which would make all runs alike; use seeds and first_seed.")
        if self.timesteps is None and self.episodes is None:
            self.timesteps = 100_000
        for name in ("max_episode_steps", "timesteps", "episodes", "n_envs", "evaluate_every", "evaluate_from"):
            if getattr(self, name) is not None:
                setattr(self, name, checks.integer(name, getattr(self, name), 1))
        if not isinstance(self.normalize, dict | None):
            checks.flag("normalize", self.normalize)
        self._check_scoring()
        if not checks.flag("zoo", self.zoo) and self.agent in ("dqn", "qrdqn"):
            quantiles = {"policy_kwargs": {"n_quantiles": 25}} if self.agent == "qrdqn" else {}
            self.settings = merge(PLAIN_SETTINGS, quantiles, self.settings)

    def _check_scoring(self) -> None:
        for name in ("evaluations", "eval_episodes", "solved_streak"):
            setattr(self, name, checks.integer(name, getattr(self, name), 1, MAX_EVALUATIONS))
        self.solved = None if self.solved is None else checks.number("solved", self.solved)
        self.unsolved_factor = checks.number("unsolved_factor", self.unsolved_factor, 1)
        self.evaluate_growth = checks.number("evaluate_growth", self.evaluate_growth, 0)
        checks.flag("stop_when_solved", self.stop_when_solved)
        checks.choice("spacing", self.spacing, ("linear", "log"))
        checks.choice("training_curve", self.training_curve, ("return", "reward_per_step"))
        if self.evaluate_every is None and (self.evaluate_from or self.evaluate_growth):
            raise ValueError("evaluate_from and evaluate_growth need evaluate_every; give it too.")
        self.checkpoints()

    @property
    def length(self) -> int:
        """How long a run is: in episodes if they are given, else in steps."""
        return self.episodes or self.timesteps or 0

    def checkpoints(self) -> list[int]:
        """The steps, or episodes, after which the greedy policy is scored. The last is the end of the run."""
        if self.evaluate_every:
            marks = [self.evaluate_from or self.evaluate_every]
            while marks[-1] < self.length:
                marks.append(marks[-1] + max(self.evaluate_every, round(self.evaluate_growth * marks[-1])))
                if len(marks) > MAX_EVALUATIONS:
                    raise ValueError(f"evaluate_every gives over {MAX_EVALUATIONS:,} evaluations; raise it.")
            return [*marks[:-1], self.length]
        if self.spacing == "log":
            points = np.geomspace(self.length, min(self.length, 10 if self.episodes else 100), self.evaluations)
        else:
            points = np.linspace(0, self.length, self.evaluations + 1)[1:]
        return np.unique(np.maximum(points.round(), 1)).astype(int).tolist()


@dataclass
class Study:
    name: str
    #: Both by task and arm. All cells have the same first seed.
    seeds: dict[tuple[str, str], range]
    cells: dict[tuple[str, str], Cell]

    def part(self, tasks: Sequence[str], arms: Sequence[str]) -> "Study":
        """The cells of these tasks and arms. An empty list stands for all."""
        places = list(self.cells)
        for index, (name, chosen) in enumerate({"tasks": tasks, "arms": arms}.items()):
            valid = dict.fromkeys(place[index] for place in self.cells)
            names = [checks.choice(name, each, valid) for each in ([chosen] if isinstance(chosen, str) else chosen)]
            places = [place for place in places if not names or place[index] in names]
        return Study(self.name, {at: self.seeds[at] for at in places}, {at: self.cells[at] for at in places})


_TASK_KEYS = ["seeds", *(entry.name for entry in fields(Cell))]
#: Arms of one task share their length and their evaluations, or their curves could not be compared.
_ARM_KEYS = ["seeds", "agent", "settings", "wrappers", "zoo", "n_envs", "normalize"]


def build(table: Mapping[str, Any], timesteps: int | None = None, seeds: int | None = None) -> Study:
    """Make a study from a parsed file. Keys override in the order: study, task, arm, that arm on that task.

    ``timesteps`` and ``seeds`` override them all.
    """
    checks.known_keys("The study", table, ["name", "description", "first_seed", "tasks", "arms", *_TASK_KEYS])
    first = checks.integer("first_seed", table.get("first_seed", 0), 0, 2**31)
    tasks, arms = _group(table, "tasks", _TASK_KEYS), _group(table, "arms", [*_ARM_KEYS, "tasks"])
    for arm, arm_keys in arms.items():
        if "tasks" in arm_keys:
            checks.known_keys(f"[arms.{arm}.tasks]", _group(arm_keys, "tasks", _ARM_KEYS, f"arms.{arm}."), tasks)
    shared = {"seeds": 10} | {key: table[key] for key in _TASK_KEYS if key in table}
    study, runs = Study(str(table.get("name", "study")), {}, {}), 0
    for task, task_keys in tasks.items():
        lengths = {"timesteps": None, "episodes": None} if {"timesteps", "episodes"} & task_keys.keys() else {}
        for arm, arm_keys in arms.items():
            try:
                keys = merge(shared, lengths, task_keys)
                if keys.get("timesteps") is not None and keys.get("episodes") is not None:
                    raise ValueError("timesteps and episodes are both given; keep one of them.")
                keys |= {} if timesteps is None else {"timesteps": timesteps, "episodes": None}
                own = [{key: arm_keys[key] for key in arm_keys if key != "tasks"}]
                own.append(arm_keys.get("tasks", {}).get(task, {}))
                keys = merge(keys, *own, {"wrappers": _wrappers(shared, task_keys, *own)})
                count = checks.integer("seeds", keys["seeds"] if seeds is None else seeds, 1)
                study.seeds[task, arm] = range(first, first + count)
                study.cells[task, arm] = Cell(**{key: keys[key] for key in keys if key != "seeds"})
            except ValueError as error:
                raise ValueError(f"Task {task!r}, arm {arm!r}: {error}") from None
            if (runs := runs + count) > MAX_RUNS:
                raise ValueError(f"The study is over the limit of {MAX_RUNS:,} runs; use fewer seeds, or split it.")
    return study


def _wrappers(*levels: Mapping[str, Any]) -> list[Any]:
    for level in levels:
        if not isinstance(level.get("wrappers", []), list):
            raise ValueError(f"wrappers={level['wrappers']!r} is not valid; give a list.")
    return [wrapper for level in levels for wrapper in level.get("wrappers", [])]


def _group(table: Mapping[str, Any], key: str, valid: list[str], within: str = "") -> dict[str, dict[str, Any]]:
    group = table.get(key)
    if not (group and isinstance(group, dict) and all(isinstance(entry, dict) for entry in group.values())):
        raise ValueError(f"The study has no valid {key}; give each a table of its own, headed [{within}{key}.NAME].")
    for name, entry in group.items():
        if not (name.strip() and name.isprintable()):
            raise ValueError(f"The name {name!r} in {key} is not valid; use visible characters on one line.")
        checks.known_keys(f"[{within}{key}.{name}]", entry, valid)
    return group


def merge(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Later tables override earlier ones, key by key at every depth."""
    merged: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merge(merged[key], value) if both else value
    return merged


def builtin_studies() -> dict[str, Path]:
    """The file of each built-in study, by name."""
    return {path.stem: path for path in sorted(BUILTIN.glob("*.toml"))}


def read(study: str | os.PathLike[str]) -> dict[str, Any]:
    """Parse a study file, or the built-in study of that name."""
    path = Path(study) if Path(study).is_file() else builtin_studies().get(str(study))
    if path is None:
        raise ValueError(
            f"study={str(study)!r} is no file and no built-in study; choose from {', '.join(builtin_studies())}."
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
        return {"name": path.stem} | tomllib.loads(text)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        # Escaped, so that a pasted no-break space or curly quote shows.
        line = [text.split("\n")[int(number) - 1] for number in re.findall(r"at line (\d+)", str(error))]
        raise ValueError(f"{path} is not valid TOML: {error}{''.join(f': {each!a}' for each in line)}.") from None
