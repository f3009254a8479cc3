"""Points the kernels at a model's tensors, and notices when those move."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from operator import attrgetter, is_
from typing import Any, ClassVar

import numpy as np
import torch as th

from sb3_ou_explore.deep.compiled import kernels
from sb3_ou_explore.deep.compiled.adam import adam_settings
from sb3_ou_explore.deep.compiled.feed import Feed
from sb3_ou_explore.deep.compiled.forward import ACTING, ONLINE, TARGET
from sb3_ou_explore.deep.compiled.layout import Known, Layout
from sb3_ou_explore.deep.compiled.watches import ADAM_STATE, watch_acting, watch_training
from sb3_ou_explore.deep.compiled.workspace import Allocation
from sb3_ou_explore.deep.learners.learner import Learner
from sb3_ou_explore.deep.replay.replay import Replay
from sb3_ou_explore.exploration.rule import GREEDY
from sb3_ou_explore.jit import bind
from sb3_ou_explore.observations import Rows, parts_of

#: The types of what :meth:`Engine.update` is given, for compiling.
STEP_ARGUMENTS = False, False, 0.0, (0.0,) * 6
_tensor_flags = attrgetter("requires_grad", "_backward_hooks", "_post_accumulate_grad_hooks")
_gradient = attrgetter("grad")


class Engine(ABC):
    """The compiled greedy action and update for one layout. Call :meth:`attach` first, and again when a watch fails."""

    known: ClassVar[Known]

    def __init__(self, layout: Layout, learner: Learner, replay: Replay) -> None:
        self.learner, self._replay = learner, replay
        self.layout, self._allocation = layout, Allocation(layout)
        self.space = self._allocation.space
        self._observations = np.zeros((layout.n_envs, len(layout.classes)), np.float32)
        self._capacity = max(layout.batch_size, layout.n_envs)
        self._all_legal = np.ones((self._capacity, layout.n_actions), bool)
        self._feed: Feed | None = None

    @cached_property
    def _fill_greedy(self) -> Any:
        rows = np.zeros(self._capacity, np.int64)
        values = np.zeros((len(rows), *self.space.online.shape[1:]), np.float32)
        item = self.space.network, rows, values
        return bind(
            kernels.fill_greedy, item, ACTING, self._observations, rows, self._all_legal, what="the greedy action"
        )

    @abstractmethod
    def update(self, feed: Feed, *arguments: Any) -> float:
        """Have ``feed`` fill the workspace, take one gradient step, and return the loss.

        :param arguments: Whether it is the first and the last of a call to ``train``, the gradient's largest norm, and
            Adam's settings.
        """

    def filler(self, rows: np.ndarray, which: np.int64) -> Callable[[Any], np.ndarray]:
        """What writes observations into ``rows``, as the MLP with ``which`` weights takes them."""
        return Rows(self._parts, rows).fill

    def attach(self, *, training: bool) -> None:
        """Read the addresses of the online network and, for ``training``, of the target network and Adam's state."""
        model = self.learner.agent
        online, target = self.learner.networks(model)
        self._parts, self._feed = parts_of(model.policy.observation_space), None
        self._fillers: dict[np.int64, Callable[[Any], np.ndarray]] = {}
        self._parameters = list(online.parameters())
        tensors = self.space.network.tensors
        tensors["online"] = tensors["acting"] = [parameter.data_ptr() for parameter in self._parameters]
        if training:
            tensors["target"] = [parameter.data_ptr() for parameter in target.parameters()]
            self._point_at_adam(model.policy.optimizer)
        self.acting = watch_acting(model, self.known)
        self._training = watch_training(model, self.known) if training else None

    def _point_at_adam(self, optimizer: Any) -> None:
        self._groups, self._group = optimizer.param_groups, optimizer.param_groups[0]
        self._gradients = [th.from_numpy(gradient) for gradient in self._allocation.gradients]
        self._flags = list(map(_tensor_flags, self._parameters))
        for row, parameter in zip(self.space.network.tensors, self._parameters, strict=True):
            state = optimizer.state[parameter]
            if not state:  # As Adam does before its first step, but whatever torch's default device and dtype are now.
                zeros = parameter.detach().new_zeros
                state.update(step=zeros(()), exp_avg=zeros(parameter.shape), exp_avg_sq=zeros(parameter.shape))
            for key, field in ADAM_STATE.items():
                row[field] = state[key].data_ptr()

    def can_train(self, batch_size: int) -> bool:
        """Whether nothing that the update relies on has changed since :meth:`attach`."""
        return (
            self._training is not None
            and batch_size == self.layout.batch_size
            and self.acting.holds()
            and self._training.holds()
            and list(map(_tensor_flags, self._parameters)) == self._flags
            and len(self._groups) == 1
        )

    def acting_weights(self, step: int) -> np.int64:
        """Which weights take this training step, made ready."""
        return ACTING

    def fill_greedy(self, observations: Any, actions: np.ndarray, legal: np.ndarray | None, step: int) -> None:
        """Replace each ``GREEDY`` in the actions of the training envs."""
        which = self.acting_weights(step)
        if which not in self._fillers:
            self._fillers[which] = self.filler(self._observations, which)
        self._fill_greedy(
            which, self._fillers[which](observations), actions, self._all_legal if legal is None else legal
        )

    def greedy(self, observations: Any, n: int, legal: np.ndarray | None) -> np.ndarray:
        """The best actions for ``n`` observations. Each call has arrays of its own, so threads may share a model."""
        rows = self.filler(np.zeros((n, len(self.layout.classes)), np.float32), ACTING)(observations)
        actions = np.full(n, GREEDY, np.int64)
        for start in range(0, n, self._capacity):
            some = slice(start, start + self._capacity)
            self._fill_greedy(ACTING, rows[some], actions[some], self._all_legal if legal is None else legal[some])
        return actions

    def train(self, gradient_steps: int) -> float:
        """Take the gradient steps and return their mean loss."""
        if self._feed is None or not self._feed.is_current():
            fillers = self.filler(self.space.observations, ONLINE), self.filler(self.space.next_observations, TARGET)
            self._feed = Feed(self._replay, self.space, *fillers)
        model, adam, total = self.learner.agent, adam_settings(self._group), 0.0
        max_norm = math.inf if model.max_grad_norm is None else model.max_grad_norm
        for step in range(gradient_steps):
            total += self.update(self._feed, step == 0, step == gradient_steps - 1, max_norm, adam)
            self._feed.keep_cuts()
            model._n_updates += 1
        if not all(map(is_, map(_gradient, self._parameters), self._gradients)):
            for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
                parameter.grad = gradient
        return total / gradient_steps
