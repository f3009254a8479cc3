"""Collecting and storing steps as SB3 does, with less overhead, and with reward noise, masks and flags."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecNormalize

from sb3_ou_explore.deep import mirrored
from sb3_ou_explore.deep.acting import ActingMixin
from sb3_ou_explore.deep.masking import Masks
from sb3_ou_explore.deep.observations import refuse_non_finite
from sb3_ou_explore.deep.replay import refuse_other_envs
from sb3_ou_explore.deep.stepping import stepping_change
from sb3_ou_explore.deep.steps import Step, add_marks, add_step, reached_observations, time_limits
from sb3_ou_explore.observations import copied


class _Lean(NamedTuple):
    """Which of SB3's methods ours stand in for in this call to ``learn``."""

    collects: bool = False
    #: Whether ``buffer``, which was the model's at the start, is written to directly.
    adds: bool = False
    buffer: Any = None
    #: Whether the env might write its next observations into the array that it returned.
    copies: bool = False


class RolloutMixin(ActingMixin):
    reward_noise: float
    _noise_rng: np.random.Generator
    _transient = *ActingMixin._transient, "_lean", "_stored_steps", "_needs_finite"
    _lean = _Lean()
    #: ``num_timesteps`` when the last step was stored. A callback or an error can stop ``learn`` before that.
    _stored_steps: int | None = None
    #: Whether NaN and infinite observations and rewards are refused, as running statistics need. SB3 takes them.
    _needs_finite = False

    def _changed_parts(self) -> Iterator[str | None]:
        yield from super()._changed_parts()
        yield from (self._base_override("collect_rollouts"), mirrored.COLLECTING.changed())
        yield from (self._base_override("_store_transition"), mirrored.STORING.changed())
        yield stepping_change(self.env) if self.env else None

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        buffer: Any = self.replay_buffer
        self._prepare_buffer(buffer)
        self._needs_finite = self._family.has_recipe or self._explorer.scout is not None
        known = self._masks
        self._masks = Masks(self.env, int(self.action_space.n)) if self.use_masking and self.env else None  # type: ignore[attr-defined]
        cut_short = self._stored_steps not in (None, self.num_timesteps)
        mask_is_lost = self._masks and not self._masks.has_method and not (known and known.env is self.env)
        if mask_is_lost or (cut_short and self._has_own_targets):
            self._last_obs = None  # So SB3 resets the envs.
        before = self._last_episode_starts
        result = super()._setup_learn(*args, **kwargs)
        self._stored_steps = -1  # Until the first observations and masks have been accepted.
        was_reset = self._last_episode_starts is not before
        if self._needs_finite:
            refuse_non_finite("observation", self._raw_observations)
        if self._masks and known and not (was_reset or self._masks.has_method):
            self._masks.now = known.now
        elif self._masks:
            self._masks.start()
        if was_reset:
            self._after_reset()
        self._stored_steps = self.num_timesteps
        collects = not (self._base_override("collect_rollouts") or mirrored.COLLECTING.changed())
        stores = not (self._base_override("_store_transition") or mirrored.STORING.changed())
        adds = stores and not (mirrored.adding_change(buffer) or buffer.optimize_memory_usage)
        copies = type(self.env) not in (DummyVecEnv, SubprocVecEnv, VecNormalize)
        self._last_obs = copied(self._last_obs)
        self._lean = _Lean(collects, adds and buffer.n_envs == self.n_envs, buffer, copies)
        self._start_acting()
        return result

    def _after_reset(self) -> None:
        """Called when ``learn`` has reset all the envs."""
        self._explorer.episode_starts[:] = True

    def _after_step(self, step: Step) -> None:
        """Called once a step has been stored."""
        self._explorer.episode_starts[:] = step.ended
        if scout := self._explorer.scout:
            scout.take_note(
                step.legal, step.actions, step.rewards, step.next_observations, step.ended, step.time_limits
            )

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
        if not (self.compiled and self._lean.collects and (by_steps or env.num_envs == 1 <= train_freq.frequency)):
            arguments = env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval
            return super().collect_rollouts(*arguments)
        if self._engine is None:  # A plain MLP is the same in both modes.
            self.policy.set_training_mode(False)
        num_collected_steps, num_collected_episodes = 0, 0
        has_reader = type(callback) is not ConvertCallback or callback.callback is not None  # SB3 wraps None too.
        callback.on_rollout_start()
        continue_training = True
        while (num_collected_steps if by_steps else num_collected_episodes) < train_freq.frequency:
            actions, buffer_actions = self._sample_action(learning_starts, action_noise, env.num_envs)
            new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += env.num_envs
            num_collected_steps += 1
            if has_reader:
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
        normalizer, position, raw_obs, clean = self._vec_normalize_env, replay_buffer.pos, new_obs, reward
        if normalizer is not None:
            raw_obs, clean = normalizer.get_original_obs(), normalizer.get_original_reward()
        step = self._read_step(buffer_action, raw_obs, clean, dones, infos)
        _, adds, known_buffer, copies = self._lean
        if replay_buffer is not known_buffer:  # A callback may have put in another.
            self._prepare_buffer(replay_buffer)
        if adds and replay_buffer is known_buffer and "add" not in replay_buffer.__dict__:
            add_step(replay_buffer, step)
            self._last_original_obs = self._last_obs if normalizer is None else raw_obs
            self._last_obs = new_obs
        else:
            self._store_as_sb3(replay_buffer, step, new_obs, reward, infos)
        if copies:
            self._last_obs = copied(new_obs)
        self._after_step(step)
        if step.legal is not None or self._family.has_recipe:  # Last, since a flag holds what the scout made of it.
            self._mark(replay_buffer, position, step)
        self._stored_steps = self.num_timesteps

    def _store_as_sb3(self, buffer: Any, step: Step, new_obs: Any, reward: Any, infos: Any) -> None:
        refuse_other_envs(buffer, self.n_envs)
        if (normalizer := self._vec_normalize_env) is None:
            return super()._store_transition(buffer, step.actions, new_obs, step.stored_rewards, step.ended, infos)
        kept = normalizer.old_reward  # SB3 ignores the reward that it is given, and stores the wrapper's original one.
        normalizer.old_reward = kept + (step.stored_rewards - step.rewards) if self.reward_noise else kept
        try:
            super()._store_transition(buffer, step.actions, new_obs, reward, step.ended, infos)
        finally:
            normalizer.old_reward = kept

    def _mark(self, buffer: Any, position: int, step: Step) -> None:
        add_marks(buffer, position, step)

    def _read_step(self, actions: Any, raw_obs: Any, rewards: Any, dones: Any, infos: Any) -> Step:
        """Gather and check what the step gave, before any of it is stored."""
        ended, reached, limits, stored = dones.nonzero()[0].tolist(), raw_obs, dones, rewards
        if ended:
            reached = reached_observations(raw_obs, ended, infos, self._vec_normalize_env)
            limits = time_limits(infos)
        if self._needs_finite:
            refuse_non_finite("reward", rewards)
            refuse_non_finite("observation", raw_obs)
            if ended:
                refuse_non_finite("terminal observation", reached)
        legal = next_legal = stands_in = None
        if masks := self._masks:
            legal = masks.now
            next_legal, stands_in = masks.advance(ended, infos)
        if self.reward_noise:
            stored = rewards + self.reward_noise * self._noise_rng.standard_normal(len(dones), np.float32)
        return Step(
            self._raw_observations, actions, rewards, stored, reached, dones, limits, legal, next_legal, stands_in
        )
