"""Routes ``train`` and ``collect_rollouts`` to the engine while the model meets its conditions."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch as th
from sb3_contrib import QRDQN
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv
from threadpoolctl import ThreadpoolController

from sb3_ou_explore.deep.compiled import conditions
from sb3_ou_explore.deep.compiled.engine import Engine, layout_of
from sb3_ou_explore.deep.compiled.rollout import stepper, store

#: A model that runs on torch asks again after this many calls to ``train`` whether it still has to.
RECHECK_INTERVAL = 100
_STOCK_PREDICT = DQN.predict, QRDQN.predict


class CompiledMixin(OffPolicyAlgorithm):
    """The compiled update. The model's tensors stay torch's, so either side may take over at any moment."""

    compiled: bool
    _engine: Engine | None = None
    _recheck_in = 0
    #: Whether to step and store without SB3's deep copies, which is so even where the update falls back to torch.
    _lean = False

    def why_not_compiled(self) -> str | None:
        """Why the model trains through SB3's own code, or None if it uses the compiled update."""
        if not self.compiled:
            return "compiled=False"
        if self._base_overrides("train"):
            return "a base class has its own train"
        return next(conditions.obstacles(self), None)

    def _base_overrides(self, name: str) -> bool:
        return getattr(super(), name).__func__ is not getattr(conditions.family_of(self).algorithm, name)

    def _attach(self, batch_size: int, *, training: bool) -> Engine | None:
        if self.why_not_compiled():
            self._engine, self._recheck_in = None, RECHECK_INTERVAL
            return None
        layout = layout_of(self, batch_size)
        if self._engine is None or self._engine.layout != layout:
            self._engine = Engine(layout)
        self._engine.attach(self, training=training)
        return self._engine

    def _blas_threads(self) -> AbstractContextManager[Any]:
        """Hold BLAS to at most torch's thread count, which is the setting that SB3's users know."""
        if self.why_not_compiled():
            return nullcontext()
        return _blas().limit(limits=min([th.get_num_threads(), *(pool["num_threads"] for pool in _blas().info())]))

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._attach(self.batch_size, training=False)
        self._lean = self.compiled and not any(map(self._base_overrides, ("collect_rollouts", "_store_transition")))
        return super()._setup_learn(*args, **kwargs)

    def _fill_greedy(self, actions: np.ndarray) -> bool:
        """Replace each ``GREEDY`` in ``actions``, or return False if ``predict`` has to."""
        engine = self._engine
        if engine is None or not self.compiled or getattr(self.predict, "__func__", None) not in _STOCK_PREDICT:
            return False
        if not engine.acting.holds() and (engine := self._attach(self.batch_size, training=False)) is None:
            return False
        engine.fill_greedy(self._last_obs, actions)  # type: ignore[arg-type]
        return True

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        engine = self._engine
        if not self.compiled or gradient_steps < 1:
            engine = None
        elif engine is None and self._recheck_in:
            self._recheck_in -= 1
        elif engine is None or not engine.can_train(batch_size):
            engine = self._attach(batch_size, training=True)
        if engine is None:
            return super().train(gradient_steps, batch_size)
        self._update_learning_rate(self.policy.optimizer)
        loss = engine.train(self, gradient_steps)
        self._n_updates += gradient_steps
        self._logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self._logger.record("train/loss", loss)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: ActionNoise | None = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        """SB3's rollout, with less overhead. Callbacks see the same local names."""
        by_steps = train_freq.unit is TrainFrequencyUnit.STEP and train_freq.frequency > 0
        if not self._lean or not (by_steps or env.num_envs == 1 <= train_freq.frequency):
            arguments = env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval
            return super().collect_rollouts(*arguments)
        if self._engine is None:  # A plain MLP is the same in both modes.
            self.policy.set_training_mode(False)
        step, num_collected_steps, num_collected_episodes = stepper(env), 0, 0
        callback.on_rollout_start()
        continue_training = True
        while (num_collected_steps if by_steps else num_collected_episodes) < train_freq.frequency:
            actions, buffer_actions = self._sample_action(learning_starts, action_noise, env.num_envs)
            new_obs, rewards, dones, infos = step(actions)
            self.num_timesteps += env.num_envs
            num_collected_steps += 1
            callback.update_locals(locals())
            if not callback.on_step():
                return RolloutReturn(num_collected_steps * env.num_envs, num_collected_episodes, False)
            self._update_info_buffer(infos, dones)
            self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            for idx, done in enumerate(dones.tolist()):  # noqa: B007
                if not done:
                    continue
                num_collected_episodes += 1
                self._episode_num += 1
                if log_interval is not None and self._episode_num % log_interval == 0:
                    self.dump_logs()
        callback.on_rollout_end()
        return RolloutReturn(num_collected_steps * env.num_envs, num_collected_episodes, continue_training)

    def _store_transition(
        self, replay_buffer: Any, buffer_action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any
    ) -> None:
        if not (self._lean and store(self, replay_buffer, buffer_action, new_obs, reward, dones)):
            super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_engine", "_recheck_in", "_lean"]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_engine": None}  # A copy must not write through the original's addresses.


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg.cython_blas  # noqa: F401  The BLAS that numba calls has to be loaded to be found.

    return ThreadpoolController().select(user_api="blas")
