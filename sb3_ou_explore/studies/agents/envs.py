"""Making a setup's env."""

import sys
from typing import Any

import gymnasium as gym

from sb3_ou_explore.envs.base import World
from sb3_ou_explore.envs.inspection import layers
from sb3_ou_explore.envs.mirrored import TIME_LIMITS, class_name
from sb3_ou_explore.studies.agents.recording import game_of, with_wrapper
from sb3_ou_explore.studies.plan.setup import Setup


def make_task(setup: Setup, **kwargs: Any) -> gym.Env:
    """The env of a resolved setup with the setup's time limit, which replaces any other, and without its wrappers."""
    env = setup.env(**setup.env_kwargs | kwargs)  # type: ignore[operator]
    if not isinstance(env, gym.Env):
        raise ValueError(f"env makes a {type(env).__name__}; make one Gymnasium env, and no vector env.")
    if not setup.max_episode_steps:
        return env
    for layer in layers(env):
        if class_name(layer) in TIME_LIMITS:
            layer._max_episode_steps = sys.maxsize
        elif isinstance(layer, World):
            layer.step_limit = None
    return with_wrapper(env, gym.wrappers.TimeLimit(game_of(env), setup.max_episode_steps))


def numeric(env: gym.Env) -> gym.Env:
    """``env`` without the parts of its observations that no agent can take."""
    space: Any = env.observation_space
    keys = list(space.keys() if isinstance(space, gym.spaces.Dict) else range(len(space))) if _has_parts(space) else []
    if 0 < len(kept := [key for key in keys if _is_numeric(space[key])]) < len(keys):
        env = PartsKept(env, kept)
    elif not _is_numeric(space):
        raise ValueError(f"env has the observations {space}, which no agent can take; wrap it to give arrays.")
    return env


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
