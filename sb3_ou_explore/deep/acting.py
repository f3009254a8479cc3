"""Choosing actions: the rule's on exploring steps, and the network's best legal one otherwise."""

import copy
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.noise import ActionNoise

from sb3_ou_explore.deep.masking import Masks
from sb3_ou_explore.deep.observations import count_rows
from sb3_ou_explore.deep.targets import best_action
from sb3_ou_explore.deep.training import TrainingMixin
from sb3_ou_explore.exploration.explorer import Explorer
from sb3_ou_explore.exploration.masks import has_mask_method, predict_masks, random_legal
from sb3_ou_explore.exploration.rule import GREEDY

#: A user's ``predict`` is taken to explore by itself if it reads ε, or gives two answers in this many tries at ε = 1.
PROBES = 30


class ActingMixin(TrainingMixin):
    """The rule advances in ``_sample_action``, and never in ``predict``, which evaluation also calls."""

    exploration_rate: float
    #: For callbacks: which envs took the rule's action, and not the greedy one, at the latest step.
    explored: np.ndarray
    _explorer: Explorer
    _transient = *TrainingMixin._transient, "_masks", "_stock_predict", "_predict_explores"
    _masks: Masks | None = None
    _stock_predict = False
    _predict_explores: bool | None = None

    def _changed_parts(self) -> Iterator[str | None]:
        yield from super()._changed_parts()
        yield self._family.predict.changed(self)

    def _start_acting(self) -> None:
        self._attach(self.batch_size, training=False)
        self._stock_predict, self._predict_explores = not self._family.predict.changed(self), None

    @property
    def _raw_observations(self) -> Any:
        """The observations to act from, before any ``VecNormalize``."""
        return self._last_obs if self._vec_normalize_env is None else self._last_original_obs

    def _is_blank(self) -> bool:
        """Whether the rule goes on choosing every action after ``learning_starts``."""
        return False

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        legal, warm_up = self._masks.of(self.env) if self._masks else None, self.num_timesteps < learning_starts
        rule_only = warm_up or self._is_blank()
        actions, n_greedy = self._explorer.step(self.exploration_rate, rule_only, legal, self._raw_observations)
        self.explored = actions != GREEDY if 0 < n_greedy < len(actions) else _flags(not n_greedy, len(actions))
        is_stock = self._stock_predict and getattr(self.predict, "__func__", None) is _PREDICT
        if not (is_stock or warm_up or n_greedy == len(actions) or legal is not None):
            actions = np.where(self.explored, self._explore_through_predict(actions), GREEDY)
        if is_stock and self._explorer.allowed is not None:
            legal = self._explorer.allowed
        if n_greedy and is_stock and (engine := self._acting_engine()):
            engine.fill_greedy(self._last_obs, actions, legal)
        elif n_greedy:
            actions = np.where(self.explored, actions, self._predict_greedy(legal))
        actions = actions.astype(self.action_space.dtype, copy=False)
        return actions, actions

    def _acting_engine(self) -> Any:
        engine = self._engine if self.compiled else None
        return engine if engine is None or engine.acting.holds() else self._attach(self.batch_size, training=False)

    def _predict_greedy(self, legal: np.ndarray | None) -> np.ndarray:
        if legal is None:
            return self.predict(self._last_obs, deterministic=True)[0]
        actions = self.predict(self._last_obs, deterministic=True, action_masks=legal)[0]
        if not legal[np.arange(len(legal)), actions].all():
            raise ValueError(f"{type(self).__name__}.predict chose an illegal action; have it obey action_masks.")
        return actions

    def _explore_through_predict(self, actions: np.ndarray) -> np.ndarray:
        """Let a user's ``predict`` veto the rule's actions, which it gets in place of the action space's samples."""
        space, rate, offered = self.action_space, self.exploration_rate, actions.clip(0).tolist()

        def sample(*args: Any, **kwargs: Any) -> Any:
            return offered.pop(0) if offered and not (args or kwargs) else space.sample(*args, **kwargs)

        def ask() -> np.ndarray:
            return np.asarray(self.predict(self._last_obs, deterministic=False)[0])

        self.action_space, self.exploration_rate = copy.copy(space), 1.0
        self.action_space.sample = sample  # type: ignore[method-assign]
        try:
            answer = ask()
            if len(offered) < len(actions):
                return answer
            if self._predict_explores is None:
                varies = (not np.array_equal(ask(), answer) for _ in range(PROBES))
                reads_epsilon = "exploration_rate" in getattr(getattr(self.predict, "__code__", None), "co_names", ())
                self._predict_explores = has_mask_method(self.env) or reads_epsilon or any(varies)
            return answer if self._predict_explores else actions
        finally:
            self.action_space, self.exploration_rate = space, rate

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
        n_rows = count_rows(self.observation_space, observation) if deterministic and self._stock_predict else 0
        if n_rows and not self._family.predict.changed() and (engine := self._acting_engine()):
            legal = predict_masks(action_masks, n_rows, n_actions, masked)
            return engine.greedy(observation, n_rows, legal), state
        if not masked:
            return super().predict(observation, state, episode_start, deterministic)
        self.policy.set_training_mode(False)
        tensors, is_batch = self.policy.obs_to_tensor(observation)
        with th.no_grad():
            outputs = self._family.networks(self.policy)[0](tensors).float().cpu().numpy()
        masks: Any = predict_masks(action_masks, len(outputs), n_actions, masked)
        if not deterministic and np.random.rand() < self.exploration_rate:
            actions = random_legal(masks, self.action_space.np_random)
        else:
            means = outputs.reshape(len(outputs), -1, n_actions).mean(axis=1, keepdims=True)
            actions = np.array(list(map(best_action, means, masks)))
        return (actions if is_batch else actions.squeeze(axis=0)), state


_PREDICT = ActingMixin.predict


@cache
def _flags(value: bool, n: int) -> np.ndarray:
    """Shared and read-only, since a new array at each step costs a fiftieth of the step."""
    flags = np.full(n, value)
    flags.setflags(write=False)
    return flags
