"""Agents by name, and what a study needs of each family of them."""

import inspect
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.envs.inspection import why_no_mdp
from sb3_ou_explore.exploration.masks import has_mask_method
from sb3_ou_explore.studies.recording import Log
from sb3_ou_explore.studies.spec import Cell
from sb3_ou_explore.tabular.agent import TabularAgent

_OURS = {"dqn": "OUDQN", "qrdqn": "OUQRDQN", "scoutdqn": "ScoutDQN", "q-learning": "QLearning", "ucbq": "UCBQ"}
#: Scores the agent at a checkpoint, and says whether to train on.
Score = Callable[[], bool]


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


class Family(ABC):
    """Builds, trains, saves and loads the agent of a resolved cell."""

    #: The saved agent's file name.
    FILE: ClassVar[str]

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def fit(self, env: gym.Env) -> gym.Env:
        """``env`` in a form that the agent can take."""
        return env

    def settings(self, env: gym.Env) -> dict[str, Any]:
        """The constructor's keywords for ``env``, checked. They are a copy, since SB3 writes into its dicts."""
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise ValueError(f"env has the actions {env.action_space}; choose an env with a Discrete action space.")
        valid = arguments(self.cell.agent)
        checks.known_keys("settings", self.cell.settings, list(dict.fromkeys([*valid, "use_masking"])))
        settings = _copied(self.cell.settings) | ({"use_masking": True} if self.uses_masks(env) else {})
        return {key: value for key, value in settings.items() if key in valid}

    def uses_masks(self, env: gym.Env) -> bool:
        """Whether the agent is to keep to legal actions: by default, if the env has ``action_masks()``."""
        given = self.cell.settings.get("use_masking")
        return has_mask_method(env) if given is None else checks.flag("use_masking", given)

    def keeps_records(self, env: gym.Env) -> bool:
        """Whether the agent records its own episodes and visits on ``env``, which then goes without our wrappers."""
        return False

    def seen_by(self, agent: Any, observations: Any) -> Any:
        """A batch of the env's observations as the agent gets them in training."""
        return observations

    def record(self, agent: Any, figures: dict[str, float]) -> None:  # noqa: B027
        """Add an evaluation's figures to the agent's own log, if it has one."""

    def make_room(self) -> None:  # noqa: B027
        """Free what earlier runs have left in memory, before this one's clocks start."""

    @abstractmethod
    def build(self, envs: list[gym.Env], seed: int | None) -> Any:
        """The agent, untrained, on the cell's number of envs."""

    @abstractmethod
    def train(self, agent: Any, log: Log, score: Score, name: str) -> None:
        """Train for the cell's length, calling ``score`` at each checkpoint. ``name`` is for TensorBoard."""

    def save(self, agent: Any, path: Path) -> None:
        agent.save(path)

    def load(self, path: Path, **kwargs: Any) -> Any:
        return self.cell.agent.load(path, **kwargs)


class Tabular(Family):
    FILE = "model.npz"

    def keeps_records(self, env: gym.Env) -> bool:
        # Any wrapper of ours would keep it from its compiled loop.
        return not why_no_mdp(env, masked=self.uses_masks(env))

    def build(self, envs: list[gym.Env], seed: int | None) -> Any:
        if len(envs) > 1 or self.cell.normalize:
            raise ValueError("n_envs and normalize are for SB3's algorithms; leave them out for a tabular agent.")
        return self.cell.agent(envs[0], seed=seed, **self.settings(envs[0]))

    def train(self, agent: Any, log: Log, score: Score, name: str) -> None:
        cell = self.cell
        agent.learn(cell.timesteps, lambda _: score(), total_episodes=cell.episodes, callback_at=cell.checkpoints())

    def load(self, path: Path, **kwargs: Any) -> Any:
        rule = self.cell.settings.get("exploration")  # A user's own rule is not in the file.
        return super().load(path, **({"exploration": rule} if isinstance(rule, type) else {}) | kwargs)


def family_of(cell: Cell) -> Family:
    """The adapter for a resolved cell."""
    if isinstance(cell.agent, type) and issubclass(cell.agent, TabularAgent):
        return Tabular(cell)
    from sb3_ou_explore.studies.sb3 import SB3  # Only now, since it imports torch.

    return SB3(cell)


def _copied(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: _copied(value) if isinstance(value, dict) else value for key, value in settings.items()}
