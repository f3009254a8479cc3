"""Points the kernels at a model's tensors, and notices when those move."""

import math
from functools import cached_property
from operator import attrgetter, is_
from typing import Any

import numpy as np
import torch as th

from sb3_ou_explore.deep.compiled import kernels
from sb3_ou_explore.deep.compiled.adam import adam_settings
from sb3_ou_explore.deep.compiled.feed import Feed
from sb3_ou_explore.deep.compiled.layout import Layout
from sb3_ou_explore.deep.compiled.memo import empty_memo
from sb3_ou_explore.deep.compiled.watches import ADAM_STATE, watch_acting, watch_training
from sb3_ou_explore.deep.compiled.workspace import Allocation
from sb3_ou_explore.exploration.rule import GREEDY
from sb3_ou_explore.jit import bind
from sb3_ou_explore.observations import Rows, parts_of

_tensor_flags = attrgetter("requires_grad", "_backward_hooks", "_post_accumulate_grad_hooks")
_gradient = attrgetter("grad")


class Engine:
    """The compiled greedy action and update for one layout. Call :meth:`attach` first, and again when a watch fails."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._allocation = layout, Allocation(layout)
        self._space = self._allocation.space
        self._observations = np.zeros((layout.n_envs, len(layout.classes)), np.float32)
        self._capacity = max(layout.batch_size, layout.n_envs)
        self._all_legal = np.ones((self._capacity, layout.n_actions), bool)
        self._feed: Feed | None = None

    @cached_property
    def _fill_greedy(self) -> Any:
        rows = np.zeros(self._capacity, np.int64)
        values = np.zeros((len(rows), *self._space.target.shape[1:]), np.float32)
        item = self._space.network, rows, values
        return bind(kernels.fill_greedy, item, self._observations, rows, self._all_legal, what="the greedy action")

    @cached_property
    def _update(self) -> Any:
        layout, shared, what = self.layout, (False, 0.0, (0.0,) * 6), "the network update"
        if layout.recipe:
            item = self._space, layout.recipe, self._weighting
            return bind(kernels.scout_update, item, 0.0, 0.0, *shared, what=what)
        memo = empty_memo(len(layout.classes), layout.layers[-1].outputs, layout.batch_size)
        return bind(kernels.dqn_update, (self._space, memo, layout.by_quantiles), False, *shared, what=what)

    def attach(self, model: Any, *, training: bool) -> None:
        """Read the addresses of the online network and, for ``training``, of the target network and Adam's state."""
        online, target = model._family.networks(model)
        self._parts, self._feed = parts_of(model.observation_space), None
        self._rows = Rows(self._parts, self._observations)
        self._weighting = model._weighting if self.layout.recipe else None
        self._point_at_online(online)
        if training:
            self._space.network.tensors["target"] = [parameter.data_ptr() for parameter in target.parameters()]
            self._point_at_adam(model.policy.optimizer)
        self.acting = watch_acting(model)
        self._training = watch_training(model) if training else None

    def _point_at_online(self, online: Any) -> None:
        network, self._parameters = self._space.network, list(online.parameters())
        network.tensors["online"] = [parameter.data_ptr() for parameter in self._parameters]
        if self.layout.recipe:
            self._factors = online.scaling.factors.numpy()
            if self.layout.recipe.standardize:
                network.layers["spare"][0] = self._factors.ctypes.data

    def _point_at_adam(self, optimizer: Any) -> None:
        self._groups, self._group = optimizer.param_groups, optimizer.param_groups[0]
        self._gradients = [th.from_numpy(gradient) for gradient in self._allocation.gradients]
        self._flags = list(map(_tensor_flags, self._parameters))
        for row, parameter in zip(self._space.network.tensors, self._parameters, strict=True):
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

    def fill_greedy(self, observations: Any, actions: np.ndarray, legal: np.ndarray | None) -> None:
        """Replace each ``GREEDY`` in the actions of the training envs."""
        self._fill_greedy(self._rows.fill(observations), actions, self._all_legal if legal is None else legal)

    def greedy(self, observations: Any, n: int, legal: np.ndarray | None) -> np.ndarray:
        """The best actions for ``n`` observations. Each call has arrays of its own, so threads may share a model."""
        rows = Rows.zeros(self._parts, n).fill(observations)
        actions = np.full(n, GREEDY, np.int64)
        for start in range(0, n, self._capacity):
            some = slice(start, start + self._capacity)
            self._fill_greedy(rows[some], actions[some], self._all_legal if legal is None else legal[some])
        return actions

    def train(self, model: Any, gradient_steps: int) -> float:
        """Take the gradient steps and return their mean loss."""
        if self._feed is None or not self._feed.is_current():
            model._prepare_buffer(model.replay_buffer)
            self._feed = Feed(model, self._space)
        adam, total = adam_settings(self._group), 0.0
        max_norm = math.inf if model.max_grad_norm is None else model.max_grad_norm
        for step in range(gradient_steps):
            self._feed.fill(model)
            last = step == gradient_steps - 1
            if self.layout.recipe:
                total += self._update(model._tau_after(step), self._factors[-1], last, max_norm, adam)
                self._feed.keep_cuts()
            else:
                total += self._update(step == 0, last, max_norm, adam)
        if not all(map(is_, map(_gradient, self._parameters), self._gradients)):
            for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
                parameter.grad = gradient
        return total / gradient_steps
