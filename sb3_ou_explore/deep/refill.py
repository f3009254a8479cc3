"""Resuming without the replay buffer. Updates on the first few new steps alone would undo what was learned."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from sb3_ou_explore.deep.mixin import OUMixin

#: A loaded model gathers this many transitions before its next update, or as many as it has had updates if fewer.
REFILL = 5000


class RefillMixin(OUMixin):
    """A loaded model refills its buffer by acting as usual. That takes at most half of any call to ``learn``."""

    _transient = *OUMixin._transient, "_refill", "_updates_from"
    _refill = 0
    #: In this call to ``learn``, the value of ``num_timesteps`` at which updates go on.
    _updates_from = 0

    def _setup_model(self) -> None:
        super()._setup_model()
        self._refill = min(REFILL, self._n_updates, self.buffer_size // 2)

    def _adopt_buffer(self, buffer: Any) -> None:
        super()._adopt_buffer(buffer)
        self._refill = 0

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        total, callback = super()._setup_learn(*args, **kwargs)
        missing = self._refill - self.replay_buffer.size() * self.n_envs  # type: ignore[union-attr]
        self._updates_from = self.num_timesteps + min(missing, (total - self.num_timesteps) // 2)
        return total, callback

    def _after_learn(self) -> None:
        self._updates_from = 0

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if self.num_timesteps >= self._updates_from:
            super().train(gradient_steps, batch_size)
