"""Turning a cell's description into an env and an agent."""

import ast
import dataclasses
import inspect
import pkgutil
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.envs.finite import FiniteEnv
from sb3_ou_explore.studies.spec import DEEP_AGENTS, Cell

_AGENTS = {"dqn": "OUDQN", "qrdqn": "OUQRDQN", "q-learning": "QLearning", "ucbq": "UCBQ"}
#: SB3's whole-number settings, and the least value of each.
_COUNTS = {"gradient_steps": -1, "learning_starts": 0} | dict.fromkeys(
    ("batch_size", "buffer_size", "n_steps", "target_update_interval", "train_freq"), 1
)


def resolve(cell: Cell) -> Cell:
    """Replace names by objects. An env id becomes its spec, so workers need not have seen it registered."""
    env = cell.env
    if isinstance(env, str) and ":" in env and env.partition(":")[2].isidentifier():
        env = getattr(import_module(env.partition(":")[0]), env.partition(":")[2], env)  # A class or factory, or an id.
    if isinstance(env, str):
        with gym.make(env, **cell.env_kwargs) as made:
            spec: Any = made.spec
        env = partial(
            gym.make, dataclasses.replace(spec, max_episode_steps=cell.max_episode_steps or spec.max_episode_steps)
        )
    else:
        env = partial(env, **cell.env_kwargs)
    wrappers = [_wrapper(wrapper) if isinstance(wrapper, str) else wrapper for wrapper in cell.wrappers]
    return dataclasses.replace(cell, env=env, wrappers=wrappers, settings=_objects(cell.settings))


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


def wrap(cell: Cell, env: gym.Env) -> gym.Env:
    """Apply the cell's time limit and wrappers."""
    if cell.max_episode_steps:
        if isinstance(env.unwrapped, FiniteEnv):
            env.unwrapped.step_limit = cell.max_episode_steps
        env = gym.wrappers.TimeLimit(env, cell.max_episode_steps)
    for wrapper in cell.wrappers:
        env = wrapper(env)
    if cell.agent in DEEP_AGENTS and isinstance(env.observation_space, gym.spaces.Tuple):
        env = gym.wrappers.FlattenObservation(env)  # SB3 takes no Tuple.
    return env


def make_agent(cell: Cell, env: gym.Env, seed: int) -> Any:
    """The cell's agent on ``env``."""
    if not isinstance(env.action_space, gym.spaces.Discrete):
        raise ValueError(f"env has the actions {env.action_space}; choose an env with a Discrete action space.")
    agent_class = pkgutil.resolve_name(f"sb3_ou_explore:{_AGENTS[cell.agent]}")
    valid = [
        name for name in inspect.signature(agent_class).parameters if name not in ("env", "seed") and name[0] != "_"
    ]
    checks.known_keys("settings", cell.settings, valid)
    settings = _copied(cell.settings)
    if cell.agent in DEEP_AGENTS:
        # SB3 does not check these, so a slip would fail, or train nothing, only once the runs are under way.
        for name in settings.keys() & _COUNTS.keys():
            if isinstance(settings[name], tuple):
                checks.integer(name, settings[name][0], 1)
            else:
                settings[name] = checks.integer(name, settings[name], _COUNTS[name])
        for name in settings.keys() & {"gamma", "tau"}:
            checks.number(name, settings[name], 0, 1)
        if settings.get("max_grad_norm", 0) is not None or cell.agent == "dqn":
            checks.number("max_grad_norm", settings.get("max_grad_norm", 0), 0)
        settings.setdefault(
            "policy", "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else "MlpPolicy"
        )
    return agent_class(env=env, seed=seed, **settings)


def _copied(settings: dict[str, Any]) -> dict[str, Any]:
    """SB3 writes into the dicts that it is given."""
    return {key: _copied(value) if isinstance(value, dict) else value for key, value in settings.items()}
