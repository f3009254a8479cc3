"""Refusing, by name and before any training, what an agent cannot do."""

import difflib
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common import callbacks

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.masks import has_mask_method
from sb3_ou_explore.exploration.rules import RULES
from sb3_ou_explore.mirrors import Mirror

#: What our agents add to the arguments of SB3's.
KEYWORDS = "exploration", "exploration_kwargs", "reward_noise", "compiled", "use_masking"


def check_arguments(agent: Any) -> None:
    """Check the agent's attributes, and give them their plain types."""
    agent.reward_noise = checks.number("reward_noise", agent.reward_noise, 0)
    agent.compiled = checks.flag("compiled", agent.compiled)
    if agent.use_masking is None:
        agent.use_masking = agent.env is not None and has_mask_method(agent.env)
    agent.use_masking = checks.flag("use_masking", agent.use_masking)
    for name in ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction"):
        checks.number(name, getattr(agent, name), 0)
    _refuse_offset(agent.action_space, "action")
    _refuse_offset(agent.observation_space, "observation")
    if agent.reward_noise and agent.replay_buffer_class and issubclass(agent.replay_buffer_class, HerReplayBuffer):
        raise ValueError(
            f"reward_noise={agent.reward_noise} does not work with HerReplayBuffer, which recomputes most rewards "
            "without it; pass reward_noise=0, or add the noise in the env's compute_reward."
        )


def refuse_other_actions(name: str, space: spaces.Space | None) -> None:
    if space is None or isinstance(space, spaces.Discrete):
        return
    ways = {
        spaces.MultiDiscrete: "give each combination a number, with gymnasium.wrappers.TransformAction and "
        "numpy.unravel_index, or use PPO",
        spaces.MultiBinary: "give each combination a number, with gymnasium.wrappers.TransformAction, or use PPO",
        spaces.Box: "pick a few levels with gymnasium.wrappers.DiscretizeAction, or use SAC or PPO",
    }
    way = ways.get(type(space), "give each action a number, with gymnasium.wrappers.TransformAction")
    raise ValueError(f"env has the action space {space}, but {name} takes only a Discrete one; {way}.")


def refuse_misplaced(cls: type, kwargs: dict[str, Any]) -> None:
    """SB3's ``load`` takes any keyword without a word, so a slip in one of ours would be lost."""
    rule_keywords = {name for rule in RULES.values() for name in inspect.signature(rule).parameters}
    known = {name for base in cls.__mro__ for name in inspect.signature(vars(base).get("__init__", id)).parameters}
    for key in kwargs.keys() - known - {"exploration_rate", "exploration_schedule"}:
        if key in rule_keywords:
            raise TypeError(f"{key} is an argument of the rule; pass exploration_kwargs={{{key!r}: {kwargs[key]!r}}}.")
        if close := difflib.get_close_matches(key, KEYWORDS, n=1, cutoff=0.85):
            raise TypeError(f"{key} is an unknown keyword; did you mean {close[0]}?")


def refuse_blind_predict(agent: Any) -> None:
    """For an agent with masks."""
    parameters = inspect.signature(agent.predict).parameters
    if "action_masks" not in parameters and all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
        raise ValueError(
            f"use_masking=True, but {type(agent).__name__}.predict takes no action_masks; add that argument and "
            "pass it on, or remove the override."
        )


def refuse_blind_evaluation(callback: Any) -> None:
    """For an agent whose ``predict`` needs masks, which SB3's evaluation would not pass, maybe hours from now."""
    evaluation = Mirror(callbacks.EvalCallback, "_on_step")
    for each in _nested(callback):
        is_stock = isinstance(each, callbacks.EvalCallback) and not evaluation.changed(each)
        if is_stock and each.eval_freq > 0 and not Mirror(callbacks, "evaluate_policy").changed():
            raise ValueError(
                f"use_masking=True, but callback={type(each).__name__} evaluates without masks; use "
                "sb3_contrib.common.maskable.callbacks.MaskableEvalCallback, which takes the same arguments."
            )


def _nested(callback: Any) -> Iterator[Any]:
    if isinstance(callback, list | callbacks.CallbackList):
        for each in callback if isinstance(callback, list) else callback.callbacks:
            yield from _nested(each)
    elif isinstance(callback, callbacks.EventCallback):
        yield from (callback, *_nested(callback.callback))


def _refuse_offset(space: spaces.Space, kind: str) -> None:
    for part in space.values() if isinstance(space, spaces.Dict) else [space]:
        if np.any(getattr(part, "start", 0)):
            raise ValueError(
                f"env has the {kind} space {part}, but SB3's networks count from 0; shift it to start at 0 with "
                f"gymnasium.wrappers.Transform{kind.title()}."
            )
