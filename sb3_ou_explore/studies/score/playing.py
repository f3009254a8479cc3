"""Playing whole, real episodes."""

from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np

from sb3_ou_explore.exploration.masks import MaskReader, has_mask_method
from sb3_ou_explore.observations import copied
from sb3_ou_explore.studies.agents.choosing import adapter_of
from sb3_ou_explore.studies.agents.envs import freeze, make_task
from sb3_ou_explore.studies.agents.recording import Log, Meter
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.score.isolation import isolated

#: Whether two envs disturb each other is tried on a few short episodes or one long one, within these limits.
TRIAL_EPISODES, TRIAL_STEPS = 10, 2000


class Player:
    """An env of its own, and the episode under way in it. A lost life does not end one."""

    def __init__(self, setup: Setup, **env_kwargs: Any) -> None:
        self._setup, self._env_kwargs, self._log = setup, env_kwargs, Log()
        self._make()

    def _make(self) -> None:
        adapter = adapter_of(self._setup)
        task, self._meter = Meter.around(make_task(self._setup, **self._env_kwargs), self._log)
        self.env: Any = adapter.wrap(task)
        has_masks = adapter.uses_masks(self.env) or has_mask_method(self.env)
        space: Any = self.env.action_space
        self._masks = MaskReader(self.env, int(space.n)) if has_masks else None

    def start(self, seed: int, statistics: list[Any] | None = None) -> None:
        """Begin an episode, with the given statistics in any ``NormalizeObservation``."""
        for _ in range(2):
            if statistics is not None:
                freeze(self.env, statistics)
            begun = self._meter.begun
            observation, info = self.env.reset(seed=seed)
            if self._meter.begun > begun:
                break
            self.env.close()  # A wrapper went on with the last game, as Atari's does until all lives are lost.
            self._make()
        self._episode, self.steps, self.over = len(self._log.returns), 0, False
        self._see(observation, info, first=True)

    def step(self, action: int) -> None:
        observation, _, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        if (terminated or truncated) and len(self._log.returns) == self._episode:
            observation, info = self.env.reset()
        self.over = len(self._log.returns) > self._episode
        if not self.over:
            self._see(observation, info, first=bool(terminated or truncated))

    def _see(self, observation: Any, info: dict[str, Any], first: bool) -> None:
        self.observation, self.first = copied(observation), first
        self.mask = self._masks.read(info) if self._masks else None

    @property
    def total(self) -> float:
        return self._log.returns[self._episode] if self.over else self._meter.total

    def step_at_random(self, rng: np.random.Generator) -> None:
        space = self.env.action_space
        legal = range(space.n) if self.mask is None else np.flatnonzero(self.mask)
        self.step(int(space.start + legal[int(rng.random() * len(legal))]))


def greedy_steps(agent: Any, setup: Setup, players: list[Player], limit: int) -> Iterator[None]:
    """Play started episodes side by side, since a call to ``predict`` costs more than a step of a small env.

    The batch keeps its size, so that a recurrent state keeps its rows.
    """
    adapter, state = adapter_of(setup), None
    masked = adapter.uses_masks(players[0].env)
    for _ in range(limit):
        batch = adapter.seen_by(agent, _stack([player.observation for player in players]))
        masks = {"action_masks": np.array([player.mask for player in players])} if masked else {}
        starts = np.array([player.first for player in players])
        actions, state = agent.predict(batch, state=state, episode_start=starts, deterministic=True, **masks)
        for player, action in zip(players, actions.tolist(), strict=True):
            if not player.over:
                player.step(action)
        yield
        if all(player.over for player in players):
            return


def _stack(observations: list[Any]) -> Any:
    first = observations[0]
    if isinstance(first, dict):
        return {key: _stack([observation[key] for observation in observations]) for key in first}
    return observations if isinstance(first, tuple) else np.array(observations)


def trace(player: Player, seed: int, other: Player | None = None) -> str:
    """A digest of a few episodes of random actions, during which ``other`` now and then begins one of its own."""
    rng, other_rng = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    observations, totals, steps = [], [], 0
    with isolated(seed):
        for episode in range(TRIAL_EPISODES):
            player.start(seed + episode)
            while not player.over and steps < TRIAL_STEPS:
                due = player.steps.bit_count() <= 1  # Ever more rarely, since it costs more than a step.
                if due and other:
                    with isolated(seed):
                        other.start(int(other_rng.integers(2**31)))
                        other.step_at_random(other_rng)
                player.step_at_random(rng)
                steps += 1
                if due or player.over:
                    observations.append(joblib.hash(player.observation))
                    totals.append((player.total, player.steps))
            if steps >= TRIAL_STEPS // TRIAL_EPISODES:
                break
    return repr([observations, totals])
