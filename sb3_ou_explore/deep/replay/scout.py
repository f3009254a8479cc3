"""ScoutDQN's replay."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_ou_explore.deep.observations import refuse_non_finite
from sb3_ou_explore.deep.replay.replay import Owner, Replay
from sb3_ou_explore.deep.replay.sampling import Returns
from sb3_ou_explore.deep.replay.steps import Step
from sb3_ou_explore.observations import parts_of

#: A sample for the scaling has at most this many numbers, unless that leaves fewer rows than this.
SAMPLE_NUMBERS, LEAST_ROWS = 2**18, 256
#: Transitions from elsewhere are copied and checked about this many numbers at a time.
CHECKED_NUMBERS = 2**22
#: Its multiples spread evenly, and keep step with no length of episode.
GOLDEN_RATIO = (1 + 5**0.5) / 2


class ScoutReplay(Replay):
    """Returns of up to ``n_steps`` that stop where the flags say, from finite numbers only; and what is typical."""

    drawer, needs_finite = "ScoutDQN", True

    def __init__(self, agent: Owner) -> None:
        super().__init__(agent)
        #: How many transitions the buffer has been given, by anyone, and whether one had a reward.
        self.n_added, self.has_reward = 0, False

    def add(self, buffer: Any, step: Step, loops: Any = False, store: Callable[[], None] | None = None) -> None:
        super().add(buffer, step, loops, store)
        self.n_added += buffer.n_envs
        self.has_reward = self.has_reward or any(buffer.rewards[buffer.pos - 1].tolist())

    @property
    def size(self) -> int:
        return self._buffer.size() * self._buffer.n_envs

    def rewards(self) -> np.ndarray:
        return self._buffer.rewards[: self._buffer.size()]

    def effective_horizon(self) -> float:
        """About how many steps' rewards a return holds, given the discount and the episodes' length."""
        ends = self._buffer.dones[: self._buffer.size()].mean(dtype=float)
        return 1 / max(1 - self.agent.gamma, ends, 1 / self.size)

    def spread_sample(self, most: int) -> tuple[Any, int]:
        """Observations from all over the buffer, as the network gets them, and their number. It draws no random one."""
        buffer, parts = self._buffer, parts_of(self._buffer.observation_space)
        most = min(most, max(LEAST_ROWS, SAMPLE_NUMBERS // sum(part.width for part in parts)))
        rows = (
            np.arange(self.size) if self.size <= most else (np.arange(most) * GOLDEN_RATIO % 1 * self.size).astype(int)
        )
        places = np.divmod(rows, buffer.n_envs)
        sample = {part.key: part.of(buffer.observations)[places].reshape(-1, *part.space.shape) for part in parts}
        return buffer._normalize_obs(sample.get(None, sample), self.agent._vec_normalize_env), len(rows)

    def horizon(self) -> tuple[int, float]:
        return self.agent.n_steps, self.agent.gamma

    def returns(self) -> Returns:
        recipe = self.agent.policy.recipe
        return Returns(
            masked=bool(self.agent.use_masking),
            flagged=True,
            cut=recipe.cut_returns,
            refreshed=recipe.cut_returns and recipe.refresh_cuts,
            stop_at_loops=recipe.loop_discount > 0,
        )

    def _take_in(self, buffer: Any, positions: np.ndarray) -> None:
        for name in ("observations", "next_observations", "rewards"):
            arrays = getattr(buffer, name)
            for key, array in arrays.items() if isinstance(arrays, dict) else [(None, arrays)]:
                if array.dtype.kind == "f":
                    label = name if key is None else f"{name}[{key!r}]"
                    rows = max(1, CHECKED_NUMBERS // math.prod(array.shape[1:]))
                    for some in np.split(positions, range(rows, len(positions), rows)):
                        refuse_non_finite(label, array[some], "The replay buffer's position", some)
        self.n_added += len(positions) * buffer.n_envs
        self.has_reward = self.has_reward or bool(buffer.rewards[positions].any())
