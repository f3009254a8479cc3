"""What all of our envs share: numbered actions, a step limit of their own, and a render mode."""

from typing import Any, TypeVar

import gymnasium as gym

from sb3_ou_explore import checks

Observation = TypeVar("Observation")


class World(gym.Env[Observation, int]):
    """An env that truncates its own episodes, since the limit may depend on its arguments.

    :param n_actions: The actions are 0 to ``n_actions - 1``.
    :param step_limit: Episodes are truncated after this many steps; None for never. It may be set later.
    :param render_mode: One of ``metadata["render_modes"]``, or None.
    """

    def __init__(self, n_actions: int, step_limit: int | None, render_mode: str | None) -> None:
        self.action_space = gym.spaces.Discrete(n_actions)  # type: ignore[assignment]
        self.step_limit = step_limit
        self.render_mode = render_mode and checks.choice("render_mode", render_mode, self.metadata["render_modes"])
        self._steps = 0

    @property
    def step_limit(self) -> int | None:
        return self._step_limit

    @step_limit.setter
    def step_limit(self, steps: int | None) -> None:
        self._step_limit = None if steps is None else checks.integer("step_limit", steps, 1)

    def _count_step(self, terminated: bool) -> bool:
        """Count a step, and return whether it truncates the episode."""
        self._steps += 1
        limit = self.step_limit
        return limit is not None and self._steps >= limit and not terminated


def action_index(action: Any, n_actions: int) -> int:
    """Return ``action`` as an int if it is one of ``n_actions``."""
    index = int(action)
    if index != float(action) or not 0 <= index < n_actions:
        raise ValueError(f"action={action!r} is not valid; pass a whole number from 0 to {n_actions - 1}.")
    return index
