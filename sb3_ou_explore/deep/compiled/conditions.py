"""When the kernels compute what SB3 would. Every check that fails gives a reason for the user."""

from collections.abc import Iterator
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN
from sb3_contrib.qrdqn.policies import QRDQNPolicy, QuantileNetwork
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn
from torch.nn.modules import module as torch_module
from torch.optim import optimizer as torch_optimizer

_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
#: Methods that the kernels stand in for, so none may be replaced on an instance.
MODULE_METHODS = {"forward", "predict", "_predict", "extract_features", "obs_to_tensor", "_compiled_call_impl"}
#: Adam's options that must be off.
ADAM_OPTIONS = "weight_decay", "amsgrad", "maximize", "capturable", "differentiable"


class Family(NamedTuple):
    """Where DQN and QR-DQN differ. ``net`` names the online network, in the model and in the policy, and its MLP."""

    algorithm: type
    policy: type
    network: type
    net: str


def family_of(model: Any) -> Family:
    if isinstance(model, QRDQN):
        return Family(QRDQN, QRDQNPolicy, QuantileNetwork, "quantile_net")
    return Family(DQN, DQNPolicy, QNetwork, "q_net")


def networks(model: Any) -> tuple[Any, Any]:
    """The online and the target network."""
    net = family_of(model).net
    return getattr(model, net), getattr(model, f"{net}_target")


def layers(model: Any, network: Any) -> list[Any]:
    """A network's Linear layers and activations, in order."""
    return list(getattr(network, family_of(model).net))


def hook_dicts(modules: list[nn.Module], optimizer: Any = None) -> list[dict[Any, Any]]:
    """Every place where torch keeps a hook that the modules, or the optimizer's step, would run."""
    dicts = [getattr(torch_module, f"_global{name}") for name in _HOOKS]
    dicts += [getattr(module, name) for module in modules for name in _HOOKS]
    if optimizer is not None:
        dicts += [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]
        dicts += [torch_optimizer._global_optimizer_pre_hooks, torch_optimizer._global_optimizer_post_hooks]
    return dicts


def obstacles(model: Any) -> Iterator[str]:
    """Yield reasons to run SB3's own code. Take only the first: each check assumes that the earlier ones passed."""
    family, policy, space = family_of(model), model.policy, model.observation_space
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield f"the observation space is a {type(space).__name__}"
    if type(policy) is not family.policy:
        yield f"the policy is a {type(policy).__name__}, not the stock {family.policy.__name__}"
    online, target = networks(model)
    if online is not getattr(policy, family.net) or target is not getattr(policy, f"{family.net}_target"):
        yield "the model's networks are not its policy's"
    for network in (online, target):
        yield from _network_obstacles(model, network, family)
    if [type(layer) for layer in layers(model, online)] != [type(layer) for layer in layers(model, target)] or any(
        a.shape != b.shape for a, b in zip(online.parameters(), target.parameters(), strict=True)
    ):
        yield "the target network is not built like the online one"
    parameters = [*online.parameters(), *target.parameters()]
    if len({parameter.data_ptr() for parameter in parameters}) != 2 * (len(layers(model, online)) + 1):
        yield "layers share parameters, or have extra ones"
    if not all(parameter.requires_grad for parameter in online.parameters()):
        yield "a parameter is frozen"
    yield from _optimizer_obstacles(policy.optimizer, list(online.parameters()))
    modules = list(policy.modules())
    tensor_hooks = [p._backward_hooks or p._post_accumulate_grad_hooks for p in parameters]
    if any(hook_dicts(modules, policy.optimizer)) or any(tensor_hooks):
        yield "a torch hook is registered"
    if any(vars(module).get(name) for module in modules for name in MODULE_METHODS):
        yield "a method of the policy or of a layer was replaced"


def _network_obstacles(model: Any, network: Any, family: Family) -> Iterator[str]:
    if type(network) is not family.network or type(getattr(network, family.net)) is not nn.Sequential:
        yield f"the network is not the stock {family.network.__name__}"
    extractor = network.features_extractor
    if type(extractor) is not FlattenExtractor or type(extractor.flatten) is not nn.Flatten:
        yield f"the features extractor is a {type(extractor).__name__}, not the stock FlattenExtractor"
    stack = layers(model, network)
    linears, activations = stack[::2], {type(layer) for layer in stack[1::2]}
    if len(stack) % 2 == 0 or any(type(layer) is not nn.Linear or layer.bias is None for layer in linears):
        yield "the layers are not plain Linear ones, with biases, between activations"
    if not (activations <= {nn.ReLU} or activations == {nn.Tanh}):
        yield f"the activation is {', '.join(sorted(kind.__name__ for kind in activations))}, not ReLU or Tanh"
    for tensor in (tensor for layer in linears for tensor in (layer.weight, layer.bias)):
        yield from _tensor_obstacles(tensor)
    widths = [spaces.flatdim(model.observation_space), *(len(layer.bias) for layer in linears)]
    fits = [layer.weight.shape for layer in linears] == [(after, before) for before, after in pairwise(widths)]
    if not fits or 0 in widths or widths[-1] != model.action_space.n * getattr(model, "n_quantiles", 1):
        yield "the layers' sizes do not fit the spaces"
    if widths[0] > 2**24:
        yield "the observations have more than 2**24 features"  # Batches hold class numbers as float32.


def _tensor_obstacles(tensor: th.Tensor) -> Iterator[str]:
    if not tensor.is_cpu:
        yield f"the model is on {tensor.device}, not the CPU"
    if tensor.dtype != th.float32:
        yield f"the model's tensors are {tensor.dtype}, not float32"
    if tensor.layout != th.strided or not tensor.is_contiguous():
        yield "a tensor is not contiguous"


def _optimizer_obstacles(optimizer: Any, parameters: list[nn.Parameter]) -> Iterator[str]:
    if type(optimizer) is not th.optim.Adam or "step" in vars(optimizer):
        yield f"the optimizer is not plain Adam but {type(optimizer).__name__}, or its step was replaced"
    groups = optimizer.param_groups
    if len(groups) != 1 or list(map(id, groups[0]["params"])) != list(map(id, parameters)):
        yield "the optimizer does not hold the network's parameters in one group"
    for option in ADAM_OPTIONS:
        if groups[0][option]:
            yield f"Adam has {option} set"
    if not all(isinstance(value, Real) for value in (*groups[0]["betas"], groups[0]["eps"])):
        yield "Adam's betas or eps are tensors"
    for parameter in parameters:
        state = optimizer.state.get(parameter)
        for name, shape in (("step", ()), ("exp_avg", parameter.shape), ("exp_avg_sq", parameter.shape)):
            if state and getattr(state.get(name), "shape", None) != shape:
                yield "Adam's state does not fit the network"
            if state:
                yield from _tensor_obstacles(state[name])
