"""The study behind ``compare``: its arms, and the command that repeats it."""

from typing import Any

from sb3_ou_explore.studies.plan.commands import joined
from sb3_ou_explore.studies.plan.keys import is_literal
from sb3_ou_explore.studies.plan.names import agent_class, arguments

#: The settings that are about the task or the machine, and so reach every arm that takes them.
COMMON = "gamma", "device", "tensorboard_log"
_WITH_ZOO = "@zoo"


def arms(agent: str, settings: dict[str, Any], add: list[Any]) -> dict[str, dict[str, Any]]:
    """The arms' keys, by name."""
    shared = {key: value for key, value in settings.items() if key not in ("exploration", "exploration_kwargs")}
    rule, tabular = settings.get("exploration", "ou"), agent == "q-learning"
    first: dict[str, Any] = {"agent": agent, "settings": {"exploration": rule} | settings}
    found = {str(getattr(rule, "__name__", rule)): first}
    for name in ("white", "ez", "scout") if tabular else ("white", "ez"):
        found.setdefault(name, {"agent": agent, "settings": shared | {"exploration": name}})
    for given in ["UCBQ" if tabular else "ScoutDQN", *add]:
        if given == agent and not tabular:
            raise ValueError(
                f"add has {given!r}, our own agent, which is compared anyway; for stock's write {given.upper()!r}."
            )
        zoo = isinstance(given, str) and given.endswith(_WITH_ZOO)
        other = given.removesuffix(_WITH_ZOO) if zoo else given
        try:
            cls = agent_class(other)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"add has {given!r}, which cannot be imported ({error}).") from error
        common = {key: value for key, value in settings.items() if key in COMMON and key in arguments(cls)}
        common |= {"use_masking": settings["use_masking"]} if "use_masking" in settings else {}
        if settings.get("policy") == "MlpPolicy" and "policy" in arguments(cls):  # Others may need the policy_kwargs.
            common["policy"] = "MlpPolicy"
        if cls.__name__ == "UCBQ" and common.get("gamma") == 1:  # It has no undiscounted form without a horizon.
            del common["gamma"]
        name = cls.__name__ + _WITH_ZOO * zoo
        if name in found and agent_class(found[name]["agent"]) is not cls:
            name = f"{cls.__module__}:{name}"
        found[name] = {"agent": other, "settings": common, "zoo": zoo}
    return found


def command(env: Any, options: dict[str, Any]) -> str:
    """The command line for these arguments of ``compare``, or the function's name if they hold objects."""
    if not (isinstance(env, str) and is_literal(options)):
        return "compare"
    words = ["sb3-ou-explore", "compare", env]
    for key, value in options.items():
        flag = f"--{key.replace('_', '-')}"
        if isinstance(value, dict):
            value = [f"{name}={item!r}" for name, item in value.items()]
        if isinstance(value, list):
            words += [flag, *value] if value else []
        elif value not in (None, "dqn"):
            words += [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
    return joined(words)
