"""Routes ``train`` to the compiled update while the model meets its conditions, and to torch otherwise."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, ClassVar

import torch as th
from sb3_contrib import QRDQN
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from threadpoolctl import ThreadpoolController

from sb3_ou_explore.deep import mirrored
from sb3_ou_explore.deep.compiled import conditions
from sb3_ou_explore.deep.compiled.engine import Engine
from sb3_ou_explore.deep.compiled.layout import layout_of
from sb3_ou_explore.deep.convolution import fast_convolutions
from sb3_ou_explore.deep.families import DQN_FAMILY, QRDQN_FAMILY, Family
from sb3_ou_explore.deep.replay import add_flags, add_masks, refuse_buffer
from sb3_ou_explore.deep.update import TorchUpdate

#: A model that runs on torch asks again after this many calls to ``train`` whether it still has to.
RECHECK_INTERVAL = 100


class TrainingMixin(OffPolicyAlgorithm):
    """The update. The model's tensors stay torch's, so either route may take over at any moment."""

    compiled: bool
    use_masking: bool | None
    #: Attributes that hold addresses or belong to one env, and so are neither saved nor copied.
    _transient: ClassVar[tuple[str, ...]] = "_engine", "_torch_update", "_recheck_in"
    _engine: Engine | None = None
    _torch_update: TorchUpdate | None = None
    _recheck_in = 0
    _family: ClassVar[Family] = DQN_FAMILY

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if issubclass(cls, QRDQN):
            cls._family = QRDQN_FAMILY

    @property
    def _has_own_targets(self) -> bool:
        """Whether SB3's ``train`` and ``sample`` would not do."""
        return bool(self.use_masking) or self._family.has_recipe

    @property
    def _who(self) -> str:
        """What the user chose that has targets of its own."""
        return "ScoutDQN" if self._family.has_recipe else "use_masking=True"

    def why_not_compiled(self) -> str | None:
        """Why the model trains on torch, or which method runs in place of a compiled part, and the mend. Else None."""
        if reason := self._why_on_torch():
            return reason
        name = next(filter(None, self._changed_parts()), None)
        return name and f"{name} is not the code that we mirror, so it runs itself; all else is compiled"

    def _why_on_torch(self) -> str | None:
        family = self._family
        if not self.compiled:
            return "compiled=False"
        if name := not self._has_own_targets and (self._base_override("train") or family.train.changed()):
            return conditions.not_mirrored(name)
        if family.networks(self) != family.networks(self.policy):
            return "the model's networks are not its policy's; change both or neither"
        return next(conditions.obstacles(self.policy, family), None)

    def _changed_parts(self) -> Iterator[str | None]:
        """Methods that run themselves while the rest stays compiled."""
        if not self._has_own_targets or mirrored.users_own(self.train):
            yield self._family.train.changed(self)
        if not isinstance(self.replay_buffer, HerReplayBuffer) and self.replay_buffer is not None:
            yield None if self._has_own_targets else mirrored.sampling_change(self.replay_buffer)
            yield mirrored.adding_change(self.replay_buffer)
        if self._vec_normalize_env is not None:
            yield mirrored.NORMALISING.changed(self._vec_normalize_env)

    def _base_override(self, name: str) -> str | None:
        """The method's full name, if a class between ours and the stock algorithm has one of its own."""
        classes = type(self).__mro__
        between = classes[classes.index(TrainingMixin) + 1 : classes.index(self._family.algorithm)]
        return next((f"{kind.__name__}.{name}" for kind in between if name in vars(kind)), None)

    def _refuse_bypassed_train(self) -> None:
        """Our targets replace the stock ``train``, so a user's would either not run or not compute them."""
        name = self._base_override("train")
        if mirrored.users_own(self._family.algorithm.train):  # type: ignore[attr-defined]
            name = f"a patch of {self._family.algorithm.__name__}.train"
        if name:
            raise ValueError(f"{self._who} has an update of its own, so {name} would never run; use one or the other.")
        code = getattr(self.train, "__code__", None)
        if self.use_masking and code and mirrored.users_own(self.train) and not _calls_on(code):
            raise ValueError(
                f"use_masking=True, but {type(self).__name__}.train computes its own targets, which would bootstrap "
                "from illegal actions; call super().train() in it, or pass use_masking=False."
            )

    def _prepare_buffer(self, buffer: Any) -> None:
        if self._has_own_targets:
            refuse_buffer(buffer, self._who)
        if self.use_masking:
            add_masks(buffer)
        if self._family.has_recipe:
            add_flags(buffer)

    def _horizon(self) -> tuple[int, float]:
        """The most steps in a return, and their discount."""
        buffer = self.replay_buffer
        return (buffer.n_steps, buffer.gamma) if isinstance(buffer, NStepReplayBuffer) else (1, self.gamma)

    def _attach(self, batch_size: int, *, training: bool) -> Engine | None:
        if self._why_on_torch():
            self._engine, self._recheck_in = None, RECHECK_INTERVAL
            return None
        layout = layout_of(self, batch_size)
        if self._engine is None or self._engine.layout != layout:
            self._engine = Engine(layout)
        self._engine.attach(self, training=training)
        return self._engine

    def _blas_threads(self) -> AbstractContextManager[Any]:
        """Hold BLAS to at most torch's thread count, which is the setting that SB3's users know."""
        if self._why_on_torch():
            return nullcontext()
        return _blas().limit(limits=min([th.get_num_threads(), *(pool["num_threads"] for pool in _blas().info())]))

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        engine = self._engine
        if not self.compiled or gradient_steps < 1:
            engine = None
        elif engine is None and self._recheck_in:
            self._recheck_in -= 1
        elif engine is None or not engine.can_train(batch_size):
            engine = self._attach(batch_size, training=True)
        if engine is not None:
            return self._train_by(engine, gradient_steps)
        with fast_convolutions(self.policy) if self.compiled else nullcontext():
            if gradient_steps < 1 or not self._has_own_targets:
                return super().train(gradient_steps, batch_size)
            if self._torch_update is None or not self._torch_update.is_current(batch_size):
                self._torch_update = TorchUpdate(self, batch_size)
            self._train_by(self._torch_update, gradient_steps)

    def _train_by(self, route: Engine | TorchUpdate, gradient_steps: int) -> None:
        self._update_learning_rate(self.policy.optimizer)
        loss = route.train(self, gradient_steps)
        self._n_updates += gradient_steps
        self._logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self._logger.record("train/loss", loss)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *self._transient]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self._transient}


def _calls_on(code: Any) -> bool:
    """Whether a user's ``train`` may hand over to ours: it takes no optimizer step, or it names another ``train``."""
    return "train" in code.co_names or "backward" not in code.co_names


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg.cython_blas  # noqa: F401  The BLAS that numba calls has to be loaded to be found.

    return ThreadpoolController().select(user_api="blas")
