"""The ``sb3-ou-explore`` command. It imports the heavy libraries only once the arguments are read."""

import ast
import io
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import tyro

from sb3_ou_explore import checks
from sb3_ou_explore.studies.plan import spec
from sb3_ou_explore.studies.plan.setup import merge

#: An option that takes several values, and may be given several times.
_Repeatable = tyro.conf.UseAppendAction[list[list[str]]]


@dataclass(kw_only=True)
class _Running:
    out: Path = Path("results")
    """The results folder. Its runs of installed envs with the same settings are not done again."""
    jobs: int | None = None
    """How many runs to do at a time on this machine; by default one for each core."""
    cluster: str | None = None
    """The address of a Dask scheduler to run on."""
    resume: tyro.conf.FlagCreatePairsOff[bool] = False
    """Also keep the latest finished runs of your own code or data, which you vouch is unchanged."""


@dataclass
class Compare(_Running):
    """Train several agents on an env, say which does best and why others are stuck, and keep the best models."""

    env_id: tyro.conf.Positional[str]
    """A Gymnasium id with discrete actions, such as MountainCar-v0 or my_module:MyEnv-v0."""
    agent: str = "dqn"
    """dqn, qrdqn or q-learning."""
    add: _Repeatable = field(default_factory=list)
    """More algorithms, such as PPO, MaskablePPO or module:Class; DQN@zoo takes rl-zoo's settings for the env."""
    seeds: int = 8
    """How many runs each arm gets."""
    timesteps: float = 100_000
    """The length of each run."""
    env_kwargs: _Repeatable = field(default_factory=list)
    """The env's arguments, such as length=21."""
    settings: _Repeatable = field(default_factory=list)
    """The agent's arguments, such as learning_rate=5e-4 policy_kwargs.net_arch=[128,128]."""
    wrappers: _Repeatable = field(default_factory=list)
    """Wrappers, innermost first, such as "sb3_ou_explore:Discretize(bins=12)"."""
    solved: float | None = None
    """The greedy return that counts as solved; by default within a tenth of optimal, or the env's threshold."""
    max_episode_steps: int | None = None
    """A time limit for the env."""

    def __call__(self) -> bool:
        pairs = {name: _pairs(name, chain(*getattr(self, name))) for name in ("env_kwargs", "settings")}
        from sb3_ou_explore.studies.api import compare

        options: dict[str, Any] = vars(self) | pairs
        options |= {name: list(chain(*options[name])) for name in ("wrappers", "add")}
        return not compare(options.pop("env_id"), **options).failures


@dataclass
class Run(_Running):
    """Run a study of tasks, arms and seeds."""

    study: tyro.conf.Positional[str]
    """A TOML file, or the name of a built-in study."""
    seeds: int | None = None
    """How many seeds to run, in place of all of the study's numbers."""
    timesteps: float | None = None
    """The length of each run, in place of every task's."""
    tasks: _Repeatable = field(default_factory=list)
    """The names of the tasks to run; by default all."""
    arms: _Repeatable = field(default_factory=list)
    """The names of the arms to run; by default all."""

    def __call__(self) -> bool:
        from sb3_ou_explore.studies.api import run_study

        part: dict[str, Any] = {name: list(chain(*getattr(self, name))) for name in ("tasks", "arms")}
        return not run_study(**vars(self) | part).failures


@dataclass
class Report:
    """Report on the runs that a study has finished, even one that was killed or is still going."""

    folder: tyro.conf.Positional[Path]
    """The study's report folder, which holds settings.json."""

    def __call__(self) -> bool:
        from sb3_ou_explore.studies.api import report

        return not report(self.folder).failures


@dataclass
class List:
    """List the built-in studies."""

    def __call__(self) -> bool:
        for name, path in spec.builtin_studies().items():
            print(f"{name:<22} {spec.read(path)['description']}")
        return True


@dataclass
class Copy:
    """Copy a built-in study to a file, to edit and run."""

    study: tyro.conf.Positional[str]
    """Its name."""
    to: tyro.conf.Positional[Path | None] = None
    """The new file; STUDY.toml by default. An existing file is never replaced."""

    def __call__(self) -> bool:
        source = spec.builtin_studies()[checks.choice("study", self.study, spec.builtin_studies())]
        with (self.to or Path(source.name)).open("xb") as file:
            file.write(source.read_bytes())
        print(f"Wrote {file.name}")
        return True


def _pairs(option: str, pairs: Iterable[str]) -> dict[str, Any]:
    """Read ``name=value`` pairs. A value is a Python literal, true, false or text; dots in a name nest."""
    table: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise ValueError(f"--{option.replace('_', '-')} has {pair!r}; write it as name=value.")
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            value = {"true": True, "false": False, "none": None}.get(text.lower(), text)
        for key in reversed(name.split(".")):
            value = {key: value}
        table = merge(table, value)
    return table


def main(args: Sequence[str] | None = None) -> int:
    """Run the command. The exit status is 0, 1 if a run failed, 2 for bad input, or 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it has an encoding of few letters.
        sys.stdout.reconfigure(errors="replace")
    commands: Any = {command.__name__.lower(): command for command in (Compare, Run, Report, List, Copy)}
    command = tyro.extras.subcommand_cli_from_dict(commands, prog="sb3-ou-explore", args=args)
    sys.path.append(os.getcwd())  # As with `python -m`, the user's own modules are found in the current folder.
    try:
        return 0 if command() else 1
    except (ValueError, OSError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept; the same command with --resume goes on from them.", file=sys.stderr)
        return 130
