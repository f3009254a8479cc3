"""SB3's loop over steps, and its storing of one, with less overhead."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from sb3_ou_explore.deep.replay.steps import Step
from sb3_ou_explore.mirrors import users_own


def is_valid(train_freq: TrainFreq, n_envs: int) -> bool:
    """SB3's own loop says what is wrong with any other."""
    return train_freq.frequency > 0 and (train_freq.unit is TrainFrequencyUnit.STEP or n_envs == 1)


def collect_rollouts(
    self: OffPolicyAlgorithm,
    env: VecEnv,
    callback: BaseCallback,
    train_freq: TrainFreq,
    replay_buffer: Any,
    action_noise: ActionNoise | None,
    learning_starts: int,
    log_interval: int | None,
) -> RolloutReturn:
    """SB3's method of this name. Callbacks see the same local names, ``self`` among them."""
    by_steps, num_collected_steps, num_collected_episodes = train_freq.unit is TrainFrequencyUnit.STEP, 0, 0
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
        self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)  # type: ignore[arg-type]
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


def store_as_sb3(store: Any, normalizer: Any, buffer: Any, step: Step, new_obs: Any, reward: Any, infos: Any) -> None:
    """Have ``store``, which is SB3's ``_store_transition`` or stands in its place, store the step with its noise."""
    if buffer.n_envs != len(step.ended) and not users_own(buffer.add):  # SB3's would fail on an array's shape.
        raise ValueError(
            f"The replay buffer was made for {buffer.n_envs} envs, and the model has {len(step.ended)}; load the model "
            f"with {buffer.n_envs} envs, or go on without load_replay_buffer."
        )
    if normalizer is None:
        return store(buffer, step.actions, new_obs, step.stored_rewards, step.ended, infos)
    kept = normalizer.old_reward  # SB3 ignores the reward that it is given, and stores the wrapper's original one.
    normalizer.old_reward = kept if step.stored_rewards is step.rewards else kept + (step.stored_rewards - step.rewards)
    try:
        store(buffer, step.actions, new_obs, reward, step.ended, infos)
    finally:
        normalizer.old_reward = kept
