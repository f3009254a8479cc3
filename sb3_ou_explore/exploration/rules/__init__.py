"""The built-in exploration rules, and building one from an agent's arguments."""

import inspect
from collections.abc import Mapping
from typing import Any

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.rule import Rule
from sb3_ou_explore.exploration.rules.ez import EZRule
from sb3_ou_explore.exploration.rules.han import HanRule
from sb3_ou_explore.exploration.rules.ou import OURule
from sb3_ou_explore.exploration.rules.scout import ScoutRule
from sb3_ou_explore.exploration.rules.white import WhiteRule

RULES: dict[str, type[Rule]] = {"ou": OURule, "han": HanRule, "white": WhiteRule, "ez": EZRule, "scout": ScoutRule}


def make_rule(exploration: str | type[Rule], exploration_kwargs: Mapping[str, Any] | None = None) -> Rule:
    """Build the rule that an agent's ``exploration`` and ``exploration_kwargs`` describe."""
    rule_class = RULES.get(exploration) if isinstance(exploration, str) else exploration
    if not (isinstance(rule_class, type) and issubclass(rule_class, Rule)):
        names = ", ".join(f'"{name}"' for name in RULES)
        raise ValueError(f"exploration={exploration!r} is unknown; choose {names}, or pass a subclass of Rule.")
    kwargs = {} if exploration_kwargs is None else exploration_kwargs
    if not isinstance(kwargs, Mapping):
        raise ValueError(f"exploration_kwargs={kwargs!r} is not valid; pass a dict, such as {{'theta': 0.1}}.")
    parameters = inspect.signature(rule_class).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        checks.known_keys(f"exploration_kwargs for {rule_name(exploration)!r}", kwargs, list(parameters))
    return rule_class(**kwargs)


def rule_name(exploration: str | type[Rule]) -> str:
    """A built-in rule's name, or the name of a user's class."""
    if isinstance(exploration, str):
        return exploration
    return next((name for name, known in RULES.items() if known is exploration), exploration.__qualname__)
