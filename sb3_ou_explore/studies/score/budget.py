"""How many episodes a run's evaluations may play, so that they take time in proportion to its training."""

from collections.abc import Sequence

from sb3_ou_explore.studies.agents.recording import LONGEST_EPISODE
from sb3_ou_explore.studies.plan.setup import Setup

#: Without ``eval_episodes``, an evaluation has this many episodes if it can afford them.
EPISODES = 10
#: All of a run's evaluations share this many times its steps, but no fewer steps than these.
RATIO, FREE_STEPS = 2, 5000
#: A final model is scored on at least this many episodes, whatever they cost.
FEWEST_FINAL = 2


class Budget:
    """Each evaluation gets an equal share, and what it does not spend passes to the next."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._evaluations, self._saved = setup, len(setup.checkpoints()) + 1, 0.0
        self.full = setup.eval_episodes or EPISODES
        #: The mean length of the latest episodes.
        self.episode_steps = 1.0
        #: Whether an evaluation has had less than its full number of episodes.
        self.fell_short = False

    @property
    def training_steps(self) -> float:
        return self._setup.length * (self.episode_steps if self._setup.episodes else 1)

    @property
    def longest_wait(self) -> float:
        """How many steps of random actions may be spent to see whether an episode ever ends."""
        most = max(LONGEST_EPISODE, self._setup.timesteps or 0)
        return most if self._setup.eval_episodes else min(most, RATIO * self.training_steps)

    def grant(self, at_least: int) -> int:
        """The number of episodes for the next evaluation."""
        self._saved += max(RATIO * self.training_steps, FREE_STEPS) / self._evaluations
        count = self._setup.eval_episodes or self.affordable(self._saved, at_least)
        self.fell_short |= count < self.full
        return count

    def affordable(self, steps: float, at_least: int) -> int:
        return max(at_least, min(EPISODES, int(steps // self.episode_steps)))

    def spend(self, lengths: Sequence[int]) -> None:
        self._saved, self.episode_steps = max(0.0, self._saved - sum(lengths)), sum(lengths) / len(lengths)
