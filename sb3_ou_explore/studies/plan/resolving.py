"""Turning the names in a setup into objects."""

import ast
import dataclasses
import pkgutil
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, _find_spec, load_env_creator

from sb3_ou_explore.studies import zoo_settings
from sb3_ou_explore.studies.plan.names import agent_class
from sb3_ou_explore.studies.plan.setup import Setup, merge


def resolve(setup: Setup) -> Setup:
    """Replace names by objects. An env id becomes its spec, so workers need not have seen it registered."""
    env = setup.env
    if isinstance(env, str) and ":" in env and env.partition(":")[2].isidentifier():
        env = getattr(import_module(env.partition(":")[0]), env.partition(":")[2], env)  # A class or factory, or an id.
    env = partial(gym.make, loaded(_find_spec(env))) if isinstance(env, str) else env
    wrappers = [_wrapper(wrapper) if isinstance(wrapper, str) else wrapper for wrapper in setup.wrappers]
    agent = agent_class(setup.agent)
    return dataclasses.replace(setup, env=env, agent=agent, wrappers=wrappers, settings=_objects(setup.settings))


def loaded(spec: EnvSpec) -> EnvSpec:
    """``spec`` with the class or function in place of its name, which may mean nothing in another process."""
    creator: Any = spec.entry_point
    creator = load_env_creator(creator) if isinstance(creator, str) else creator
    return dataclasses.replace(spec, entry_point=creator)


def with_zoo(setup: Setup, entry: dict[str, Any]) -> Setup:
    """A resolved setup on top of the zoo's entry: its own keys win, and its wrappers go inside."""
    zoo = zoo_settings.setup_keys(entry)
    return dataclasses.replace(
        setup,
        settings=merge(_objects(zoo["settings"]), setup.settings),
        wrappers=setup.wrappers + zoo["wrappers"],
        n_envs=setup.n_envs or zoo["n_envs"],
        normalize=zoo["normalize"] if setup.normalize is None else setup.normalize,
    )


def _wrapper(text: str) -> Any:
    """Read ``module:Class`` or ``module:Class(arguments)``, whose arguments are literals."""
    name, bracket, rest = text.partition("(")
    try:
        call: Any = ast.parse(f"f({rest if bracket else ')'}", mode="eval").body
        kwargs = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        if call.args:
            raise ValueError
    except (SyntaxError, ValueError, AttributeError):
        raise ValueError(f"The wrapper {text!r} is not valid; write it as 'module:Class(name=value)'.") from None
    return partial(pkgutil.resolve_name(name.strip()), **kwargs)


def _objects(settings: dict[str, Any]) -> dict[str, Any]:
    resolved = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            value = _objects(value)
        elif isinstance(value, str) and (
            key.endswith(("_fn", "_class")) or (key in ("exploration", "policy") and ":" in value)
        ):
            value = pkgutil.resolve_name(value)
        elif key == "train_freq" and isinstance(value, list):
            value = tuple(value)
        resolved[key] = value
    return resolved
