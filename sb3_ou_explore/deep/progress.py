"""Logs that show whether an agent is getting anywhere before its mean return does."""

from typing import Any

import numpy as np

from sb3_ou_explore.deep.refill import RefillMixin
from sb3_ou_explore.deep.steps import Step
from sb3_ou_explore.exploration.coverage import Coverage


class ProgressMixin(RefillMixin):
    """Logs how many cells of the observation space were seen, and the best training episode with its last step."""

    best_return: float | None = None
    best_return_step: int | None = None

    def _setup_model(self) -> None:
        self._coverage = Coverage(self.observation_space)
        super()._setup_model()

    def _after_step(self, step: Step) -> None:
        super()._after_step(step)
        self._coverage.add_batch(step.observations)

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: np.ndarray | None = None) -> None:
        super()._update_info_buffer(infos, dones)
        for info in infos:
            if "episode" in info and np.isfinite(total := float(info["episode"]["r"])):  # noqa: SIM102
                if self.best_return is None or total > self.best_return:
                    self.best_return, self.best_return_step = total, self.num_timesteps

    def dump_logs(self) -> None:
        if self.logger.output_formats:  # Counting is slow enough to notice.
            self.logger.record("rollout/cells_seen", self._coverage.cells)
        if self.best_return is not None:
            self.logger.record("rollout/best_return", self.best_return)
            self.logger.record("rollout/best_return_step", self.best_return_step)
        super().dump_logs()

    def _get_arrays(self) -> dict[str, np.ndarray]:
        _ = self._coverage.cells  # Reading it brings the hashes up to date.
        return super()._get_arrays() | {"coverage": self._coverage.hashes}

    def _set_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        super()._set_arrays(arrays)
        self._coverage.hashes = arrays.get("coverage", self._coverage.hashes)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_coverage"]
