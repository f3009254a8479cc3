"""What a study is, and how its file is read."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from sb3_ou_explore import checks
from sb3_ou_explore.studies.plan.setup import Setup, merge

BUILTIN = Path(__file__).parents[1] / "builtin"
MAX_RUNS = 100_000


@dataclass
class Study:
    name: str
    #: Both by task and arm. All setups have the same first seed.
    seeds: dict[tuple[str, str], range]
    setups: dict[tuple[str, str], Setup]

    def part(self, tasks: Sequence[str], arms: Sequence[str]) -> "Study":
        """The setups of these tasks and arms. An empty list stands for all."""
        places = list(self.setups)
        for index, (name, chosen) in enumerate({"tasks": tasks, "arms": arms}.items()):
            valid = dict.fromkeys(place[index] for place in self.setups)
            names = [checks.choice(name, each, valid) for each in ([chosen] if isinstance(chosen, str) else chosen)]
            places = [place for place in places if not names or place[index] in names]
        return Study(self.name, {at: self.seeds[at] for at in places}, {at: self.setups[at] for at in places})


_TASK_KEYS = ["seeds", *(entry.name for entry in fields(Setup))]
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
                study.setups[task, arm] = Setup(**{key: keys[key] for key in keys if key != "seeds"})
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
