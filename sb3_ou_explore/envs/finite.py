"""A Gymnasium env that plays a finite MDP."""

from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.envs import drawing
from sb3_ou_explore.mdp.arrays import FiniteMDP, draw


class FiniteEnv(gym.Env[int, int]):
    """An env made from arrays. Observations are state numbers.

    :param mdp: The arrays.
    :param step_limit: Episodes are truncated after this many steps; None for never.
    :param layout: For pictures, a grid that holds each state's number, and -1 for a wall. One row by default.
    :param render_mode: ``"ansi"``, ``"rgb_array"`` or None.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        mdp: FiniteMDP,
        step_limit: int | None = 1000,
        layout: np.ndarray | None = None,
        render_mode: str | None = None,
    ) -> None:
        if not isinstance(mdp, FiniteMDP):
            raise ValueError(f"mdp is a {type(mdp).__name__}; pass a FiniteMDP, such as FiniteMDP.from_dense(P, R).")
        self.mdp = mdp
        self.step_limit = None if step_limit is None else checks.integer("step_limit", step_limit, 1)
        self.layout = np.arange(mdp.n_states)[None] if layout is None else np.asarray(layout)
        self.render_mode = render_mode and checks.choice("render_mode", render_mode, self.metadata["render_modes"])
        self.observation_space = gym.spaces.Discrete(mdp.n_states)  # type: ignore[assignment]
        self.action_space = gym.spaces.Discrete(mdp.n_actions)  # type: ignore[assignment]
        self.state, self._steps = int(mdp.start.argmax()), 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self._steps = draw(self.mdp.start_cumulative, self.np_random.random()), 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        mdp, index = self.mdp, int(action)
        if index != float(action) or not 0 <= index < mdp.n_actions:
            raise ValueError(f"action={action!r} is not valid; pass a whole number from 0 to {mdp.n_actions - 1}.")
        outcome = self.state, index, draw(mdp.cumulative[self.state, index], self.np_random.random())
        self.state, terminated = mdp.next_states.item(outcome), mdp.terminated.item(outcome)
        self._steps += 1
        truncated = self.step_limit is not None and self._steps >= self.step_limit and not terminated
        return self.state, mdp.rewards.item(outcome), terminated, truncated, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        cells = drawing.cells(self.mdp, self.layout, self.state)
        return drawing.as_text(cells) if self.render_mode == "ansi" else drawing.as_image(cells)
