"""What can be known about a Gymnasium env without stepping it: its arrays and its step limit."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from sb3_ou_explore.envs.base import World
from sb3_ou_explore.envs.finite import FiniteEnv
from sb3_ou_explore.mdp.arrays import FiniteMDP

# By name, because importing rl_zoo3 swaps the TimeLimit class for the whole process.
_TIME_LIMITS = {"gymnasium.wrappers.common.TimeLimit", "rl_zoo3.gym_patches.PatchedTimeLimit"}
_TRANSPARENT = _TIME_LIMITS | {f"gymnasium.wrappers.common.{name}" for name in ("OrderEnforcing", "PassiveEnvChecker")}
_converted: WeakKeyDictionary[gym.Env, tuple[Any, FiniteMDP]] = WeakKeyDictionary()


def step_limit(env: gym.Env) -> int | None:
    """The step at which ``env`` is known to truncate an episode, or None."""
    limits = [layer._max_episode_steps for layer in layers(env) if _class_name(layer) in _TIME_LIMITS]
    if isinstance(env.unwrapped, World):
        limits.append(env.unwrapped.step_limit)
    return min(filter(None, limits), default=None)


def why_no_mdp(env: gym.Env) -> str | None:
    """Why arrays cannot stand in for ``env``, or None if they are exactly its behaviour."""
    *wrappers, core = stack = list(layers(env))
    for wrapper in wrappers:
        if _class_name(wrapper) not in _TRANSPARENT:
            return f"the wrapper {type(wrapper).__name__} must see every step"
    if any("step" in vars(layer) or "reset" in vars(layer) for layer in stack):
        return "the env's step or reset was replaced"
    plays_arrays = type(core).step is FiniteEnv.step and type(core).reset is FiniteEnv.reset
    if not plays_arrays and type(core) not in (CliffWalkingEnv, FrozenLakeEnv, TaxiEnv):
        return f"{type(core).__name__} is not known to be a finite MDP"
    if getattr(core, "fickle_passenger", False):
        return "Taxi's fickle passenger is not in its transition table"
    if core.render_mode == "human":
        return "the env draws every step"
    return None


def mdp_of(env: gym.Env) -> FiniteMDP:
    """The arrays of one of our worlds, or of FrozenLake, CliffWalking or Taxi, under ``gym.make``'s own wrappers."""
    if reason := why_no_mdp(env):
        raise ValueError(f"env has no exact arrays: {reason}. Pass a FiniteEnv, or a toy-text env without wrappers.")
    core: Any = env.unwrapped
    if isinstance(core, FiniteEnv):
        return core.mdp
    # People edit env.P to change a task, so a conversion is reused only while the table is unchanged.
    start = core.initial_state_distrib.tolist()
    if core not in _converted or _converted[core][0] != (core.P, start):
        table = {state: {action: list(row) for action, row in rows.items()} for state, rows in core.P.items()}
        _converted[core] = (table, start), _from_table(table, start, int(core.action_space.n))
    return _converted[core][1]


def _from_table(table: dict[int, dict[int, list[Any]]], start: list[float], n_actions: int) -> FiniteMDP:
    rows = [table[state][action] for state in range(len(table)) for action in range(n_actions)]
    width = max(map(len, rows))
    padded = np.array([row + [(0, 0, 0, False)] * (width - len(row)) for row in rows], float)
    probabilities, next_states, rewards, terminated = np.moveaxis(padded.reshape(-1, n_actions, width, 4), -1, 0)
    return FiniteMDP(next_states, probabilities, rewards, terminated, start)


def layers(env: gym.Env) -> Iterator[Any]:
    """Each wrapper from the outside in, then the env itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _class_name(layer: gym.Env) -> str:
    return f"{type(layer).__module__}.{type(layer).__qualname__}"
