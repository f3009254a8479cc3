"""What the three classes share: each of SB3's methods, handed to the part that does its work."""

import inspect
from contextlib import nullcontext
from functools import partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback, RolloutReturn, TrainFreq
from stable_baselines3.common.vec_env import VecEnv

from sb3_ou_explore.deep.agents import arguments, export, overrides, saving
from sb3_ou_explore.deep.agents.devices import automatic_device
from sb3_ou_explore.deep.collect import rollout
from sb3_ou_explore.deep.collect.acting import Veto, greedy_actions
from sb3_ou_explore.deep.collect.collector import Collector
from sb3_ou_explore.deep.collect.stepping import lean_stepping
from sb3_ou_explore.deep.compiled.engine import Engine
from sb3_ou_explore.deep.compiled.route import Route
from sb3_ou_explore.deep.learners.learner import Learner, as_array
from sb3_ou_explore.deep.learners.targets import best_action
from sb3_ou_explore.deep.networks.nature_cnn import fast_convolutions
from sb3_ou_explore.deep.observations import count_rows
from sb3_ou_explore.deep.policies import ScoutPolicy
from sb3_ou_explore.deep.replay.replay import Replay
from sb3_ou_explore.exploration.explorer import Explorer
from sb3_ou_explore.exploration.masks import check_unmasked, has_mask_method, predict_masks, random_legal
from sb3_ou_explore.exploration.rule import GREEDY, Rule
from sb3_ou_explore.exploration.rules import RULES, make_rule, rule_name
from sb3_ou_explore.files import with_suffix
from sb3_ou_explore.mirrors import Mirror, users_own
from sb3_ou_explore.observations import copied

#: The attributes that hold an agent's parts, which save what they need by themselves.
_PARTS = "_collector", "_replay", "_learner", "_route", "_veto", "_shortcuts", "_own_train"


class Agent(OffPolicyAlgorithm):
    """Goes before ``DQN`` or ``QRDQN`` in a class's bases, since neither is a subclass of the other."""

    _learner_class: ClassVar[type[Learner]]
    _engine_class: ClassVar[type[Engine]]
    _replay_class: ClassVar[type[Replay]] = Replay
    #: The name of TensorBoard's runs.
    _log_name: ClassVar[str]
    exploration_rate: float
    _n_calls: int
    max_grad_norm: Any
    target_update_interval: int
    _shortcuts = overrides.Shortcuts()
    _own_train: overrides.OwnTrainCheck | None = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # help() and tools that inspect the constructor see the parent's arguments and then ours.
        if "__init__" in vars(cls):
            cls.__signature__ = None  # type: ignore[attr-defined]
        elif Agent in cls.__bases__:
            inherited = list(inspect.signature(super().__init__).parameters.values())[1:]
            own = inspect.signature(Agent.__init__).parameters
            cls.__signature__ = inspect.Signature(inherited + [own[name] for name in arguments.KEYWORDS])  # type: ignore[attr-defined]

    def __init__(
        self,
        *args: Any,
        exploration: str | type[Rule] = "ou",
        exploration_kwargs: dict[str, Any] | None = None,
        reward_noise: float = 0.0,
        compiled: bool = True,
        use_masking: bool | None = False,
        **kwargs: Any,
    ) -> None:
        arguments.refuse_misplaced(type(self), kwargs)
        self.exploration, self.exploration_kwargs = exploration, exploration_kwargs
        self.reward_noise, self.compiled, self.use_masking = reward_noise, compiled, use_masking
        given = dict(zip(inspect.signature(super().__init__).parameters, args, strict=False)) | kwargs
        self._asked_device = given.get("device", "auto")
        try:
            super().__init__(*args, **kwargs)
        except AssertionError:  # SB3's has no way out. Only now has an env that was given by its id been made.
            arguments.refuse_other_actions(type(self).__name__, vars(self).get("action_space"))
            raise

    def _setup_model(self) -> None:
        # load() overwrites the attributes after the constructor has run, so they are checked here.
        rule = make_rule(self.exploration, self.exploration_kwargs)
        if self.exploration in RULES.values():
            self.exploration = rule_name(self.exploration)  # A pickled class of ours would not open in stock SB3.
        self._check_arguments()
        self.device = automatic_device(self, self._engine_class, vars(self).pop("_asked_device", self.device))
        super()._setup_model()
        explorer = Explorer(rule, int(self.action_space.n), self.n_envs, self.seed, self.observation_space)  # type: ignore[attr-defined]
        self._replay, self._learner = self._replay_class(self), self._learner_class(self)
        self._collector, self._veto = Collector(explorer, self._replay, self.seed), Veto(self)
        self._route = Route(self, self._learner, self._replay, self._engine_class)
        self._replay.adopt(self.replay_buffer)
        if saved := vars(self).pop("_ou_state", None):
            saving.set_state(saved, self.seed, self._collector, self._array_holders())

    def _check_arguments(self) -> None:
        arguments.check_arguments(self)
        is_scouts = isinstance(self.policy_class, type) and issubclass(self.policy_class, ScoutPolicy)
        if is_scouts != issubclass(self.policy_aliases["MlpPolicy"], ScoutPolicy):
            raise ValueError(
                f"policy={self.policy_class} does not fit {type(self).__name__}: ScoutDQN, and only ScoutDQN, takes a "
                "ScoutPolicy. Pass a policy's name, and load a model with the class that saved it."
            )

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed SB3's generators, the exploration and the reward noise. A rule that has run keeps its state."""
        super().set_random_seed(seed)
        if seed is not None and "_collector" in vars(self):
            self._collector.seed(seed)

    @property
    def explored(self) -> np.ndarray:
        """For callbacks: which envs took the rule's action, and not the greedy one, at the latest step."""
        return self._collector.explored

    @property
    def explored_share(self) -> float:
        """The share of all training steps so far, warm-up included, whose action the rule chose."""
        return self._collector.explorer.share

    def why_not_compiled(self) -> str | None:
        """Why the model trains on torch, or which method runs in place of a compiled part, and the mend. Else None."""
        if obstacle := self._route.obstacle():
            return str(obstacle)
        name = next(filter(None, overrides.changed_methods(self, self._learner.algorithm, self._replay)), None)
        return name and f"{name} is not the code that we mirror, so it runs itself; all else is compiled"

    def learn(  # type: ignore[override]
        self,
        total_timesteps: int = 100_000,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """As in SB3, with 100,000 steps by default. ``tb_log_name`` defaults to the stock class's, or ScoutDQN."""
        assert self.env is not None, "You must set the environment before calling learn()"
        name = self._log_name if tb_log_name is None else tb_log_name
        reason = self.why_not_compiled()
        if self.verbose >= 1 and self.compiled and reason:
            print(f"Not at full speed: {reason}.")
        is_alone = callback is None and not reason and type(self).__module__.startswith(f"{__package__}.")
        asks_masks = bool(self.use_masking) and has_mask_method(self.env)
        with self._route.learning(is_alone=is_alone), lean_stepping(self.env, asks_masks):
            super().learn(total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar)
        if self._own_train:
            self._own_train.after()
        return self

    def _setup_learn(
        self, total_timesteps: int, callback: MaybeCallback = None, *args: Any, **kwargs: Any
    ) -> tuple[int, BaseCallback]:
        env, collector, masked = self.env, self._collector, bool(self.use_masking)
        assert env is not None
        self._shortcuts = overrides.shortcuts(self, self._learner.algorithm)
        self._refuse_what_would_not_run(callback)
        if self.seed is None and not collector.explorer.has_run:  # Stock explores with this one, so scripts seed it.
            collector.seed(int(self.action_space.np_random.integers(2**63)))
        self._replay.adopt(self.replay_buffer)
        if interrupted := collector.needs_reset(env, masked):
            self._last_obs = None  # So SB3 resets the envs.
        before, collector.in_step = self._last_episode_starts, True
        result = super()._setup_learn(total_timesteps, callback, *args, **kwargs)
        if was_reset := self._last_episode_starts is not before:
            self._replay.cut(interrupted=interrupted)
        self._last_obs = copied(self._last_obs)
        collector.start(env, self._raw_observations, masked=masked, was_reset=was_reset)
        self._route.attach(self.batch_size, training=False)
        return result

    def _refuse_what_would_not_run(self, callback: MaybeCallback) -> None:
        if who := self._replay.drawer:
            overrides.refuse_bypassed_train(self, self._learner.algorithm, who)
        self._own_train = overrides.OwnTrainCheck(self) if self.use_masking and users_own(self.train) else None
        if not self.use_masking:
            check_unmasked(self.env)
        elif self._shortcuts.predicts:
            arguments.refuse_blind_evaluation(callback)
        else:
            arguments.refuse_blind_predict(self)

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
        """As in SB3."""
        given = env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval
        if self._own_train:
            self._own_train.after()
        if self.compiled and self._shortcuts.collects and rollout.is_valid(train_freq, env.num_envs):
            if self._route.engine is None:  # A plain MLP is the same in both modes.
                self.policy.set_training_mode(False)
            result = rollout.collect_rollouts(self, *given)
        else:
            result = super().collect_rollouts(*given)
        if self._own_train:
            self._own_train.before()
        return result

    @property
    def _raw_observations(self) -> Any:
        """The observations to act from, before any ``VecNormalize``."""
        return self._last_obs if self._vec_normalize_env is None else self._last_original_obs

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rule advances here, and never in ``predict``, which evaluation also calls."""
        collector, observations, warm_up = self._collector, self._last_obs, self.num_timesteps < learning_starts
        actions, n_greedy, legal = collector.explore(self.env, self._raw_observations, self.exploration_rate, warm_up)  # type: ignore[arg-type]
        is_stock = self._shortcuts.predicts and getattr(self.predict, "__func__", None) is _PREDICT
        if not (is_stock or warm_up or n_greedy == len(actions) or legal is not None):
            actions = np.where(collector.explored, self._veto(observations, actions), GREEDY)
        if is_stock and collector.explorer.allowed is not None:
            legal = collector.explorer.allowed
        if n_greedy and is_stock and (engine := self._route.for_acting()):
            engine.fill_greedy(observations, actions, legal, self._n_calls)
        elif n_greedy:
            with self._learner.acting(self._n_calls):
                actions = np.where(collector.explored, actions, greedy_actions(self, observations, legal))
        actions = actions.astype(self.action_space.dtype, copy=False)
        return actions, actions

    def _store_transition(
        self, replay_buffer: Any, buffer_action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any
    ) -> None:
        collector, normalizer, raw_obs, clean = self._collector, self._vec_normalize_env, new_obs, reward
        if normalizer is not None:
            raw_obs, clean = normalizer.get_original_obs(), normalizer.get_original_reward()
        result = raw_obs, clean, dones, infos
        step = collector.read(self.env, self._raw_observations, buffer_action, result, self.reward_noise)  # type: ignore[arg-type]
        if self._shortcuts.stores and self._replay.can_write(replay_buffer, len(dones)):
            collector.observe(step, replay_buffer)
            self._last_original_obs = self._last_obs if normalizer is None else raw_obs
            self._last_obs = new_obs
        else:
            given = super()._store_transition, normalizer, replay_buffer, step, new_obs, reward, infos
            collector.observe(step, replay_buffer, partial(rollout.store_as_sb3, *given))
        if self._shortcuts.copies:
            self._last_obs = copied(new_obs)
        collector.in_step = False

    def _on_step(self) -> None:
        super()._on_step()
        self._end_step()

    def _end_step(self) -> None:
        if self._collector.in_step and (who := self._replay.drawer):
            raise ValueError(
                f"{who} has to see every step, but {type(self).__name__}._store_transition did not pass this one on; "
                "call super()._store_transition() in it each time."
            )
        self._collector.in_step = False
        self._logger.record("rollout/explored_share", self._collector.explorer.recent_share)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """As in SB3. The model's tensors stay torch's, so either route may take over at any moment."""
        self._own_train = None  # A user's own has handed over.
        if gradient_steps < 1:
            return
        self._replay.catch_up(self.replay_buffer)
        engine = self._route.for_training(batch_size)
        with fast_convolutions(self.policy) if self.compiled and not engine else nullcontext():
            if not (engine or self._replay.drawer):
                return super().train(gradient_steps, batch_size)
            self._update_learning_rate(self.policy.optimizer)
            if engine:
                loss = engine.train(gradient_steps)
            else:
                loss = self._learner.train(self._replay.samples(gradient_steps, batch_size))
        self._logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self._logger.record("train/loss", loss)

    def predict(  # type: ignore[override]
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """As in SB3: plain ε-greedy unless ``deterministic``.

        :param action_masks: Which actions are legal, for each observation. A model trained with masks needs them.
        """
        n_actions, masked = int(self.action_space.n), action_masks is not None or bool(self.use_masking)  # type: ignore[attr-defined]
        n_rows = count_rows(self.observation_space, observation) if deterministic and self._shortcuts.predicts else 0
        if n_rows and not Mirror(self._learner.algorithm, "predict").changed() and (engine := self._route.for_acting()):
            return engine.greedy(observation, n_rows, predict_masks(action_masks, n_rows, n_actions, masked)), state
        if not masked:
            return super().predict(observation, state, episode_start, deterministic)
        self.policy.set_training_mode(False)
        tensors, is_batch = self.policy.obs_to_tensor(observation)
        with th.no_grad():
            values = as_array(self._learner.action_values(self.policy, tensors))
        masks: Any = predict_masks(action_masks, len(values), n_actions, masked)
        if not deterministic and np.random.rand() < self.exploration_rate:
            actions = random_legal(masks, self.action_space.np_random)
        else:
            actions = np.array(list(map(best_action, values[:, None], masks)))
        return (actions if is_batch else actions.squeeze(axis=0)), state

    def _array_holders(self) -> list[saving.HasArrays]:
        return [self._learner, *filter(None, [self._collector.explorer.scout])]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *_PARTS]

    def save(self, path: Any, exclude: Any = None, include: Any = None) -> None:
        """As in SB3, with the rule's state. If it fails, an earlier file at ``path`` stays as it was."""
        self._ou_state = saving.get_state(self.seed, self._collector, self._array_holders())
        try:
            with saving.writing(path, "zip") as file:
                super().save(file, exclude, include)
        finally:
            del self._ou_state

    def export(self, path: str | PathLike[str]) -> None:
        """Write the greedy policy as an ONNX file. This needs the ``onnx`` package.

        Its input is ``observation``, a batch of the env's own, or one for each key of a Dict; with masking, also
        ``action_masks``. Its outputs are ``action`` and ``action_values``.
        """
        export.export(self, self._learner_class, with_suffix(path, "onnx"))

    @classmethod
    def load(cls, path: Any, env: Any = None, device: th.device | str = "auto", *args: Any, **kwargs: Any) -> Self:
        """As in SB3; it opens stock zips too. A new ``exploration`` drops the saved ``exploration_kwargs``."""
        arguments.refuse_misplaced(cls, kwargs)
        if "exploration" in kwargs:
            kwargs.setdefault("exploration_kwargs", None)
        # The file is read on the CPU: it says what "auto" means, and may hold float64, which some devices refuse.
        return super().load(saving.readable(path, "zip"), env, "cpu", *args, _asked_device=device, **kwargs)

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        """As in SB3. The parameters end up on the model's device."""
        super().set_parameters(saving.readable(load_path_or_dict, "zip"), exact_match, "cpu")

    def save_replay_buffer(self, path: Any) -> None:
        """As in SB3, with the action masks. If it fails, an earlier file at ``path`` stays as it was."""
        self._replay.catch_up(self.replay_buffer)
        with saving.writing(path, "pkl") as file:
            super().save_replay_buffer(file)

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        """As in SB3. If the buffer is refused, the model keeps the one that it had."""
        earlier = self.replay_buffer
        try:
            super().load_replay_buffer(saving.readable(path, "pkl"), truncate_last_traj)
            self._replay.adopt(self.replay_buffer)
        except Exception:
            self.replay_buffer = earlier
            raise


_PREDICT = Agent.predict
