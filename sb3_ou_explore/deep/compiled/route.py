"""Choosing between the kernels and torch: the kernels run for as long as the model meets their conditions."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch as th
from threadpoolctl import ThreadpoolController

from sb3_ou_explore.deep.compiled import releases
from sb3_ou_explore.deep.compiled.conditions import Unchosen, not_mirrored, obstacles
from sb3_ou_explore.deep.compiled.engine import Engine
from sb3_ou_explore.deep.compiled.layout import layout_of
from sb3_ou_explore.deep.learners.learner import Learner
from sb3_ou_explore.deep.mirrored import base_change
from sb3_ou_explore.deep.replay.replay import Replay
from sb3_ou_explore.mirrors import Mirror

#: A model that runs on torch, or that nobody else can change, is looked at again after this many calls to ``train``.
RECHECK_INTERVAL = 100


class Route:
    """Hands out an engine that points at the agent's tensors, or None where torch has to run."""

    def __init__(self, agent: Any, learner: Learner, replay: Replay, engine_class: type[Engine]) -> None:
        self._agent, self._learner, self._replay, self._engine_class = agent, learner, replay, engine_class
        self.engine: Engine | None = None
        self._recheck_in, self._has_warned = 0, False
        #: For how many more calls to ``train`` the engine is taken to be current.
        self._is_alone, self._unchecked = False, 0
        #: The untested releases against which one update has still to be compared, and those against which it failed.
        self._to_compare, self._differs_from = releases.untested(), ""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "engine": None, "_recheck_in": 0, "_is_alone": False, "_unchecked": 0}

    def obstacle(self) -> str | None:
        """Why the agent has to run on torch, and the mend."""
        agent, learner = self._agent, self._learner
        if not agent.compiled:
            return "compiled=False"
        if not self._replay.drawer:  # Otherwise the update is ours on either route.
            if name := Mirror(learner.algorithm, "train").changed():
                return Unchosen(not_mirrored(name))
            if name := base_change(agent, learner.algorithm, "train"):
                return not_mirrored(name)
            if self._differs_from:
                return Unchosen(f"the update of {self._differs_from} differs from ours; upgrade sb3-ou-explore")
        if learner.networks(agent) != learner.networks(agent.policy):
            return "the model's networks are not its policy's; change both or neither"
        return next(obstacles(agent.policy, self._engine_class.known), None)

    def attach(self, batch_size: int, *, training: bool) -> Engine | None:
        """Look at the agent afresh."""
        self._unchecked = 0
        if obstacle := self.obstacle():
            self.engine, self._recheck_in = None, RECHECK_INTERVAL
            if isinstance(obstacle, Unchosen) and not self._has_warned:
                self._has_warned = True
                warnings.warn(f"Training runs on torch, several times slower: {obstacle}.", stacklevel=2)
            return None
        layout = layout_of(self._agent, self._engine_class.known, batch_size)
        if self.engine is None or self.engine.layout != layout:
            self.engine = self._engine_class(layout, self._learner, self._replay)
        self.engine.attach(training=training)
        return self.engine

    def for_acting(self) -> Engine | None:
        engine = self.engine if self._agent.compiled else None
        if engine is None or self._unchecked or engine.acting.holds():
            return engine
        return self.attach(self._agent.batch_size, training=False)

    def for_training(self, batch_size: int) -> Engine | None:
        if not self._agent.compiled:
            return None
        if self.engine is None and self._recheck_in:
            self._recheck_in -= 1
            return None
        if self._unchecked:
            self._unchecked -= 1
            return self.engine
        if self.engine is not None and self.engine.can_train(batch_size):
            self._unchecked = RECHECK_INTERVAL * self._is_alone
            return self.engine
        if self.attach(batch_size, training=True) and self._to_compare and not self._replay.drawer:
            self._compare_with_stock(batch_size)
        return self.engine

    def _compare_with_stock(self, batch_size: int) -> None:
        agent, untested, self._to_compare = self._agent, self._to_compare, ""

        def ours() -> None:
            agent._update_learning_rate(agent.policy.optimizer)
            self.attach(batch_size, training=True).train(1)  # type: ignore[union-attr]

        if not releases.updates_agree(agent, ours, lambda: self._learner.algorithm.train(agent, 1, batch_size)):
            self._differs_from = untested
        self.attach(batch_size, training=True)

    @contextmanager
    def learning(self, *, is_alone: bool) -> Iterator[None]:
        """For a call to ``learn``. It holds BLAS to at most torch's thread count, the setting that SB3's users know.

        :param is_alone: No callback or override runs that could change the model, so the checks for that can be rare.
        """
        threads = min([th.get_num_threads(), *(pool["num_threads"] for pool in _blas().info())])
        with nullcontext() if self.obstacle() else _blas().limit(limits=threads):
            try:
                self._is_alone = is_alone
                yield
            finally:
                self._is_alone, self._unchecked = False, 0


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg.cython_blas  # noqa: F401  The BLAS that numba calls has to be loaded to be found.

    return ThreadpoolController().select(user_api="blas")
