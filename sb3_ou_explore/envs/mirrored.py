"""The code that an env's arrays stand in for: each known env and wrapper, and what its ``step`` and ``reset`` call."""

import gymnasium as gym

from sb3_ou_explore.envs.finite import FiniteEnv
from sb3_ou_explore.mirrors import Mirror

_TOY_TEXT, _COMMON = "gymnasium.envs.toy_text", "gymnasium.wrappers.common"
# Classes go by name, because importing rl_zoo3 swaps the TimeLimit class for the whole process.
TIME_LIMITS = f"{_COMMON}:TimeLimit", "rl_zoo3.gym_patches:PatchedTimeLimit"

_WRAPPER_BASE = Mirror("gymnasium.core:Wrapper", "step", "reset")
_ENV_BASE = Mirror("gymnasium.core:Env", "reset")


def _toy_text(module: str, name: str, *helpers: str) -> tuple[Mirror, ...]:
    home = f"{_TOY_TEXT}.{module}"
    return Mirror(f"{home}:{name}", "step", "reset", *helpers), Mirror(home, "categorical_sample"), _ENV_BASE


#: For each class, the mirror of its methods, then those of what they call.
_MIRRORS = {
    mirrors[0].owner: mirrors
    for mirrors in [
        *((Mirror(name, "step", "reset"), _WRAPPER_BASE) for name in TIME_LIMITS),
        (Mirror(f"{_COMMON}:OrderEnforcing", "step", "reset"), _WRAPPER_BASE),
        (Mirror(f"{_COMMON}:PassiveEnvChecker", "step", "reset"),),
        _toy_text("frozen_lake", "FrozenLakeEnv"),
        _toy_text("cliffwalking", "CliffWalkingEnv"),
        _toy_text("taxi", "TaxiEnv", "action_mask", "decode"),
    ]
}
_FINITE = (
    Mirror("sb3_ou_explore.envs.finite:FiniteEnv", "step", "reset", "_count_step"),
    Mirror("sb3_ou_explore.envs.finite", "draw", "action_index"),
    _ENV_BASE,
)


def class_name(layer: gym.Env) -> str:
    return f"{type(layer).__module__}:{type(layer).__qualname__}"


def why_not_mirrored(layer: gym.Env) -> str | None:
    """Why one wrapper, or the env itself, has to be stepped; or None."""
    mirrors = _FINITE if isinstance(layer, FiniteEnv) else _MIRRORS.get(class_name(layer))
    if mirrors is None:
        name = type(layer).__name__
        if isinstance(layer, gym.Wrapper):
            return f"the wrapper {name} must see every step"
        return f"{name} is not known to be a finite MDP"
    methods, *callees = mirrors
    return methods.why(layer) or next(filter(None, (callee.why() for callee in callees)), None)
