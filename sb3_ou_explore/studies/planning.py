"""Checking a study before it runs, and giving each of its cells a key."""

import ast
import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import gymnasium as gym

from sb3_ou_explore.envs.inspection import layers
from sb3_ou_explore.exploration.masks import has_mask_method
from sb3_ou_explore.studies import building, exact, parcel, reads, sources, zoo_settings
from sb3_ou_explore.studies.families import family_of
from sb3_ou_explore.studies.fingerprint import Fingerprint
from sb3_ou_explore.studies.isolation import isolated
from sb3_ou_explore.studies.parcel import Parcel
from sb3_ou_explore.studies.sources import digest
from sb3_ou_explore.studies.spec import Cell, Study


def prepare(study: Study) -> tuple[dict[str, Any], dict[str, Parcel]]:
    """Build every cell's env and agent once, so that bad input fails now. Return the settings, and parcels by key.

    No env is stepped here, where a crash would take the study with it.
    """
    resolved, prints, thresholds, entries, parcels = {}, {}, {}, [], {}
    for place, given in study.cells.items():  # All of them first, before making an env changes any variable.
        with _blamed(*place):
            resolved[place] = building.resolve(given)
            prints[place] = parcel.fingerprint(resolved[place])
        found, _ = prints[place]
        for cached in found.caches:  # What they hold is in no key, and may come from a file that has changed.
            cached.cache_clear()
    envs = digest(
        [[found.modules, cell["env"], cell["env_kwargs"], cell["wrappers"]] for found, cell in prints.values()]
    )
    for (task, arm), cell in resolved.items():
        (found, description), given = prints[task, arm], study.cells[task, arm]
        parts = {name: value for name, value in found.parts.items() if name not in found.local}
        with _blamed(task, arm), isolated(0), reads.watching(envs):
            if task not in thresholds:
                thresholds[task] = exact.threshold(cell)
            if cell.stop_when_solved and thresholds[task] is None:
                raise ValueError("stop_when_solved needs a threshold; give solved.")
            cell, notes = _with_zoo(dataclasses.replace(cell, solved=thresholds[task]))
            facts, made, registered = _tried(cell, given)
        # A factory may reach code through the registry, where the cell does not lead.
        description |= {"made": found.describe([made, registered, cell.settings, cell.n_envs, cell.normalize])}
        description |= {"solved": cell.solved if cell.stop_when_solved else None}
        _refuse_stale(found.modules | reads.imported(envs))
        key = digest(
            [description, parcel.as_at_first(found.parts, envs), found.modules, found.context, sources.versions()]
        )
        parcels[key] = Parcel(key, cell, registered, parts, found.modules, envs, found.paths, found.imports_by_name)
        entry = {"task": task, "arm": arm, "key": key, **Fingerprint().describe(vars(given)), **facts}
        entry |= {"seeds": len(study.seeds[task, arm])}
        entries.append(entry | {"solved": cell.solved, "notes": notes + facts["notes"]})
    for each in parcels.values():
        each.note_state()
    most = max(study.seeds.values(), key=len)
    seeds = {"first_seed": most.start, "seeds": len(most)}
    return {"name": study.name, **seeds, "versions": sources.versions(), "cells": entries}, parcels


@contextmanager
def _blamed(task: str, arm: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise ValueError(f"Task {task!r}, arm {arm!r}: {cause if ' ' in cause else repr(error)}") from error


def _refuse_stale(modules: dict[str, str | None]) -> None:
    for name, loaded in modules.items():
        if sources.file_digest(file := str(sources.own_file(name))) not in (loaded, None):
            raise ValueError(f"{file} has changed since it was imported; importlib.reload({name}), or restart Python.")


def _with_zoo(cell: Cell) -> tuple[Cell, list[str]]:
    if not cell.zoo:
        return cell, []
    with closing(building.make_task(cell)) as env:
        entry = zoo_settings.entry(cell.agent, env.unwrapped.spec)
    if entry is None:
        return cell, ["rl-zoo3 has no settings for this env, so the algorithm's own defaults were used"]
    return building.with_zoo(cell, entry), []


def _tried(cell: Cell, given: Cell) -> tuple[dict[str, Any], list[type], Any]:
    """Build the agent. Return what the report says of it, the classes of its env, and the env's registry entry."""
    family, notes = family_of(cell), []
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The env has action_masks")  # The report has its own note.
        task = building.make_task(cell)
        env = stack.enter_context(building.wrap(cell, task))
        more = [stack.enter_context(building.make_env(cell)) for _ in range((cell.n_envs or 1) - 1)]
        agent, settings = family.build([env, *more], 0), family.settings(env)
        if reason := getattr(agent, "why_not_compiled", lambda: None)():
            notes.append(f"trained without the compiled route, since {reason.rstrip('.')}")
        if has_mask_method(env) and not family.uses_masks(env):
            notes.append("the env has action_masks(), which went unused, so illegal actions were taken")
    for layer in layers(env):
        if isinstance(layer, building.PartsKept):
            kept = ", ".join(map(str, layer.filter_keys))
            notes.append(f"only these parts of the observation were used, since no agent takes the others: {kept}")
    spec = gym.registry.get(getattr(env.unwrapped.spec, "id", ""))
    plain_env = isinstance(given.env, str) and spec and env is task and not cell.max_episode_steps
    facts = {
        "class": f"{cell.agent.__module__}:{cell.agent.__qualname__}",
        "checkpoints": cell.checkpoints(),
        "learning_starts": getattr(agent, "learning_starts", getattr(agent, "n_steps", 0) * (cell.n_envs or 1)),
        "notes": notes,
        # For the lines that train it afresh, where a few plain ones can.
        "plain_env": repr(given.env_kwargs) if plain_env and is_literal(given.env_kwargs) else None,
        "plain_settings": repr(settings) if is_literal(settings) and not (more or cell.normalize) else None,
    }
    return facts, [type(layer) for layer in layers(env)], spec and building.loaded(spec)


def is_literal(value: Any) -> bool:
    """Whether ``repr(value)`` is Python text for it."""
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False
