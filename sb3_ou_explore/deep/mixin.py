"""What OUDQN and OUQRDQN add to their parents: an exploration rule and reward noise."""

import difflib
import inspect
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from sb3_contrib import QRDQN
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import MaybeCallback

from sb3_ou_explore import checks
from sb3_ou_explore.deep.compiled.mixin import CompiledMixin
from sb3_ou_explore.exploration.explorer import Explorer
from sb3_ou_explore.exploration.migration import MODEL_FORMAT, check_format
from sb3_ou_explore.exploration.rule import GREEDY, Rule
from sb3_ou_explore.exploration.rules import RULES, make_rule, rule_name
from sb3_ou_explore.seeding import stream

_KEYWORDS = "exploration", "exploration_kwargs", "reward_noise", "compiled"


class OUMixin(CompiledMixin):
    """Goes before ``DQN`` or ``QRDQN`` in a class's bases."""

    exploration_rate: float
    _explorer: Explorer

    def __init_subclass__(cls) -> None:
        # help() and tools that inspect the constructor see the parent's arguments and then ours.
        if OUMixin in cls.__bases__:
            inherited = list(inspect.signature(super().__init__).parameters.values())[1:]
            own = inspect.signature(OUMixin.__init__).parameters
            cls.__signature__ = inspect.Signature(inherited + [own[name] for name in _KEYWORDS])  # type: ignore[attr-defined]
        elif "__init__" in vars(cls):
            cls.__signature__ = None  # type: ignore[attr-defined]

    def __init__(
        self,
        *args: Any,
        exploration: str | type[Rule] = "ou",
        exploration_kwargs: dict[str, Any] | None = None,
        reward_noise: float = 0.0,
        compiled: bool = True,
        **kwargs: Any,
    ) -> None:
        _refuse_misplaced(type(self), kwargs)
        self.exploration, self.exploration_kwargs = exploration, exploration_kwargs
        self.reward_noise, self.compiled = reward_noise, compiled
        super().__init__(*args, **kwargs)

    def _setup_model(self) -> None:
        # load() overwrites the attributes after the constructor has run, so they are checked here.
        rule = make_rule(self.exploration, self.exploration_kwargs)
        if self.exploration in RULES.values():
            self.exploration = rule_name(self.exploration)  # A pickled class of ours would not open in stock SB3.
        self.reward_noise = checks.number("reward_noise", self.reward_noise, 0)
        self.compiled = checks.flag("compiled", self.compiled)
        for name in ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction"):
            checks.number(name, getattr(self, name), 0)
        _refuse_offset(self.action_space, "action")
        _refuse_offset(self.observation_space, "observation")
        if self.reward_noise and self.replay_buffer_class and issubclass(self.replay_buffer_class, HerReplayBuffer):
            raise ValueError(
                f"reward_noise={self.reward_noise} does not work with HerReplayBuffer, which recomputes most rewards "
                "without it; pass reward_noise=0, or add the noise in the env's compute_reward."
            )
        self._explorer = Explorer(rule, int(self.action_space.n), self.n_envs, self.seed)  # type: ignore[attr-defined]
        self._noise_rng = stream(self.seed, "reward noise")
        super()._setup_model()
        if saved := vars(self).pop("_ou_state", None):
            check_format(saved["format"], "The model")
            same_seed = saved["seed"] == self.seed
            self._explorer.set_state(saved["explorer"], saved["format"], stream_too=same_seed)
            if same_seed:
                self._noise_rng.bit_generator.state = saved["noise_rng"]

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed SB3's generators, the exploration and the reward noise. A rule that has run keeps its state."""
        super().set_random_seed(seed)
        if seed is not None and "_explorer" in vars(self):
            self._seed_streams(seed)

    def _seed_streams(self, seed: int) -> None:
        self._explorer.seed(seed)
        self._noise_rng = stream(seed, "reward noise")

    @property
    def explored_share(self) -> float:
        """The share of all training steps so far, warm-up included, whose action the rule chose."""
        return self._explorer.share

    def learn(  # type: ignore[override]
        self,
        total_timesteps: int = 100_000,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """As in SB3, with 100,000 steps by default. ``tb_log_name`` defaults to the stock class's."""
        name = ("QRDQN" if isinstance(self, QRDQN) else "DQN") if tb_log_name is None else tb_log_name
        with self._blas_threads():
            return super().learn(total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if self.seed is None and not self._explorer.has_run:  # Stock explores with this generator, so scripts seed it.
            self._seed_streams(int(self.action_space.np_random.integers(2**63)))
        before = self._last_episode_starts
        result = super()._setup_learn(*args, **kwargs)
        if self._last_episode_starts is not before:  # SB3 has reset the envs.
            self._explorer.episode_starts[:] = True
        return result

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, n_greedy = self._explorer.step(self.exploration_rate, self.num_timesteps < learning_starts)
        if n_greedy and not self._fill_greedy(actions):
            greedy, _ = self.predict(self._last_obs, deterministic=True)  # type: ignore[arg-type]
            actions = np.asarray(greedy) if n_greedy == len(actions) else np.where(actions == GREEDY, greedy, actions)
        actions = actions.astype(self.action_space.dtype, copy=False)
        return actions, actions

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: Any,
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        self._explorer.episode_starts[:] = dones
        if not self.reward_noise:
            return super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        noise = self.reward_noise * self._noise_rng.standard_normal(len(dones), np.float32)
        if (normalizer := self._vec_normalize_env) is None:
            return super()._store_transition(replay_buffer, buffer_action, new_obs, reward + noise, dones, infos)
        # Under VecNormalize, SB3 ignores the reward argument and stores the wrapper's original reward.
        clean = normalizer.old_reward
        normalizer.old_reward = clean + noise
        try:
            super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        finally:
            normalizer.old_reward = clean

    def _on_step(self) -> None:
        super()._on_step()
        self._logger.record("rollout/explored_share", self._explorer.recent_share)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_explorer", "_noise_rng"]

    def save(self, path: Any, exclude: Any = None, include: Any = None) -> None:
        """As in SB3. The rule's state is added as plain JSON, so stock SB3 opens the zip too."""
        self._ou_state = {
            "format": MODEL_FORMAT,
            "seed": self.seed,
            "explorer": self._explorer.get_state(),
            "noise_rng": self._noise_rng.bit_generator.state,
        }
        try:
            super().save(path, exclude, include)
        finally:
            del self._ou_state

    @classmethod
    def load(cls, path: Any, *args: Any, **kwargs: Any) -> Self:
        """As in SB3; it opens stock zips too. A new ``exploration`` drops the saved ``exploration_kwargs``."""
        _refuse_misplaced(cls, kwargs)
        if "exploration" in kwargs:
            kwargs.setdefault("exploration_kwargs", None)
        return super().load(path, *args, **kwargs)


def _refuse_misplaced(cls: type, kwargs: dict[str, Any]) -> None:
    """SB3's ``load`` takes any keyword without a word, so a slip in one of ours would be lost."""
    rule_keywords = {name for rule in RULES.values() for name in inspect.signature(rule).parameters}
    known = {name for base in cls.__mro__ for name in inspect.signature(vars(base).get("__init__", id)).parameters}
    for key in kwargs.keys() - known - {"exploration_rate", "exploration_schedule"}:
        if key in rule_keywords:
            raise TypeError(f"{key} is an argument of the rule; pass exploration_kwargs={{{key!r}: {kwargs[key]!r}}}.")
        if close := difflib.get_close_matches(key, _KEYWORDS, n=1, cutoff=0.85):
            raise TypeError(f"{key} is an unknown keyword; did you mean {close[0]}?")


def _refuse_offset(space: spaces.Space, kind: str) -> None:
    for part in space.values() if isinstance(space, spaces.Dict) else [space]:
        if np.any(getattr(part, "start", 0)):
            raise ValueError(
                f"env has the {kind} space {part}, but SB3's networks count from 0; shift it to start at 0 with "
                f"gymnasium.wrappers.Transform{kind.title()}."
            )
