"""Checking a study before it runs, and giving each of its setups a key."""

import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import gymnasium as gym

from sb3_ou_explore.envs.inspection import layers
from sb3_ou_explore.exploration.masks import has_mask_method
from sb3_ou_explore.studies import zoo_settings
from sb3_ou_explore.studies.agents.choosing import adapter_of
from sb3_ou_explore.studies.agents.envs import PartsKept, make_task
from sb3_ou_explore.studies.plan import resolving
from sb3_ou_explore.studies.plan.keys import Describer, is_literal, key_of
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.plan.spec import Study
from sb3_ou_explore.studies.plan.versions import versions
from sb3_ou_explore.studies.run.workers import Prepared
from sb3_ou_explore.studies.score import exact
from sb3_ou_explore.studies.score.isolation import isolated


def prepare(study: Study) -> tuple[dict[str, Any], dict[str, Prepared]]:
    """Build each setup's env and agent once, so that bad input fails now. Return the settings, and the setups by key.

    No env is stepped here, where a crash would take the study with it.
    """
    thresholds, entries, prepared = {}, [], {}
    for (task, arm), given in study.setups.items():
        with _blamed(task, arm), isolated(0):
            setup = resolving.resolve(given)
            if task not in thresholds:
                thresholds[task] = exact.threshold(setup)
            if setup.stop_when_solved and thresholds[task] is None:
                raise ValueError("stop_when_solved needs a threshold; give solved.")
            setup, tuned = dataclasses.replace(setup, solved=thresholds[task]), _zoo_entry(setup)
            whole = resolving.with_zoo(setup, tuned) if tuned else setup
            facts, classes, registered = _tried(whole, given)
            key, own = key_of(setup, (task, arm), [tuned, classes])
        if setup.zoo and not tuned:
            facts["notes"].insert(0, "rl-zoo3 has no settings for this env, so the algorithm's own defaults were used")
        prepared[key] = Prepared(whole, registered, own)
        entry = {"task": task, "arm": arm, "key": key, **Describer()(vars(given)), **facts}
        entries.append(entry | {"seeds": len(study.seeds[task, arm]), "solved": setup.solved})
    most = max(study.seeds.values(), key=len)
    seeds = {"first_seed": most.start, "seeds": len(most)}
    return {"name": study.name, **seeds, "versions": versions(), "cells": entries}, prepared


@contextmanager
def _blamed(task: str, arm: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise ValueError(f"Task {task!r}, arm {arm!r}: {cause if ' ' in cause else repr(error)}") from error


def _zoo_entry(setup: Setup) -> dict[str, Any] | None:
    if not setup.zoo:
        return None
    with closing(make_task(setup)) as env:
        return zoo_settings.entry(setup.agent, env.unwrapped.spec)


def _tried(setup: Setup, given: Setup) -> tuple[dict[str, Any], list[type], Any]:
    """Build the agent. Return what the report says of it, the classes of its env, and the env's registry entry."""
    adapter = adapter_of(setup)
    notes = adapter.notes()
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The env has action_masks")  # The report has its own note.
        task = make_task(setup)
        env = stack.enter_context(adapter.wrap(task))
        more = [stack.enter_context(adapter.make_env()) for _ in range((setup.n_envs or 1) - 1)]
        agent, settings = adapter.build([env, *more], 0), adapter.settings(env)
        if reason := getattr(agent, "why_not_compiled", lambda: None)():
            notes.append(f"trained without the compiled route, since {reason.rstrip('.')}")
        if has_mask_method(env) and not adapter.uses_masks(env):
            notes.append("the env has action_masks(), which went unused, so illegal actions were taken")
    for layer in layers(env):
        if isinstance(layer, PartsKept):
            kept = ", ".join(map(str, layer.filter_keys))
            notes.append(f"only these parts of the observation were used, since no agent takes the others: {kept}")
    spec = gym.registry.get(getattr(env.unwrapped.spec, "id", ""))
    plain_env = isinstance(given.env, str) and spec and env is task and not setup.max_episode_steps
    facts = {
        "class": f"{setup.agent.__module__}:{setup.agent.__qualname__}",
        "checkpoints": setup.checkpoints(),
        "learning_starts": getattr(agent, "learning_starts", getattr(agent, "n_steps", 0) * (setup.n_envs or 1)),
        "notes": notes,
        # For the lines that train it afresh, where a few plain ones can.
        "plain_env": repr(given.env_kwargs) if plain_env and is_literal(given.env_kwargs) else None,
        "plain_settings": repr(settings) if is_literal(settings) and not (more or setup.normalize) else None,
    }
    return facts, [type(layer) for layer in layers(env)], spec and resolving.loaded(spec)
