"""The tabular agents' base class, with ``save`` and ``load``."""

import os
from dataclasses import asdict
from typing import Any, ClassVar, Self

import gymnasium as gym

from sb3_ou_explore.exploration.migration import migrated
from sb3_ou_explore.exploration.rules import rule_name
from sb3_ou_explore.tabular import schedule, storage
from sb3_ou_explore.tabular.states import Spaces, States
from sb3_ou_explore.tabular.training import Training


class TabularAgent(Training):
    """Base class of :class:`~sb3_ou_explore.QLearning` and :class:`~sb3_ou_explore.UCBQ`.

    A new agent gives its constructor, ``_settings`` and ``_update``.
    """

    _KIND: ClassVar[str]
    #: The constructor's keywords beyond those of all agents. Each is an attribute of the same name, and is saved.
    _KEYWORDS: ClassVar[tuple[str, ...]]

    def _saved_keywords(self) -> dict[str, Any]:
        names = *self._KEYWORDS, "reward_noise", "use_masking", "seed"
        return {name: getattr(self, name) for name in names} | {"epsilon": schedule.sample(self.epsilon)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to ``path`` atomically, adding ``.npz`` if it has no suffix."""
        self._take_up_changes()
        header = {
            "agent": self._KIND,
            "keywords": self._saved_keywords(),
            "spaces": asdict(self._spaces),
            "rngs": {purpose: rng.bit_generator.state for purpose, rng in self._rngs.items()},
            "exploration_rate": self.exploration_rate,
            "mid_episode": self.why_not_compiled() is None,
        }
        arrays = {"q": self._q, "counts": self._counts, "progress": self._progress, "rule_state": self._rule_state}
        arrays |= {"stand_in": self._stand_in, "log": self._log[: len(self.episode_returns)]}
        arrays |= self._scout.get_arrays() if self._scout else {}
        storage.write(storage.with_suffix(path), header, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str], env: gym.Env | str | None = None, **kwargs: Any) -> Self:
        """Read an agent that :meth:`save` wrote.

        :param path: The file.
        :param env: Needed to go on training.
        :param kwargs: Constructor arguments to change. A user's own rule is not stored: pass it as ``exploration``.
        """
        path = storage.with_suffix(path, must_exist=True)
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
        if header["format"] < 3:
            arrays["stand_in"] = agent._stand_in
        layout = {"q": agent._q, "counts": agent._counts, "progress": agent._progress, "stand_in": agent._stand_in}
        storage.check_layout(path, arrays, **layout)
        agent._q, agent._counts, agent._stand_in, agent._log = (arrays[k] for k in ("q", "counts", "stand_in", "log"))
        agent._progress[:] = arrays["progress"]
        agent._take_up_changes()
        if "epsilon" not in kwargs:
            agent.exploration_rate = header["exploration_rate"]
        if agent.seed == saved["seed"]:
            for purpose, rng in agent._rngs.items():
                rng.bit_generator.state = header["rngs"][purpose]
        rule_state = migrated(agent._rule, arrays["rule_state"], header["format"], len(agent._rule_state))
        if same_rule and rule_state.shape == agent._rule_state.shape:
            agent._rule_state[:] = rule_state
        if agent._scout:
            agent._scout.set_arrays(arrays)
        if env is not None:
            state = agent._progress["state"].item()
            agent.set_env(env)
            if header["mid_episode"] and agent.why_not_compiled() is None:
                agent._progress["state"] = state  # The compiled loop needs nothing of the env to go on mid-episode.
        return agent
