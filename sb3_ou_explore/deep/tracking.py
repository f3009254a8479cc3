"""Keeping ScoutDQN's scaling and weighting up to date, from its own steps or from a buffer that it was given."""

from typing import Any

import numpy as np

from sb3_ou_explore.deep.observations import refuse_non_finite
from sb3_ou_explore.deep.policies import ScoutPolicy
from sb3_ou_explore.deep.progress import ProgressMixin
from sb3_ou_explore.deep.scaling import Tracker
from sb3_ou_explore.deep.steps import Step
from sb3_ou_explore.deep.weighting import Weighting, new_weighting
from sb3_ou_explore.observations import parts_of


class TrackingMixin(ProgressMixin):
    policy: ScoutPolicy
    _transient = *ProgressMixin._transient, "_tracker"
    _tracker: Tracker | None = None
    _weighting: Weighting

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if self._tracker is None:
            self._start_tracking()
        super().train(gradient_steps, batch_size)

    def _start_tracking(self) -> None:
        """If the buffer was loaded or filled by hand, and so holds what the scaling has not seen, start from that."""
        scaling, recipe, parts = self.policy.scaling, self.policy.recipe, parts_of(self.observation_space)
        buffer: Any = self.replay_buffer
        lacks_numbers = scaling.width and not scaling.statistics.any()
        if lacks_numbers or (not scaling.has_seen_reward and buffer.rewards[: buffer.size()].any()):
            _refuse_non_finite(buffer)
            tracker = Tracker(scaling, self._weighting, recipe, buffer.n_envs)
            for position in range(buffer.size()):
                row = {part.key: part.of(buffer.observations)[position] for part in parts}
                observations = buffer._normalize_obs(row.get(None, row), self._vec_normalize_env)
                tracker.add(observations, buffer.rewards[position], buffer.dones[position], self.gamma)
        self._tracker = Tracker(scaling, self._weighting, recipe, self.n_envs)

    def _start_acting(self) -> None:
        self._start_tracking()
        super()._start_acting()

    def _after_step(self, step: Step) -> None:
        super()._after_step(step)
        self._tracker.add(self._last_obs, step.stored_rewards, step.ended, self.gamma)  # type: ignore[union-attr]

    def _adopt_buffer(self, buffer: Any) -> None:
        super()._adopt_buffer(buffer)
        _refuse_non_finite(buffer)
        self._start_tracking()

    def _restore_state(self) -> None:
        widths = self.policy.net_arch if self.policy.recipe.weigh_errors else []
        self._weighting, self._engine = new_weighting(widths[-1] if widths else 0), None
        super()._restore_state()

    def _get_arrays(self) -> dict[str, np.ndarray]:
        return super()._get_arrays() | {f"weighting_{name}": array for name, array in self._weighting._asdict().items()}

    def _set_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        super()._set_arrays(arrays)
        for name, array in self._weighting._asdict().items():
            array[:] = arrays.get(f"weighting_{name}", array)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_weighting"]


def _refuse_non_finite(buffer: Any) -> None:
    for name in ("observations", "next_observations", "rewards"):
        arrays = getattr(buffer, name)
        for key, array in arrays.items() if isinstance(arrays, dict) else [(None, arrays)]:
            label = name if key is None else f"{name}[{key!r}]"
            refuse_non_finite(label, array[: buffer.size()], "The replay buffer's position")
