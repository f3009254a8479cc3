"""How much of the observation space an agent has reached, which shows progress before its mean return does."""

import numpy as np
from gymnasium import Space

from sb3_ou_explore.deep.replay.steps import Step
from sb3_ou_explore.exploration.coverage import Coverage


class Progress:
    def __init__(self, space: Space) -> None:
        self.coverage = Coverage(space)

    def observe(self, step: Step) -> None:
        self.coverage.add_batch(step.observations)

    def get_arrays(self) -> dict[str, np.ndarray]:
        _ = self.coverage.cells  # Reading it brings the hashes up to date.
        return {"coverage": self.coverage.hashes}

    def set_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.coverage.hashes = arrays.get("coverage", self.coverage.hashes)
