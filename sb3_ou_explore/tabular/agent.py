"""What the tabular agents share: the table, ``learn``, ``predict``, ``save`` and ``load``."""

import copy
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from tqdm.auto import tqdm

from sb3_ou_explore import checks
from sb3_ou_explore.envs.inspection import why_no_mdp
from sb3_ou_explore.exploration.rule import Rule, first_state
from sb3_ou_explore.exploration.rules import rule_name
from sb3_ou_explore.seeding import stream
from sb3_ou_explore.tabular import routes, schedule, storage
from sb3_ou_explore.tabular.learner import EPISODE, NO_STATE, PROGRESS, SETTINGS, Learner
from sb3_ou_explore.tabular.states import Spaces, States

#: The largest table, in entries: 1.6 GB of values, and as much again for UCBQ's counts.
MAX_ENTRIES = 200_000_000
#: When learning by episodes, one that lasts this long is taken never to end.
MAX_EPISODE_STEPS = 1_000_000
_STREAMS = "exploration", "ties", "reward noise", "predict"


class TabularAgent(ABC):
    """Base class of :class:`~sb3_ou_explore.QLearning` and :class:`~sb3_ou_explore.UCBQ`."""

    _KIND: ClassVar[str]
    #: The constructor's keywords. Each is an attribute of the same name, and is saved.
    _KEYWORDS: ClassVar[tuple[str, ...]]
    epsilon: schedule.Epsilon
    seed: int | None
    horizon: int | None = None
    _env: gym.Env | None

    def _set_up(self, env: gym.Env | str | Spaces, rule: Rule, max_value: float = 0.0, counted: bool = False) -> None:
        env = gym.make(env) if isinstance(env, str) else env
        self._env, self._spaces = (None, env) if isinstance(env, Spaces) else (env, Spaces.of(env))
        self._rule = rule
        self.seed = None if self.seed is None else checks.integer("seed", self.seed)
        shape = (self.horizon or 1, self._spaces.states.count, self._spaces.n_actions)
        if (entries := shape[0] * shape[1] * shape[2]) > MAX_ENTRIES:
            raise ValueError(
                f"env needs a table of {entries:,} entries ({shape[1]:,} states × {shape[2]} actions × "
                f"{shape[0]} steps), over the limit of {MAX_ENTRIES:,}; use fewer bins, a shorter horizon, or OUDQN."
            )
        self._settings()
        self._rngs = {purpose: stream(self.seed, purpose) for purpose in _STREAMS}
        self._rngs["world"] = np.random.default_rng(self.seed)  # On purpose the numbers that the env would draw.
        self._rule_state = first_state(self._rule, shape[2], self._rngs["exploration"])
        #: The ε of the latest step, which ``predict`` uses too.
        self.exploration_rate = schedule.sample(self.epsilon)[0]
        self._q = np.full(shape, float(max_value)) if max_value else np.zeros(shape)
        self._counts = np.zeros(shape if counted else (0, 0, 0), np.int64)
        self._visits = np.zeros(0, np.int64)
        self._log = np.zeros(0, EPISODE)
        self._progress = np.zeros(1, PROGRESS)
        self._progress["state"], self._progress["max_value"] = NO_STATE, max_value
        self._env_seed = self.seed

    @abstractmethod
    def _settings(self) -> dict[str, float]:
        """The fields of ``SETTINGS`` that the agent uses, checked. Read at each ``learn``."""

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

    def why_not_compiled(self) -> str | None:
        """Why ``learn`` goes through ``env.step`` and not through the compiled loop, or None."""
        if self.env is None:
            return "the agent has no env"
        return why_no_mdp(self.env) if self._rule.compiled else "the exploration rule does not set compiled = True"

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: Callable[[Self], bool | None] | None = None,
        *,
        total_episodes: int | None = None,
        callback_at: int | Iterable[int] = 1000,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train on from the present table. Ctrl-C stops it and keeps what was learned.

        :param total_timesteps: How many steps to take; 1,000,000 unless ``total_episodes`` is given.
        :param callback: Called with the agent. Returning False stops training.
        :param total_episodes: How many episodes to finish, in place of ``total_timesteps``.
        :param callback_at: When to call it: every so many steps (or episodes), or at each of a rising list of them.
        :param reset_num_timesteps: False goes on with the step count, the ε schedule and the unfinished episode.
        :param progress_bar: Show one.
        """
        if total_episodes is None:
            unit, total = (
                "steps",
                checks.integer("total_timesteps", 10**6 if total_timesteps is None else total_timesteps),
            )
        elif total_timesteps is None:
            unit, total = "episodes", checks.integer("total_episodes", total_episodes)
        else:
            raise ValueError("total_timesteps and total_episodes are both given; pass one of them.")
        if callback is not None and not callable(callback):
            raise ValueError(f"callback={callback!r} is not valid; pass a function that takes the agent.")
        marks = iter(schedule.marks(callback_at, total) if callback else ())
        epsilons, advance, progress = schedule.sample(self.epsilon), self._advancer(unit), self._progress[0]
        if reset_num_timesteps:
            progress["steps"], progress["explored"], progress["state"] = 0, 0, NO_STATE
        first, done, mark = int(progress[unit]), 0, next(marks, math.inf)
        before = 0 if reset_num_timesteps else first
        with tqdm(total=total, unit=f" {unit}", unit_scale=True, disable=not progress_bar) as bar:
            while done < total:
                self.exploration_rate, unchanged_for = schedule.at(epsilons, before + done, before + total)
                advance(int(min(unchanged_for, mark - done)))
                done = int(progress[unit]) - first
                bar.update(done - bar.n)
                if callback and done == mark:
                    if callback(self) in (False,):  # NumPy's False too, but not None.
                        break
                    mark = next(marks, math.inf)
        return self

    def _advancer(self, unit: str) -> Callable[[int], None]:
        """Return a function that trains for at most so many steps or episodes."""
        (run, chunk), progress = self._route(), self._progress[0]

        def advance(amount: int) -> None:
            if progress["episodes"] == len(self._log):
                # Zeros take no memory until they are written, and bytes copy faster than records.
                longer = np.zeros(max(1024, 4 * len(self._log)), EPISODE)
                longer.view(np.uint8)[: self._log.nbytes] = self._log.view(np.uint8)
                self._log = longer
            room = len(self._log) - int(progress["episodes"])
            if unit == "steps":
                return run(self._log, self.exploration_rate, min(amount, chunk), room)
            run(self._log, self.exploration_rate, chunk, min(amount, room))
            if progress["step"] >= MAX_EPISODE_STEPS and progress["state"] != NO_STATE:
                raise ValueError(
                    f"total_episodes cannot be reached: an episode has lasted {MAX_EPISODE_STEPS:,} steps. "
                    "Pass total_timesteps instead, or wrap the env in TimeLimit."
                )

        return advance

    def _route(self) -> tuple[routes.Route, int]:
        """How to run, and how many steps to ask for at a time so that Ctrl-C and the progress bar keep up."""
        if self.env is None:
            raise ValueError("env is missing; pass one to load(path, env) to go on training.")
        settings = np.zeros(1, SETTINGS)
        for name, value in self._settings().items():
            settings[name] = value
        rngs = self._rngs
        learner = Learner(
            self._q, self._counts, self._visits, settings, self._progress, rngs["ties"], rngs["reward noise"]
        )
        exploring = routes.Exploring(self._rule, self._rule_state, rngs["exploration"])
        if self.why_not_compiled():
            return routes.stepping_route(learner, exploring, self.env, self._spaces.states, self._reset_env), 1024
        return routes.compiled_route(learner, exploring, self.env, rngs["world"]), 2**20 // self._spaces.n_actions + 1

    def _reset_env(self) -> Any:
        assert self.env is not None
        seed, self._env_seed = self._env_seed, None
        return self.env.reset(seed=seed)[0]

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[Any, tuple[np.ndarray, ...] | None]:
        """Return an int for one observation or an array for a batch, and the state to pass to the next call.

        :param observation: One observation or a batch.
        :param state: With a ``horizon``, it carries each env's step number. None means the first step.
        :param episode_start: Which envs have just begun an episode.
        :param deterministic: True takes the first best action. False, as in SB3, takes a random one with probability ε.
        """
        numbers = self._spaces.states.numbers(observation)
        step: Any = 0
        if self.horizon:
            step = np.zeros_like(numbers) if state is None else state[0]
            if episode_start is not None:
                step = np.where(episode_start, 0, step).reshape(numbers.shape)
            state, step = (step + 1,), np.minimum(step, self.horizon - 1)
        actions = self._q[step, numbers].argmax(axis=-1)
        if not deterministic and self.exploration_rate:
            rng = self._rngs["predict"]
            random = rng.integers(self._spaces.n_actions, size=numbers.shape)
            actions = np.where(rng.random(numbers.shape) < self.exploration_rate, random, actions)
        actions = actions + self._spaces.first_action
        return (actions if numbers.ndim else int(actions)), state

    def _saved_keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._KEYWORDS} | {"epsilon": schedule.sample(self.epsilon)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to ``path`` atomically, adding ``.npz`` if it has no suffix."""
        header = {
            "agent": self._KIND,
            "keywords": self._saved_keywords(),
            "spaces": asdict(self._spaces),
            "rngs": {purpose: rng.bit_generator.state for purpose, rng in self._rngs.items()},
            "exploration_rate": self.exploration_rate,
            "mid_episode": self.why_not_compiled() is None,
        }
        arrays = {"q": self._q, "counts": self._counts, "progress": self._progress, "rule_state": self._rule_state}
        storage.write(storage.with_suffix(path), header, arrays | {"log": self._log[: len(self.episode_returns)]})

    @classmethod
    def load(cls, path: str | os.PathLike[str], env: gym.Env | str | None = None, **kwargs: Any) -> Self:
        """Read an agent that :meth:`save` wrote.

        :param path: The file.
        :param env: Needed to go on training.
        :param kwargs: Constructor arguments to change. A user's own rule is not stored: pass it as ``exploration``.
        """
        path = storage.with_suffix(path)
        header, arrays = storage.read(path)
        if header.get("agent") != cls._KIND:
            raise ValueError(
                f"{path} holds a {header.get('agent')}; open it with that class's load, not {cls._KIND}'s."
            )
        saved = header["keywords"] | {"epsilon": schedule.restore(header["keywords"]["epsilon"])}
        same_rule = "exploration" not in kwargs or rule_name(kwargs["exploration"]) == saved.get("exploration")
        spaces = Spaces(**header["spaces"] | {"states": States(**header["spaces"]["states"])})
        agent = cls(spaces, **saved | ({} if same_rule else {"exploration_kwargs": None}) | kwargs)  # type: ignore[call-arg]
        if agent.horizon != saved.get("horizon"):
            raise ValueError(f"horizon={agent.horizon} does not fit the table in {path}; leave it out.")
        storage.check_layout(path, arrays, q=agent._q, counts=agent._counts, progress=agent._progress)
        given_max_value = agent._progress["max_value"].item()
        agent._q, agent._counts, agent._progress, agent._log = (arrays[k] for k in ("q", "counts", "progress", "log"))
        if kwargs.get("max_value") is not None:
            agent._progress["max_value"] = given_max_value
        if "epsilon" not in kwargs:
            agent.exploration_rate = header["exploration_rate"]
        if agent.seed == saved["seed"]:
            for purpose, rng in agent._rngs.items():
                rng.bit_generator.state = header["rngs"][purpose]
        if same_rule and arrays["rule_state"].shape == agent._rule_state.shape:
            agent._rule_state[:] = arrays["rule_state"]
        if env is not None:
            state = agent._progress["state"].item()
            agent.set_env(env)
            if header["mid_episode"] and agent.why_not_compiled() is None:
                agent._progress["state"] = state  # The compiled loop needs nothing of the env to go on mid-episode.
        return agent
