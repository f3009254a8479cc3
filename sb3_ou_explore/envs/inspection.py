"""What can be known about a Gymnasium env without stepping it: its arrays and its step limit."""

import copy
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import TaxiEnv

from sb3_ou_explore.envs.base import World
from sb3_ou_explore.envs.finite import FiniteEnv
from sb3_ou_explore.envs.mirrored import TIME_LIMITS, class_name, why_not_mirrored
from sb3_ou_explore.mdp.arrays import FiniteMDP
from sb3_ou_explore.mirrors import is_newer

#: On a release of Gymnasium that we have not tested, an env has to follow its table for this many random steps.
TRIAL_STEPS = 300

_converted: WeakKeyDictionary[gym.Env, tuple[Any, FiniteMDP]] = WeakKeyDictionary()
_masks: WeakKeyDictionary[gym.Env, tuple[Any, np.ndarray]] = WeakKeyDictionary()


def step_limit(env: gym.Env) -> int | None:
    """The step at which ``env`` is known to truncate an episode, or None."""
    limits = [layer._max_episode_steps for layer in layers(env) if class_name(layer) in TIME_LIMITS]
    if isinstance(env.unwrapped, World):
        limits.append(env.unwrapped.step_limit)
    return min(filter(None, limits), default=None)


def why_no_mdp(env: gym.Env, masked: bool = False) -> str | None:
    """Why arrays cannot stand in for ``env``, or None if they are exactly its behaviour.

    :param masked: They have to give its legal actions too.
    """
    for layer in layers(env):
        if reason := why_not_mirrored(layer):
            return reason
    core = env.unwrapped
    if getattr(core, "fickle_passenger", False):
        return "Taxi's fickle passenger is not in its transition table"
    if core.render_mode == "human":
        return "the env draws every step"
    if not isinstance(core, FiniteEnv) and is_newer("gymnasium") and not _follows_table(core):
        return f"in gymnasium {gym.__version__} the env does not follow its transition table"
    if masked and (env.has_wrapper_attr("action_masks") or not isinstance(core, TaxiEnv)):
        return "the env's masks have to be read at every step"
    return None


def _follows_table(core: Any) -> bool:
    trial, ended = copy.copy(core), True
    trial.np_random = np.random.default_rng(0)
    for action in trial.np_random.integers(core.action_space.n, size=TRIAL_STEPS).tolist():
        if ended:
            state, _ = trial.reset()
        reached, reward, ended, truncated, _ = trial.step(action)
        if truncated or (reached, reward, ended) not in [tuple(row[1:]) for row in core.P[state][action] if row[0]]:
            return False
        state = reached
    return True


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


def masks_of(env: gym.Env) -> np.ndarray:
    """Taxi's ``info["action_mask"]`` in every state, as booleans of shape (states, actions)."""
    if reason := why_no_mdp(env, masked=True):
        raise ValueError(f"env has no table of legal actions: {reason}. Pass Taxi without wrappers.")
    core: Any = env.unwrapped
    town = core.desc.tobytes(), list(core.locs)
    if core not in _masks or _masks[core][0] != town:
        masks = np.array([core.action_mask(state) for state in range(len(core.P))], bool)
        masks.flags.writeable = False
        _masks[core] = town, masks
    return _masks[core][1]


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
