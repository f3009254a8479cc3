"""Turning a cell's description into objects, and those into envs."""

import ast
import dataclasses
import pkgutil
import sys
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, _find_spec, load_env_creator

from sb3_ou_explore.envs.base import World
from sb3_ou_explore.envs.inspection import layers
from sb3_ou_explore.envs.mirrored import TIME_LIMITS, class_name
from sb3_ou_explore.studies import zoo_settings
from sb3_ou_explore.studies.families import agent_class, family_of
from sb3_ou_explore.studies.recording import game_of, with_wrapper
from sb3_ou_explore.studies.spec import Cell, merge


def resolve(cell: Cell) -> Cell:
    """Replace names by objects. An env id becomes its spec, so workers need not have seen it registered."""
    env = cell.env
    if isinstance(env, str) and ":" in env and env.partition(":")[2].isidentifier():
        env = getattr(import_module(env.partition(":")[0]), env.partition(":")[2], env)  # A class or factory, or an id.
    env = partial(gym.make, loaded(_find_spec(env))) if isinstance(env, str) else env
    wrappers = [_wrapper(wrapper) if isinstance(wrapper, str) else wrapper for wrapper in cell.wrappers]
    agent = agent_class(cell.agent)
    return dataclasses.replace(cell, env=env, agent=agent, wrappers=wrappers, settings=_objects(cell.settings))


def loaded(spec: EnvSpec) -> EnvSpec:
    """``spec`` with the class or function in place of its name, which may mean nothing in another process."""
    creator: Any = spec.entry_point
    creator = load_env_creator(creator) if isinstance(creator, str) else creator
    return dataclasses.replace(spec, entry_point=creator)


def with_zoo(cell: Cell, entry: dict[str, Any]) -> Cell:
    """A resolved cell on top of the zoo's entry: its own keys win, and its wrappers go inside."""
    zoo = zoo_settings.cell_keys(entry)
    return dataclasses.replace(
        cell,
        settings=merge(_objects(zoo["settings"]), cell.settings),
        wrappers=cell.wrappers + zoo["wrappers"],
        n_envs=cell.n_envs or zoo["n_envs"],
        normalize=zoo["normalize"] if cell.normalize is None else cell.normalize,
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


def make_task(cell: Cell, **kwargs: Any) -> gym.Env:
    """The env of a resolved cell with the cell's time limit, which replaces any other, and without its wrappers."""
    env = cell.env(**cell.env_kwargs | kwargs)  # type: ignore[operator]
    if not isinstance(env, gym.Env):
        raise ValueError(f"env makes a {type(env).__name__}; make one Gymnasium env, and no vector env.")
    if not cell.max_episode_steps:
        return env
    for layer in layers(env):
        if class_name(layer) in TIME_LIMITS:
            layer._max_episode_steps = sys.maxsize
        elif isinstance(layer, World):
            layer.step_limit = None
    return with_wrapper(env, gym.wrappers.TimeLimit(game_of(env), cell.max_episode_steps))


def wrap(cell: Cell, env: gym.Env) -> gym.Env:
    """Apply the cell's wrappers, and then those that its agent needs."""
    for wrapper in cell.wrappers:
        env = wrapper(env)
    space: Any = env.observation_space
    keys = list(space.keys() if isinstance(space, gym.spaces.Dict) else range(len(space))) if _has_parts(space) else []
    if 0 < len(kept := [key for key in keys if _is_numeric(space[key])]) < len(keys):
        env = PartsKept(env, kept)
    elif not _is_numeric(space):
        raise ValueError(f"env has the observations {space}, which no agent can take; wrap it to give arrays.")
    return family_of(cell).fit(env)


def make_env(cell: Cell, **kwargs: Any) -> gym.Env:
    """The env as the agent sees it."""
    return wrap(cell, make_task(cell, **kwargs))


class PartsKept(gym.wrappers.FilterObservation):
    """Leaves out the parts of an observation that have no fixed size, such as text."""


def _has_parts(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Dict | gym.spaces.Tuple)


def _is_numeric(space: Any) -> bool:
    if _has_parts(space):
        return all(map(_is_numeric, space.values() if isinstance(space, gym.spaces.Dict) else space))
    return isinstance(space, gym.spaces.Box | gym.spaces.Discrete | gym.spaces.MultiDiscrete | gym.spaces.MultiBinary)


def normalizers(env: gym.Env) -> list[Any]:
    """The wrappers that scale observations by statistics which are as much a part of the agent as its weights."""
    return [layer for layer in layers(env) if isinstance(layer, gym.wrappers.NormalizeObservation)]


def freeze(env: gym.Env, statistics: list[Any]) -> gym.Env:
    """Give each of the env's :func:`normalizers` its ``obs_rms`` from training, and stop it from learning."""
    for layer, moments in zip(normalizers(env), statistics, strict=True):
        layer.obs_rms, layer.update_running_mean = moments, False
    return env
