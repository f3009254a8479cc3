"""A table of values for an env's spaces, with the random streams and records that go with it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.exploration import masks
from sb3_ou_explore.exploration.rule import Rule, first_state
from sb3_ou_explore.exploration.rules import ScoutRule, make_rule
from sb3_ou_explore.exploration.scout.scout import Scout
from sb3_ou_explore.exploration.stand_in import first_stand_in
from sb3_ou_explore.seeding import stream
from sb3_ou_explore.tabular import schedule
from sb3_ou_explore.tabular.learner import EPISODE, NO_STATE, PROGRESS
from sb3_ou_explore.tabular.states import Spaces

#: The largest table, in entries: 1.6 GB of values, and as much again for UCBQ's counts.
MAX_ENTRIES = 200_000_000
_STREAMS = "exploration", "ties", "reward noise", "predict"


class Table(ABC):
    """The part of a tabular agent that holds its state and predicts."""

    epsilon: schedule.Epsilon
    seed: int | None
    horizon: int | None = None
    use_masking: bool
    _env: gym.Env | None
    _last_predict_state: tuple[np.ndarray, ...] | None = None

    def _set_up(self, env: gym.Env | str | Spaces, max_value: float = 0.0, counted: bool = False) -> None:
        self._rule, self._rule_made_from = make_rule(*self._exploration()), _snapshot(self._exploration())
        self.seed = None if self.seed is None else checks.integer("seed", self.seed)
        self._fixed = {"seed": self.seed, "horizon": self.horizon}
        env = gym.make(env) if isinstance(env, str) else env
        self._env, self._spaces = (None, env) if isinstance(env, Spaces) else (env, Spaces.of(env))
        if not checks.flag("use_masking", self.use_masking) and self._env is not None:
            masks.check_unmasked(self._env)
        shape = (self.horizon or 1, self._spaces.states.count, self._spaces.n_actions)
        if (entries := shape[0] * shape[1] * shape[2]) > MAX_ENTRIES:
            raise ValueError(
                f"env needs a table of {_count(entries)} entries ({_count(shape[1])} states × {shape[2]} actions × "
                f"{shape[0]} steps), over the limit of {MAX_ENTRIES:,}; use fewer bins, a shorter horizon, or OUDQN."
            )
        self._settings()
        self._rngs = {purpose: stream(self.seed, purpose) for purpose in _STREAMS}
        self._rngs["world"] = np.random.default_rng(self.seed)  # On purpose the numbers that the env would draw.
        self._rule_state = first_state(self._rule, shape[2], self._rngs["exploration"])
        self._scout = self._new_scout()
        #: The ε of the latest step, which ``predict`` uses too.
        self.exploration_rate = schedule.sample(self.epsilon)[0]
        self._q = np.full(shape, float(max_value)) if max_value else np.zeros(shape)
        self._counts = np.zeros(shape if counted else (0, 0, 0), np.int64)
        self._visits, self._stand_in = np.zeros(0, np.int64), first_stand_in(shape[2])
        self._log = np.zeros(0, EPISODE)
        self._progress = np.zeros(1, PROGRESS)
        self._progress["state"], self._progress["max_value"] = NO_STATE, max_value
        self._env_seed = self.seed

    @abstractmethod
    def _settings(self) -> dict[str, float]:
        """What the agent's update reads, and the fields of ``SETTINGS`` that it sets; all checked."""

    def _exploration(self) -> tuple[str | type[Rule], dict[str, Any] | None]:
        """The arguments of ``make_rule``."""
        return "white", None

    def _take_up_changes(self) -> None:
        """Follow the arguments that were changed since construction, or refuse those that cannot be."""
        checks.flag("use_masking", self.use_masking)
        for name, value in self._fixed.items():
            if getattr(self, name) != value:
                raise ValueError(f"{name} cannot be changed; set it back to {value}, or make a new agent.")
        if (made_from := _snapshot(self._exploration())) != self._rule_made_from:
            rule = make_rule(*self._exploration())
            state = first_state(rule, self._spaces.n_actions, self._rngs["exploration"])
            if type(rule) is not type(self._rule) or state.shape != self._rule_state.shape:
                self._rule_state = state
            was_scout, self._rule, self._rule_made_from = self._scout is not None, rule, made_from
            if was_scout != isinstance(rule, ScoutRule):
                self._scout = self._new_scout()

    def _new_scout(self) -> Scout | None:
        is_scout = isinstance(self._rule, ScoutRule)
        return Scout(self._spaces.n_actions, n_states=self._spaces.states.count) if is_scout else None

    @property
    def env(self) -> gym.Env | None:
        """The env that ``learn`` trains on."""
        return self._env

    def set_env(self, env: gym.Env | str) -> None:
        """Train on another env with the same spaces from now on, starting with a new episode."""
        env = gym.make(env) if isinstance(env, str) else env
        if Spaces.of(env) != self._spaces:
            raise ValueError(
                f"env has observations {env.observation_space} and actions {env.action_space}, which are not the "
                "agent's; pass an env like the one it was made for."
            )
        if not self.use_masking:
            masks.check_unmasked(env)
        self._env, self._progress["state"] = env, NO_STATE
        self._env_seed = int(copy.deepcopy(self._rngs["world"]).integers(2**31)) + self.num_timesteps

    @property
    def q_table(self) -> np.ndarray:
        """The values, of shape (states, actions), or (horizon, states, actions). Writing to it changes the agent."""
        return self._q if self.horizon else self._q[0]

    @q_table.setter
    def q_table(self, values: np.ndarray) -> None:
        if np.shape(values) != self.q_table.shape or not np.isfinite(values).all():
            raise ValueError(f"q_table is not valid; pass finite numbers of shape {self.q_table.shape}.")
        self.q_table[...] = values

    @property
    def num_timesteps(self) -> int:
        """Steps since the count was last reset."""
        return self._progress["steps"].item()

    @property
    def explored_share(self) -> float:
        """The share of those steps that explored."""
        return self._progress["explored"].item() / max(self.num_timesteps, 1)

    @property
    def episode_returns(self) -> np.ndarray:
        """The clean return of every finished episode."""
        return self._log["return"][: self._progress["episodes"].item()]

    @property
    def episode_lengths(self) -> np.ndarray:
        """The length of every finished episode."""
        return self._log["length"][: self._progress["episodes"].item()]

    def count_visits(self) -> np.ndarray:
        """Count the steps taken from each state from the next ``learn`` on, in the array returned."""
        self._visits = np.zeros(self._spaces.states.count, np.int64)
        return self._visits

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[np.ndarray, ...] | None]:
        """Return an int for one observation or an array for a batch, and the state to pass to the next call.

        :param observation: One observation or a batch.
        :param state: With a ``horizon``, it carries each env's step number. None means the first step.
        :param episode_start: Which envs have just begun an episode.
        :param deterministic: True takes the first best action. False, as in SB3, takes a random one with probability ε.
        :param action_masks: Which actions are legal, for each observation. Needed with ``use_masking=True``.
        """
        numbers, n_actions = self._spaces.states.numbers(observation), self._spaces.n_actions
        legal = masks.predict_masks(action_masks, numbers.size, n_actions, self.use_masking)
        step: Any = 0
        if self.horizon:
            if state is None and legal is not None and episode_start is not None and not np.all(episode_start):
                state = self._last_predict_state  # sb3-contrib's maskable evaluate_policy does not pass it back.
            step = np.zeros_like(numbers) if state is None else state[0]
            if episode_start is not None:
                step = np.where(episode_start, 0, step).reshape(numbers.shape)
            state = self._last_predict_state = (step + 1,)
            step = np.minimum(step, self.horizon - 1)
        values = self._q[step, numbers]
        if legal is not None:
            legal = legal.reshape(values.shape)
            values = np.where(legal, values, -np.inf)
        actions = values.argmax(axis=-1)
        if not deterministic and self.exploration_rate:
            rng = self._rngs["predict"]
            random = rng.integers(n_actions, size=numbers.shape) if legal is None else masks.random_legal(legal, rng)
            actions = np.where(rng.random(numbers.shape) < self.exploration_rate, random, actions)
        actions = actions + self._spaces.first_action
        return (actions if numbers.ndim else int(actions)), state


def _snapshot(value: Any) -> Any:
    """A copy of ``value`` that compares unequal once a dict, list or array in it has been changed in place."""
    if isinstance(value, Mapping):
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_snapshot(item) for item in value]
    return (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**30 else "more than 1e30"
