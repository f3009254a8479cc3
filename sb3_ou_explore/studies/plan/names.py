"""Agents by name, and the names of their arguments."""

import inspect
import pkgutil
from importlib import import_module

from sb3_ou_explore import checks

_OURS = {"dqn": "OUDQN", "qrdqn": "OUQRDQN", "scoutdqn": "ScoutDQN", "q-learning": "QLearning", "ucbq": "UCBQ"}


def agent_class(name: str | type) -> type:
    """The class that a study's ``agent`` names. Only case tells "dqn" and "qrdqn", ours, from stock's."""
    if isinstance(name, type):
        return name
    if ":" in name:
        return pkgutil.resolve_name(name)
    homes = dict.fromkeys(_OURS.values(), "sb3_ou_explore")
    if name not in _OURS and name not in homes:
        for package in ("stable_baselines3", "sb3_contrib"):
            homes |= {known: package for known in import_module(package).__all__ if known[0].isupper()}
        del homes["HerReplayBuffer"]
    by_lower_case = {known.lower(): known for known in homes} | _OURS
    ambiguous = name.lower() in ("dqn", "qrdqn") and not name.islower()
    known = name if name in homes else None if ambiguous else by_lower_case.get(name.lower())
    if known is None:
        checks.choice("agent", name, [*_OURS, *list(homes)[len(_OURS) :], "module:Class"])
    return pkgutil.resolve_name(f"{homes[str(known)]}:{known}")


def arguments(agent: type) -> list[str]:
    """The constructor's keywords that ``settings`` may hold, with those that it passes on to its bases."""
    names: dict[str, None] = {}
    for base in agent.__mro__[:-1]:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            names |= dict.fromkeys(p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
            if all(p.kind is not p.VAR_KEYWORD for p in parameters):
                break
    return [name for name in names if name not in ("env", "seed") and name[0] != "_"]
