"""An agent's collector: it runs the exploration rule, reads what each step gave, and hands that to all who learn."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from sb3_ou_explore.deep.collect.endings import may_be_overwritten, reached_observations, time_limits
from sb3_ou_explore.deep.collect.masks import Masks
from sb3_ou_explore.deep.collect.stepping import keeps_last_steps
from sb3_ou_explore.deep.observations import refuse_non_finite
from sb3_ou_explore.deep.replay.replay import Replay
from sb3_ou_explore.deep.replay.steps import Step
from sb3_ou_explore.exploration.explorer import Explorer
from sb3_ou_explore.exploration.masks import has_mask_method
from sb3_ou_explore.exploration.rule import GREEDY
from sb3_ou_explore.seeding import stream


class Collector:
    """Call :meth:`start` before a run of steps, and for each :meth:`explore`, :meth:`read` and :meth:`observe`."""

    def __init__(self, explorer: Explorer, replay: Replay, seed: int | None) -> None:
        self.explorer, self._replay = explorer, replay
        self._needs_finite = replay.needs_finite or explorer.scout is not None
        self.noise_rng = stream(seed, "reward noise")
        #: Which envs took the rule's action at the latest step.
        self.explored = np.zeros(len(explorer.episode_starts), bool)
        #: Whether the envs may have moved on since the last step was stored. ``learn`` can be stopped in between.
        self.in_step = False
        #: Each is shown every step.
        self.observers: list[Callable[[Step], None]] = []
        self._masks: Masks | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_masks": None}

    def seed(self, seed: int) -> None:
        self.explorer.seed(seed)
        self.noise_rng = stream(seed, "reward noise")

    def needs_reset(self, env: VecEnv, masked: bool) -> bool:
        """Whether it is unknown where the envs are, or what is legal there."""
        return self.in_step or (masked and not has_mask_method(env) and not (self._masks and self._masks.env is env))

    def start(self, env: VecEnv, observations: Any, *, masked: bool, was_reset: bool) -> None:
        """Go on from ``observations``, which are the env's own."""
        if self._needs_finite:
            refuse_non_finite("observation", observations)
        known, self._masks = self._masks, Masks(env, self.explorer.n_actions) if masked else None
        if self._masks and known and not (was_reset or self._masks.has_method):
            self._masks.now = known.now
        elif self._masks:
            self._masks.start()
        if was_reset:
            self.explorer.episode_starts[:] = True
        self.in_step = False

    def explore(self, env: VecEnv, observations: Any, epsilon: float, warm_up: bool) -> tuple[np.ndarray, int, Any]:
        """Return the rule's action or ``GREEDY`` for each env, how many are ``GREEDY``, and the masks or None."""
        self.in_step = True
        if self._masks and env is not self._masks.env:  # A callback has replaced it.
            self._masks = Masks(env, self.explorer.n_actions)
            self._masks.start()
        legal = self._masks.now if self._masks else None
        actions, n_greedy = self.explorer.step(epsilon, warm_up, legal, observations)
        self.explored = actions != GREEDY if 0 < n_greedy < len(actions) else _flags(not n_greedy, len(actions))
        return actions, n_greedy, legal

    def read(
        self, env: VecEnv, observations: Any, actions: Any, result: tuple[Any, Any, Any, Any], reward_noise: float
    ) -> Step:
        """Gather and check what a step gave, before any of it is stored.

        :param result: What ``env.step`` returned, but with the observations and rewards as the env gave them.
        """
        new_obs, rewards, dones, infos = result
        ended, reached, limits, stored = dones.nonzero()[0].tolist(), new_obs, dones, rewards
        legal, next_legal, lost = None, None, False
        if ended:
            reached, limits = reached_observations(env, new_obs, ended, infos), time_limits(infos)
            if limits.any() and not keeps_last_steps(env):
                lost = limits & may_be_overwritten(env.observation_space, reached, new_obs)
        if self._needs_finite:
            refuse_non_finite("reward", rewards)
            refuse_non_finite("observation", new_obs)
            if ended:
                refuse_non_finite("terminal observation", reached)
        if masks := self._masks:
            legal = masks.now
            next_legal, unknown = masks.advance(ended, infos)
            lost = unknown | lost if ended else lost
        if reward_noise:
            stored = rewards + reward_noise * self.noise_rng.standard_normal(len(dones), np.float32)
        return Step(
            observations, actions, self.explored, rewards, stored, reached, dones, limits, legal, next_legal, lost
        )

    def observe(self, step: Step, buffer: Any, store: Callable[[], None] | None = None) -> None:
        """Let the scout, the replay and the observers learn of a step.

        :param store: As in :meth:`Replay.add`.
        """
        self.explorer.episode_starts[:], loops = step.ended, False
        if scout := self.explorer.scout:
            scout.take_note(
                step.legal, step.actions, step.rewards, step.next_observations, step.ended, step.time_limits
            )
            loops = scout.trail.looped  # type: ignore[assignment]
        self._replay.add(buffer, step, loops, store)
        for observer in self.observers:
            observer(step)


@cache
def _flags(value: bool, n: int) -> np.ndarray:
    """Shared and read-only, since a new array at each step costs a fiftieth of the step."""
    flags = np.full(n, value)
    flags.setflags(write=False)
    return flags
