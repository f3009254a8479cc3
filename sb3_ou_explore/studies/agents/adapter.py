"""What a study needs of each kind of agent."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.masks import has_mask_method
from sb3_ou_explore.studies.agents.envs import make_task, numeric
from sb3_ou_explore.studies.agents.recording import Log
from sb3_ou_explore.studies.plan.names import arguments
from sb3_ou_explore.studies.plan.setup import Setup

#: Scores the agent at a checkpoint, and says whether to train on.
Score = Callable[[], bool]


class Adapter(ABC):
    """Builds, trains, saves and loads the agent of a resolved setup."""

    #: The saved agent's file name.
    FILE: ClassVar[str]

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def make_env(self, **kwargs: Any) -> gym.Env:
        """The env as the agent sees it."""
        return self.wrap(make_task(self.setup, **kwargs))

    def wrap(self, env: gym.Env) -> gym.Env:
        """Apply the setup's wrappers, and then those that the agent needs."""
        for wrapper in self.setup.wrappers:
            env = wrapper(env)
        return self.fit(numeric(env))

    def fit(self, env: gym.Env) -> gym.Env:
        """``env`` in a form that the agent can take."""
        return env

    def fit_to_saved(self, env: gym.Env, path: Path) -> gym.Env:
        """What :meth:`make_env` gave, as the agent that is saved at ``path`` was trained on it."""
        return env

    def settings(self, env: gym.Env) -> dict[str, Any]:
        """The constructor's keywords for ``env``, checked. They are a copy, since SB3 writes into its dicts."""
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise ValueError(f"env has the actions {env.action_space}; choose an env with a Discrete action space.")
        valid = arguments(self.setup.agent)
        checks.known_keys("settings", self.setup.settings, list(dict.fromkeys([*valid, "use_masking"])))
        settings = _copied(self.setup.settings) | ({"use_masking": True} if self.uses_masks(env) else {})
        return {key: value for key, value in settings.items() if key in valid}

    def uses_masks(self, env: gym.Env) -> bool:
        """Whether the agent is to keep to legal actions: by default, if the env has ``action_masks()``."""
        given = self.setup.settings.get("use_masking")
        return has_mask_method(env) if given is None else checks.flag("use_masking", given)

    def notes(self) -> list[str]:
        """What the report should say of how the setup was read."""
        return []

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
        """The agent, untrained, on the setup's number of envs."""

    @abstractmethod
    def train(self, agent: Any, log: Log, score: Score, name: str) -> None:
        """Train for the setup's length, calling ``score`` at each checkpoint. ``name`` is for TensorBoard."""

    def save(self, agent: Any, path: Path) -> None:
        agent.save(path)

    def load(self, path: Path, **kwargs: Any) -> Any:
        return self.setup.agent.load(path, **kwargs)


def _copied(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: _copied(value) if isinstance(value, dict) else value for key, value in settings.items()}
