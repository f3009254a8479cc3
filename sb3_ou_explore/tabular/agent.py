"""What the tabular agents share beyond their table: ``learn``, ``save`` and ``load``."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict
from operator import is_
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from tqdm.auto import tqdm

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.migration import migrated
from sb3_ou_explore.exploration.rules import rule_name
from sb3_ou_explore.tabular import routes, schedule, storage
from sb3_ou_explore.tabular.learner import EPISODE, NO_STATE, SETTINGS, Learner
from sb3_ou_explore.tabular.states import Spaces, States
from sb3_ou_explore.tabular.table import Table

#: When learning by episodes, one that lasts this long is taken never to end.
MAX_EPISODE_STEPS = 1_000_000


class TabularAgent(Table):
    """Base class of :class:`~sb3_ou_explore.QLearning` and :class:`~sb3_ou_explore.UCBQ`."""

    _KIND: ClassVar[str]
    #: The constructor's keywords. Each is an attribute of the same name, and is saved.
    _KEYWORDS: ClassVar[tuple[str, ...]]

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
        :param callback: Called with the agent; it may change ε, other numbers and the env. False stops training.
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
                    inputs = self._inputs()
                    if callback(self) in (False,):  # NumPy's False too, but not None.
                        break
                    if not all(map(is_, inputs, self._inputs())):
                        epsilons, advance = schedule.sample(self.epsilon), self._advancer(unit)
                    mark = next(marks, math.inf)
        return self

    def _inputs(self) -> list[Any]:
        """What a callback may replace to change the rest of a run."""
        return [self._env, self._visits, *(getattr(self, name) for name in self._KEYWORDS)]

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
        rule_state = migrated(agent._rule, arrays["rule_state"], header["format"])
        if same_rule and rule_state.shape == agent._rule_state.shape:
            agent._rule_state[:] = rule_state
        if env is not None:
            state = agent._progress["state"].item()
            agent.set_env(env)
            if header["mid_episode"] and agent.why_not_compiled() is None:
                agent._progress["state"] = state  # The compiled loop needs nothing of the env to go on mid-episode.
        return agent
