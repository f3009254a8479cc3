"""A setup: one arm on one task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sb3_ou_explore import checks

MAX_EVALUATIONS = 1_000
#: The agents "dqn" and "qrdqn" start from these and not from SB3's defaults, which are sized for Atari.
PLAIN_SETTINGS = {
    "learning_rate": 1e-3,
    "batch_size": 64,
    "target_update_interval": 500,
    "learning_starts": 1000,
    "exploration_fraction": 0.2,
    "device": "cpu",
}


@dataclass
class Setup:
    """All that decides a run, but for its seed. ``docs/studies.md`` explains each field."""

    env: str | Callable[..., Any] = ""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[Any] = field(default_factory=list)
    max_episode_steps: int | None = None
    agent: Any = "dqn"
    settings: dict[str, Any] = field(default_factory=dict)
    zoo: bool = False
    n_envs: int | None = None
    normalize: bool | dict[str, Any] | None = None
    timesteps: int | None = None
    episodes: int | None = None
    evaluations: int = 20
    spacing: str = "linear"
    evaluate_every: int | None = None
    evaluate_from: int | None = None
    evaluate_growth: float = 0.0
    eval_episodes: int | None = None
    solved: float | None = None
    solved_streak: int = 1
    unsolved_factor: float = 1.0
    stop_when_solved: bool = False
    training_curve: str = "return"

    def __post_init__(self) -> None:
        if not (callable(self.env) or (self.env and isinstance(self.env, str))):
            raise ValueError(f'env={self.env!r} is not valid; give an id, such as env = "CartPole-v1".')
        if not isinstance(self.agent, str | type):
            raise ValueError(f'agent={self.agent!r} is not valid; give a name, such as agent = "PPO".')
        for name in ("env_kwargs", "settings"):
            if not isinstance(getattr(self, name), dict):
                raise ValueError(f"{name}={getattr(self, name)!r} is not valid; give a dict.")
        if "seed" in self.settings:
            raise ValueError("settings has a seed, which would make all runs alike; use seeds and first_seed.")
        if self.timesteps is None and self.episodes is None:
            self.timesteps = 100_000
        for name in ("max_episode_steps", "timesteps", "episodes", "n_envs", "evaluate_every", "evaluate_from"):
            if getattr(self, name) is not None:
                setattr(self, name, checks.integer(name, getattr(self, name), 1))
        if not isinstance(self.normalize, dict | None):
            checks.flag("normalize", self.normalize)
        self._check_scoring()
        if not checks.flag("zoo", self.zoo) and self.agent in ("dqn", "qrdqn"):
            quantiles = {"policy_kwargs": {"n_quantiles": 25}} if self.agent == "qrdqn" else {}
            self.settings = merge(PLAIN_SETTINGS, quantiles, self.settings)

    def _check_scoring(self) -> None:
        for name in ("evaluations", "solved_streak", *(() if self.eval_episodes is None else ("eval_episodes",))):
            setattr(self, name, checks.integer(name, getattr(self, name), 1, MAX_EVALUATIONS))
        self.solved = None if self.solved is None else checks.number("solved", self.solved)
        self.unsolved_factor = checks.number("unsolved_factor", self.unsolved_factor, 1)
        self.evaluate_growth = checks.number("evaluate_growth", self.evaluate_growth, 0)
        checks.flag("stop_when_solved", self.stop_when_solved)
        checks.choice("spacing", self.spacing, ("linear", "log"))
        checks.choice("training_curve", self.training_curve, ("return", "reward_per_step"))
        if self.evaluate_every is None and (self.evaluate_from or self.evaluate_growth):
            raise ValueError("evaluate_from and evaluate_growth need evaluate_every; give it too.")
        self.checkpoints()

    @property
    def length(self) -> int:
        """How long a run is: in episodes if they are given, else in steps."""
        return self.episodes or self.timesteps or 0

    def checkpoints(self) -> list[int]:
        """The steps, or episodes, after which the greedy policy is scored. The last is the end of the run."""
        if self.evaluate_every:
            marks = [self.evaluate_from or self.evaluate_every]
            while marks[-1] < self.length:
                marks.append(marks[-1] + max(self.evaluate_every, round(self.evaluate_growth * marks[-1])))
                if len(marks) > MAX_EVALUATIONS:
                    raise ValueError(f"evaluate_every gives over {MAX_EVALUATIONS:,} evaluations; raise it.")
            return [*marks[:-1], self.length]
        if self.spacing == "log":
            points = np.geomspace(self.length, min(self.length, 10 if self.episodes else 100), self.evaluations)
        else:
            points = np.linspace(0, self.length, self.evaluations + 1)[1:]
        return np.unique(np.maximum(points.round(), 1)).astype(int).tolist()


def merge(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Later tables override earlier ones, key by key at every depth."""
    merged: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merge(merged[key], value) if both else value
    return merged
