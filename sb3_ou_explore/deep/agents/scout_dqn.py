"""ScoutDQN: a DQN whose defaults need no tuning, and whose learner makes the most of a reward that it has seen once."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, RolloutReturn, Schedule, TrainFreq
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecEnv

from sb3_ou_explore import checks
from sb3_ou_explore.deep import policies
from sb3_ou_explore.deep.agents import defaults
from sb3_ou_explore.deep.agents.agent import Agent
from sb3_ou_explore.deep.agents.saving import HasArrays
from sb3_ou_explore.deep.collect.progress import Progress
from sb3_ou_explore.deep.compiled.engines import ScoutEngine
from sb3_ou_explore.deep.learners.scout import ScoutLearner
from sb3_ou_explore.deep.migration import drop_misfit_moments, upgraded_recipe
from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.deep.replay.scout import ScoutReplay
from sb3_ou_explore.exploration.rule import Rule

#: Updates on the first few new steps alone would undo what a loaded model has learned. So it first gathers this many
#: transitions, or as many as it has had updates if fewer, within half of any call to ``learn``.
REFILL = 5000
#: The default learning rate falls from the first to the second over this many updates. A high one finds a good policy
#: sooner, and a low one is less swayed by noise.
FIRST_RATE, LAST_RATE, FALLING_UPDATES = 9e-4, 5e-4, 60_000


class ScoutDQN(Agent, DQN):  # type: ignore[misc]
    """It takes the arguments of :class:`OUDQN`, with other defaults. These differ in meaning:

    :param learning_rate: By default it falls from 0.0009 to 0.0005 over the model's first 60,000 updates.
    :param buffer_size: By default a million transitions, or fewer if those would take over 2 GiB.
    :param learning_starts: It counts the steps of all calls to ``learn``.
    :param batch_size: By default 48, or 32 with convolutions.
    :param gradient_steps: By default one for each transition, however many envs there are; with convolutions, one
        for two.
    :param n_steps: The longest return: by default 5 steps, or 10 with convolutions. It stops before an action that is
        not the greedy one.
    :param target_update_interval: The number of gradient steps after which the target network moves by ``tau``.
    :param use_masking: By default, whether the env has ``action_masks()``.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": policies.ScoutPolicy,
        "CnnPolicy": policies.CnnPolicy,
        "MultiInputPolicy": policies.MultiInputPolicy,
    }
    #: The recipe of new models. A saved one keeps its own, as ``policy.recipe``.
    recipe: ClassVar[Recipe] = Recipe()
    policy: policies.ScoutPolicy
    #: The return of the best training episode, and its last step.
    best_return: float | None = None
    best_return_step: int | None = None
    #: With ``gradient_steps=-1``, one update is made for this many transitions.
    steps_per_update = 1
    _learner_class, _engine_class, _replay_class, _log_name = ScoutLearner, ScoutEngine, ScoutReplay, "ScoutDQN"
    _learner: ScoutLearner
    _replay: ScoutReplay
    #: In this call to ``learn``, the value of ``num_timesteps`` at which updates go on after the refill.
    _updates_from = 0
    #: The steps of earlier calls that ``num_timesteps`` no longer counts, but the warm-up does.
    _earlier_steps = 0
    #: The ``lr_schedule`` that we made, which the user may have replaced since.
    _default_rate: ConstantSchedule | None = None

    def __init__(
        self,
        policy: str | type[policies.ScoutPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule | None = None,
        buffer_size: int | None = None,
        learning_starts: int = 300,
        batch_size: int | None = None,
        tau: float = 0.1,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int | None = None,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int | None = None,
        target_update_interval: int = 1,
        exploration_fraction: float = 0.1,
        exploration_initial_eps: float = 0.1,
        exploration_final_eps: float = 0.1,
        max_grad_norm: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        exploration: str | type[Rule] = "scout",
        exploration_kwargs: dict[str, Any] | None = None,
        reward_noise: float = 0.0,
        compiled: bool = True,
        use_masking: bool | None = None,
        **unknown: Any,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "unknown", "__class__")}
        super().__init__(**arguments, **unknown)

    @classmethod
    def load(cls, path: Any, *args: Any, **kwargs: Any) -> Self:
        """As in SB3, ``policy_kwargs`` may only repeat what the model was made with."""
        given = kwargs.pop("policy_kwargs", None)
        if "gradient_steps" in kwargs:
            kwargs["steps_per_update"] = 1
        model = super().load(path, *args, **kwargs)
        if given is None:
            return model
        # What we filled in by ourselves need not be repeated.
        ours = {key: value for key, value in model.policy_kwargs.items() if key.startswith("features_extractor")}
        if ours | defaults.with_recipe(given, model.policy.recipe) != model.policy_kwargs:
            raise ValueError(f"policy_kwargs={given} differ from the saved {model.policy_kwargs}; leave them out.")
        return model

    def _check_arguments(self) -> None:
        super()._check_arguments()
        defaults.fill_in(self, is_loading=self._is_loading)
        for name in ("n_steps", "batch_size", "target_update_interval"):
            setattr(self, name, checks.integer(name, getattr(self, name), 1))
        self.gamma, self.tau = checks.number("gamma", self.gamma, 0, 1), checks.number("tau", self.tau, 0, 1)
        if self.optimize_memory_usage:
            raise ValueError("ScoutDQN does not work with optimize_memory_usage=True; pass a smaller buffer_size.")

    def _setup_model(self) -> None:
        self._is_loading = "_ou_state" in vars(self)
        if self._is_loading and "recipe" in self.policy_kwargs:
            self.policy_kwargs["recipe"] = upgraded_recipe(self.policy_kwargs["recipe"])
        self._progress = Progress(self.observation_space)
        with warnings.catch_warnings():  # Neither is true here: we sum the returns, and count the interval in updates.
            warnings.filterwarnings("ignore", "`n_steps=|The number of environments used is greater")
            super()._setup_model()
        if self.policy.pictures and (scout := self._collector.explorer.scout):
            scout.serve_pooled_network()
        if not self._is_loading:
            defaults.say_what_was_assumed(self.policy)
        self._collector.observers.append(self._progress.observe)
        self._refill = min(REFILL, self._n_updates, self.buffer_size // 2)

    def _setup_lr_schedule(self) -> None:
        if self.learning_rate is None:
            self.lr_schedule = self._default_rate = ConstantSchedule(FIRST_RATE)
        else:
            super()._setup_lr_schedule()

    def _update_learning_rate(self, optimizers: Any) -> None:
        """The default follows the updates, and not a call's progress, so it is the same however ``learn`` is split."""
        if self._default_rate:
            left = max(0, 1 - self._n_updates / FALLING_UPDATES)
            self._default_rate.val = LAST_RATE + (FIRST_RATE - LAST_RATE) * left
        super()._update_learning_rate(optimizers)

    def learn(self, *args: Any, **kwargs: Any) -> Self:  # type: ignore[override]
        """As in SB3, with 100,000 steps by default."""
        try:
            return super().learn(*args, **kwargs)
        finally:
            self._updates_from = 0

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        total, callback = super()._setup_learn(*args, **kwargs)
        self.exploration_rate = self.exploration_schedule(1 - self.num_timesteps / max(total, 1))
        missing = self._refill - self.replay_buffer.size() * self.n_envs  # type: ignore[union-attr]
        self._updates_from = self.num_timesteps + min(missing, (total - self.num_timesteps) // 2)
        self._earlier_steps = max(0, int(self._collector.explorer.counts[0].steps) - self.num_timesteps)
        return total, callback

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: Any,
        action_noise: ActionNoise | None = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        """As in SB3, whose ``learn`` warms up again at each call. Until it has, the updates are made here."""
        starts = learning_starts - self._earlier_steps
        result = super().collect_rollouts(env, callback, train_freq, replay_buffer, action_noise, starts, log_interval)
        if (every := self.steps_per_update) > 1:  # SB3 reads this count only as the number of updates.
            updates = self.num_timesteps // every - (self.num_timesteps - result.episode_timesteps) // every
            result = result._replace(episode_timesteps=updates)
        if starts < self.num_timesteps <= learning_starts and result.continue_training:
            steps = self.gradient_steps if self.gradient_steps >= 0 else result.episode_timesteps
            self.train(gradient_steps=steps, batch_size=self.batch_size)
        return result

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if self.num_timesteps >= self._updates_from:
            self._replay.catch_up(self.replay_buffer)
            experience = min(self._earlier_steps + self.num_timesteps, self.buffer_size)
            self._learner.rescaler(self.policy, self._learner.average, self._replay, experience)
            super().train(gradient_steps, batch_size)

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        super().set_parameters(load_path_or_dict, exact_match, device)
        drop_misfit_moments(self.policy.optimizer)
        if not self._is_loading:  # ``load`` calls this once, with the weights that the restored leads belong to.
            self._learner.average.forget()
        self._is_loading = False

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        super().load_replay_buffer(path, truncate_last_traj)
        self._refill = 0

    def _array_holders(self) -> list[HasArrays]:
        return [*super()._array_holders(), self._progress]

    def _excluded_save_params(self) -> list[str]:
        return [
            *super()._excluded_save_params(),
            "_progress",
            "_refill",
            "_updates_from",
            "_earlier_steps",
            "_is_loading",
            "_default_rate",
        ]

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: np.ndarray | None = None) -> None:
        super()._update_info_buffer(infos, dones)
        for info in infos:
            if "episode" in info and np.isfinite(total := float(info["episode"]["r"])):  # noqa: SIM102
                if self.best_return is None or total > self.best_return:
                    self.best_return, self.best_return_step = total, self.num_timesteps

    def dump_logs(self) -> None:
        if self.logger.output_formats:  # Counting is slow enough to notice.
            self.logger.record("rollout/cells_seen", self._progress.coverage.cells)
        if self.best_return is not None:
            self.logger.record("rollout/best_return", self.best_return)
            self.logger.record("rollout/best_return_step", self.best_return_step)
        super().dump_logs()

    def _on_step(self) -> None:
        """Unlike DQN's, this leaves the target network to the update."""
        self._n_calls += 1
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self._logger.record("rollout/exploration_rate", self.exploration_rate)
        self._end_step()
