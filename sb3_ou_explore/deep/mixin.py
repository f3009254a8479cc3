"""What our deep agents add to the arguments and the set-up of SB3's."""

import difflib
import inspect
from typing import Any, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback

from sb3_ou_explore import checks
from sb3_ou_explore.deep.devices import automatic_device
from sb3_ou_explore.deep.policies import ScoutPolicy
from sb3_ou_explore.deep.saving import SavingMixin, readable
from sb3_ou_explore.deep.stepping import lean_stepping
from sb3_ou_explore.exploration.explorer import Explorer
from sb3_ou_explore.exploration.masks import check_unmasked, has_mask_method
from sb3_ou_explore.exploration.rule import Rule
from sb3_ou_explore.exploration.rules import RULES, make_rule, rule_name
from sb3_ou_explore.seeding import stream

_KEYWORDS = "exploration", "exploration_kwargs", "reward_noise", "compiled", "use_masking"


class OUMixin(SavingMixin):
    """Goes before ``DQN`` or ``QRDQN`` in a class's bases."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # help() and tools that inspect the constructor see the parent's arguments and then ours.
        if "__init__" in vars(cls):
            cls.__signature__ = None  # type: ignore[attr-defined]
        elif OUMixin in cls.__bases__:
            inherited = list(inspect.signature(super().__init__).parameters.values())[1:]
            own = inspect.signature(OUMixin.__init__).parameters
            cls.__signature__ = inspect.Signature(inherited + [own[name] for name in _KEYWORDS])  # type: ignore[attr-defined]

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
        _refuse_misplaced(type(self), kwargs)
        self.exploration, self.exploration_kwargs = exploration, exploration_kwargs
        self.reward_noise, self.compiled, self.use_masking = reward_noise, compiled, use_masking
        by_position = dict(zip(inspect.signature(super().__init__).parameters, args, strict=False))
        self._picks_device = (by_position | kwargs).get("device", "auto") == "auto"
        super().__init__(*args, **kwargs)

    def _setup_model(self) -> None:
        # load() overwrites the attributes after the constructor has run, so they are checked here.
        rule = make_rule(self.exploration, self.exploration_kwargs)
        if self.exploration in RULES.values():
            self.exploration = rule_name(self.exploration)  # A pickled class of ours would not open in stock SB3.
        self._check_arguments()
        if vars(self).pop("_picks_device", False) and (device := automatic_device(self)) != self.device:
            self.device = device
            if self.verbose >= 1:
                print(f'device="auto" picks {device}, where this model trains fastest')
        self._explorer = Explorer(rule, int(self.action_space.n), self.n_envs, self.seed, self.observation_space)  # type: ignore[attr-defined]
        self._noise_rng, self.explored = stream(self.seed, "reward noise"), np.zeros(self.n_envs, bool)
        super()._setup_model()
        self._prepare_buffer(self.replay_buffer)
        self._restore_state()

    def _check_arguments(self) -> None:
        self.reward_noise = checks.number("reward_noise", self.reward_noise, 0)
        self.compiled = checks.flag("compiled", self.compiled)
        if self.use_masking is None:
            self.use_masking = self.env is not None and has_mask_method(self.env)
        self.use_masking = checks.flag("use_masking", self.use_masking)
        if self._family.has_recipe != (
            isinstance(self.policy_class, type) and issubclass(self.policy_class, ScoutPolicy)
        ):
            raise ValueError(
                f"policy={self.policy_class} does not fit {type(self).__name__}: ScoutDQN, and only ScoutDQN, takes a "
                "ScoutPolicy. Pass a policy's name, and load a model with the class that saved it."
            )
        for name in ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction"):
            checks.number(name, getattr(self, name), 0)
        _refuse_offset(self.action_space, "action")
        _refuse_offset(self.observation_space, "observation")
        if self.reward_noise and self.replay_buffer_class and issubclass(self.replay_buffer_class, HerReplayBuffer):
            raise ValueError(
                f"reward_noise={self.reward_noise} does not work with HerReplayBuffer, which recomputes most rewards "
                "without it; pass reward_noise=0, or add the noise in the env's compute_reward."
            )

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
        """As in SB3, with 100,000 steps by default. ``tb_log_name`` defaults to the stock class's, or ScoutDQN."""
        assert self.env is not None, "You must set the environment before calling learn()"
        name = self._family.name if tb_log_name is None else tb_log_name
        if self.verbose >= 1 and self.compiled and (reason := self.why_not_compiled()):
            print(f"Not at full speed: {reason}.")
        with self._blas_threads(), lean_stepping(self.env, bool(self.use_masking) and has_mask_method(self.env)):
            try:
                return super().learn(total_timesteps, callback, log_interval, name, reset_num_timesteps, progress_bar)
            finally:
                self._after_learn()

    def _after_learn(self) -> None:
        """Called however ``learn`` has ended."""

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if self._has_own_targets:
            self._refuse_bypassed_train()
        if not self.use_masking:
            check_unmasked(self.env)
        elif not _takes(self.predict, "action_masks"):
            raise ValueError(
                f"use_masking=True, but {type(self).__name__}.predict takes no action_masks; add that argument and "
                "pass it on, or remove the override."
            )
        if self.seed is None and not self._explorer.has_run:  # Stock explores with this generator, so scripts seed it.
            self._seed_streams(int(self.action_space.np_random.integers(2**63)))
        return super()._setup_learn(*args, **kwargs)

    def _on_step(self) -> None:
        super()._on_step()
        self._end_step()

    def _end_step(self) -> None:
        if self._stored_steps != self.num_timesteps and self._stored_steps is not None and self._has_own_targets:
            raise ValueError(
                f"{self._who} has to see every step, but {type(self).__name__}._store_transition did not pass this "
                "one on; call super()._store_transition() in it each time."
            )
        self._logger.record("rollout/explored_share", self._explorer.recent_share)

    @classmethod
    def load(cls, path: Any, env: Any = None, device: th.device | str = "auto", *args: Any, **kwargs: Any) -> Self:
        """As in SB3; it opens stock zips too. A new ``exploration`` drops the saved ``exploration_kwargs``."""
        _refuse_misplaced(cls, kwargs)
        if "exploration" in kwargs:
            kwargs.setdefault("exploration_kwargs", None)
        if device == "auto":  # Which it will be is known only once the file has been read.
            device, kwargs["_picks_device"] = "cpu", True
        return super().load(readable(path, "zip"), env, device, *args, **kwargs)


def _takes(function: Any, name: str) -> bool:
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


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
