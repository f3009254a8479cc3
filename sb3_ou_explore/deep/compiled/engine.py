"""Points the kernels at a model's tensors, and notices when those move."""

import math
from functools import cached_property
from operator import attrgetter, is_
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from sb3_ou_explore.deep.compiled import conditions, kernels
from sb3_ou_explore.deep.compiled.memory import GRADIENT, MEAN, ONLINE, SQUARE, STEP, TARGET
from sb3_ou_explore.deep.compiled.sampling import Sampler
from sb3_ou_explore.deep.compiled.watch import Watch
from sb3_ou_explore.deep.compiled.workspace import Layout, allocate
from sb3_ou_explore.jit import bind

_ADAM_STATE = {"step": STEP, "exp_avg": MEAN, "exp_avg_sq": SQUARE}
_tensor_flags = attrgetter("requires_grad", "_backward_hooks", "_post_accumulate_grad_hooks")
_gradient = attrgetter("grad")


def layout_of(model: Any, batch_size: int) -> Layout:
    """The layout of a model that meets the conditions."""
    online, space = conditions.networks(model)[0], model.observation_space
    stack = conditions.layers(model, online)
    one_hot = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", [])
    return Layout(
        widths=(spaces.flatdim(space), *(len(layer.bias) for layer in stack[::2])),
        use_tanh=any(type(layer) is nn.Tanh for layer in stack),
        n_actions=int(model.action_space.n),
        quantile_loss=conditions.family_of(model).net == "quantile_net",
        one_hot=tuple(np.ravel(one_hot).tolist()),
        divisor=255.0 if online.normalize_images and is_image_space(space) else 1.0,
        batch_size=int(batch_size),
        n_envs=model.n_envs,
    )


class Engine:
    """The compiled greedy action and update for one layout. Call :meth:`attach` first, and again when a watch fails."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._space, self._owned = allocate(layout)
        self._observations = np.zeros((layout.n_envs, self._space.batch.observations.shape[1]), np.float32)
        self._sampler: Sampler | None = None

    @cached_property
    def _fill_greedy(self) -> Any:
        actions = np.zeros(0, np.int64)
        return bind(kernels.fill_greedy, self._space, self._observations, actions, what="the greedy action")

    @cached_property
    def _update(self) -> Any:
        return bind(kernels.update, self._space, False, False, *[0.0] * 5, what="the network update")

    def attach(self, model: Any, *, training: bool) -> None:
        """Read the addresses of the online network and, for ``training``, of the target network and Adam's state."""
        online, target = conditions.networks(model)
        name, policy = conditions.family_of(model).net, model.policy
        self._parameters = self._point(model, online, ONLINE)
        self._observations_view = self._observations.reshape(model.n_envs, *model.observation_space.shape)
        slots: list[Any] = [(vars(model), "policy"), (vars(model), name), (policy._modules, name), *_structure(online)]
        slots += [(vars(owner), method) for owner in (policy, online) for method in ("predict", "_predict")]
        self.acting = Watch(slots, conditions.hook_dicts(list(online.modules())), self._parameters)
        self._training: Watch | None = None
        if not training:
            return
        optimizer, tensors = policy.optimizer, self._point(model, target, TARGET)
        self._groups, self._group = optimizer.param_groups, optimizer.param_groups[0]
        slots = [(vars(model), f"{name}_target"), (vars(policy), "optimizer"), *_structure(target)]
        slots += [(vars(optimizer), key) for key in ("state", "param_groups", "step")]
        slots += [(self._group, key) for key in (*conditions.ADAM_OPTIONS, "params", "betas", "eps")]
        self._gradients = []
        for index, parameter in enumerate(self._parameters):
            (layer, bias), state = divmod(index, 2), optimizer.state[parameter]
            if not state:  # As Adam does before its first step.
                state.update(step=th.tensor(0.0), exp_avg=th.zeros_like(parameter), exp_avg_sq=th.zeros_like(parameter))
            for key, column in _ADAM_STATE.items():
                self._space.table[layer, column + bias] = state[key].data_ptr()
                slots.append((state, key))
                tensors.append(state[key])
            slots.append((optimizer.state, parameter))
            self._gradients.append(th.from_numpy(self._owned[layer][GRADIENT + bias]))
        self._flags = list(map(_tensor_flags, self._parameters))
        hooks = conditions.hook_dicts(list(target.modules()), optimizer)
        hooks += [hook for flags in self._flags for hook in flags[1:] if hook is not None]
        self._training = Watch(slots, hooks, tensors)

    def _point(self, model: Any, network: Any, column: int) -> list[th.Tensor]:
        tensors = [tensor for layer in conditions.layers(model, network)[::2] for tensor in (layer.weight, layer.bias)]
        self._space.table[:, column : column + 2] = np.reshape([tensor.data_ptr() for tensor in tensors], (-1, 2))
        return tensors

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

    def fill_greedy(self, observations: np.ndarray, actions: np.ndarray) -> None:
        self._observations_view[...] = observations
        self._fill_greedy(self._observations, actions)

    def train(self, model: Any, gradient_steps: int) -> float:
        """Take the gradient steps and return their mean loss."""
        if self._sampler is None or not self._sampler.is_current():
            self._sampler = Sampler(model, self._space.batch)
        group, total = self._group, 0.0
        max_norm = math.inf if model.max_grad_norm is None else model.max_grad_norm
        for step in range(gradient_steps):
            self._sampler.sample(model.gamma)
            ends = step == 0, step == gradient_steps - 1
            total += self._update(*ends, max_norm, group["lr"], *group["betas"], group["eps"])
        if not all(map(is_, map(_gradient, self._parameters), self._gradients)):
            for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
                parameter.grad = gradient
        return total / gradient_steps


def _structure(network: nn.Module) -> list[tuple[Any, str]]:
    """The slots that hold a network's modules and parameters, and those that would replace a ``forward``."""
    slots: list[tuple[Any, str]] = []
    for module in network.modules():
        slots += [(holder, key) for holder in (module._modules, module._parameters) for key in holder]
        slots.append((vars(module), "forward"))
        if isinstance(module, nn.Sequential):
            slots.append((module._modules, str(len(module))))  # Where an appended layer would go.
    return slots
