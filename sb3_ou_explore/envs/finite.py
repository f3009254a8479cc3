"""A Gymnasium env that plays a finite MDP."""

from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore.envs import drawing
from sb3_ou_explore.envs.base import World, action_index
from sb3_ou_explore.mdp.arrays import FiniteMDP, draw


class FiniteEnv(World[int]):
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
        super().__init__(mdp.n_actions, step_limit, render_mode)
        self.layout = np.arange(mdp.n_states)[None] if layout is None else np.asarray(layout)
        self.observation_space = gym.spaces.Discrete(mdp.n_states)  # type: ignore[assignment]
        self.state = int(mdp.start.argmax())

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self._steps = draw(self.mdp.start_cumulative, self.np_random.random()), 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        mdp, index = self.mdp, action_index(action, self.mdp.n_actions)
        outcome = self.state, index, draw(mdp.cumulative[self.state, index], self.np_random.random())
        self.state, terminated = mdp.next_states.item(outcome), mdp.terminated.item(outcome)
        return self.state, mdp.rewards.item(outcome), terminated, self._count_step(terminated), {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        cells = drawing.cells(self.mdp, self.layout, self.state)
        return drawing.as_text(cells) if self.render_mode == "ansi" else drawing.as_image(cells)
