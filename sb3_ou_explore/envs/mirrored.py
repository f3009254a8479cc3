"""The code that an env's arrays stand in for: each known env and wrapper, and what its ``step`` and ``reset`` call."""

import sys

import gymnasium as gym

from sb3_ou_explore.envs import finite
from sb3_ou_explore.mirrors import Mirror

_TOY_TEXT, _COMMON = "gymnasium.envs.toy_text", "gymnasium.wrappers.common"
# Classes go by name, because importing rl_zoo3 swaps the TimeLimit class for the whole process.
TIME_LIMITS = f"{_COMMON}:TimeLimit", "rl_zoo3.gym_patches:PatchedTimeLimit"
_WRAPPERS = *TIME_LIMITS, f"{_COMMON}:OrderEnforcing", f"{_COMMON}:PassiveEnvChecker"
#: Each with the methods that matter besides ``step`` and ``reset``.
_TOY_ENVS = {
    f"{_TOY_TEXT}.frozen_lake:FrozenLakeEnv": (),
    f"{_TOY_TEXT}.cliffwalking:CliffWalkingEnv": (),
    f"{_TOY_TEXT}.taxi:TaxiEnv": ("action_mask", "decode"),
}


def class_name(layer: gym.Env) -> str:
    return f"{type(layer).__module__}:{type(layer).__qualname__}"


def why_not_mirrored(layer: gym.Env) -> str | None:
    """Why one wrapper, or the env itself, has to be stepped; or None."""
    kind, name = type(layer), class_name(layer)
    if isinstance(layer, finite.FiniteEnv):
        methods = Mirror(finite.FiniteEnv, "step", "reset", "_count_step")
        callees = [Mirror(finite, "draw", "action_index"), Mirror(gym.Env, "reset")]
    elif name in _TOY_ENVS:
        methods = Mirror(kind, "step", "reset", *_TOY_ENVS[name])
        callees = [Mirror(sys.modules[kind.__module__], "categorical_sample"), Mirror(gym.Env, "reset")]
    elif name in _WRAPPERS:
        methods, callees = Mirror(kind, "step", "reset"), [Mirror(gym.Wrapper, "step", "reset")]
    elif isinstance(layer, gym.Wrapper):
        return f"the wrapper {kind.__name__} must see every step"
    else:
        return f"{kind.__name__} is not known to be a finite MDP"
    changed = methods.changed(layer) or next(filter(None, map(Mirror.changed, callees)), None)
    return changed and f"{changed} is not the code that the compiled route mirrors"
