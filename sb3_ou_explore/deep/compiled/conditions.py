"""When the kernels compute what torch would. Every check that fails gives the user a reason, and a mend."""

import sys
from collections.abc import Iterator
from numbers import Real
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common import policies
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from sb3_ou_explore.deep.compiled.layout import (
    KINDS,
    Known,
    classes_of,
    count_features,
    layer_list,
    pooled_list,
    shapes_of,
)
from sb3_ou_explore.deep.compiled.vectors import LANES
from sb3_ou_explore.deep.networks.extractors import CombinedPictures, Convolution, PooledConvolutions
from sb3_ou_explore.deep.networks.hooks import hook_dicts
from sb3_ou_explore.deep.networks.scaling import Scaling
from sb3_ou_explore.jit import JIT_ENABLED
from sb3_ou_explore.mirrors import Mirror

#: What the kernels compute for every agent, but for the layers and the optimizer's own methods.
_MIRRORS = (
    Mirror(policies, "preprocess_obs"),
    *(Mirror(kind, "forward") for kind in (FlattenExtractor, CombinedExtractor, nn.Sequential, nn.Flatten)),
    Mirror(sys.modules["torch.optim.adam"], "adam"),
    Mirror(nn.utils, "clip_grad_norm_"),
)
#: Methods that the kernels stand in for, so none may be replaced on an instance.
MODULE_METHODS = "forward", "predict", "_predict", "extract_features", "obs_to_tensor", "_compiled_call_impl"
#: Adam's options that must be off.
ADAM_OPTIONS = "amsgrad", "maximize", "capturable", "differentiable"
_AS_BUILT = "leave the networks as the policy builds them"


class Unchosen(str):
    """A reason that lies outside the model, so that the user may not know of it."""


def not_mirrored(name: str) -> str:
    return f"{name} is not the code that we mirror, so it runs itself; undo the change"


def obstacles(policy: Any, known: Known) -> Iterator[str]:
    """Yield reasons to run on torch. Take only the first: each check assumes that the earlier ones passed."""
    if not JIT_ENABLED:
        yield "NUMBA_DISABLE_JIT is set; unset it"
    if type(policy) not in known.policies:
        yield f'the policy is a {type(policy).__name__}; use "MlpPolicy" or "MultiInputPolicy"'
    online, target = known.learner.networks(policy)
    for network in (online, target):
        yield from _network_obstacles(policy, network, known)
    features = count_features(classes_of(policy.observation_space, online))
    built = [(pooled_list(each), layer_list(known.modules(each), features)) for each in (online, target)]
    if built[0] != built[1]:
        yield f"the target network is not built like the online one; {_AS_BUILT}"
    parameters = [*online.parameters(), *target.parameters()]
    if len({parameter.data_ptr() for parameter in parameters}) != len(parameters):
        yield f"the networks share parameters; {_AS_BUILT}"
    if not all(parameter.requires_grad for parameter in online.parameters()):
        yield "a parameter is frozen; let all of them learn"
    yield from _optimizer_obstacles(policy.optimizer, list(online.parameters()))
    modules = list(policy.modules())
    tensor_hooks = [p._backward_hooks or p._post_accumulate_grad_hooks for p in parameters]
    if any(hook_dicts([])):
        yield Unchosen("a torch hook is registered for all modules; remove it")
    if any(hook_dicts(modules, policy.optimizer)) or any(tensor_hooks):
        yield "a torch hook is registered; remove it"
    for module in modules:
        for name in filter(vars(module).get, MODULE_METHODS):
            yield f"{type(module).__name__}.{name} was replaced; {_AS_BUILT}"
    layers = [Mirror(type(module), "forward") for module in known.modules(online)]
    changes = [mirror.changed() for mirror in (*_MIRRORS, *known.mirrors, *layers)]
    changes += [Mirror(kind, "step").changed() for kind in (th.optim.Adam, type(policy.optimizer))]
    yield from (Unchosen(not_mirrored(name)) for name in changes if name)
    if name := Mirror(type(policy.optimizer), "step").changed(policy.optimizer):
        yield not_mirrored(name)


def _is_known(extractor: Any, space: spaces.Space, *, may_pool: bool) -> bool:
    if type(extractor) is FlattenExtractor:
        return type(extractor.flatten) is nn.Flatten
    if type(extractor) not in (CombinedExtractor, CombinedPictures) or not isinstance(space, spaces.Dict):
        return may_pool and _is_pooled(extractor, space)
    may_pool &= type(extractor) is CombinedPictures
    return list(extractor.extractors) == list(space) and all(
        type(each) is nn.Flatten or (may_pool and _is_pooled(each, space[key]))
        for key, each in extractor.extractors.items()
    )


def _is_pooled(extractor: Any, space: spaces.Space) -> bool:
    if type(extractor) is not PooledConvolutions or type(extractor.layers) is not nn.Sequential:
        return False
    picture = extractor.picture
    shapes = space.shape, extractor.shifts.shape, extractor.gains.shape
    return shapes == (picture.shape, (picture.n_planes, *picture.places), (picture.n_planes,)) and all(
        type(layer) is Convolution and layer.window.filters % LANES == 0 for layer in extractor.layers
    )


def _network_obstacles(policy: Any, network: Any, known: Known) -> Iterator[str]:
    if type(network) is not known.network or type(getattr(network, known.learner.net)) is not nn.Sequential:
        yield f"the network is not the stock {known.network.__name__}; {_AS_BUILT}"
    extractor = network.features_extractor
    if not _is_known(extractor, policy.observation_space, may_pool=hasattr(policy, "scaling")):
        yield f"the features extractor is a {type(extractor).__name__}; only MLPs are compiled, and ScoutDQN's own CNN"
    if hasattr(policy, "scaling") and (network.scaling is not policy.scaling or type(policy.scaling) is not Scaling):
        yield f"the network's scaling is not the policy's own; {_AS_BUILT}"
    modules = known.modules(network)
    for module in modules:
        if type(module) not in KINDS or getattr(module, "approximate", "none") != "none":
            yield f"a layer is a {module}; use plain Linear ones with ReLU, LeakyReLU, Tanh, ELU, SiLU or GELU"
    linears = [module for module in modules if type(module) is nn.Linear]
    if not linears or linears[0] is not modules[0] or any(layer.bias is None for layer in linears):
        yield f"the layers do not start with a Linear one, or one has no bias; {_AS_BUILT}"
    for tensor in (*network.parameters(), *network.buffers()):
        yield from _tensor_obstacles(tensor)
    layers = layer_list(modules, count_features(classes_of(policy.observation_space, network)))
    shapes = shapes_of(pooled_list(network), layers)
    if shapes != [parameter.shape for parameter in network.parameters()]:
        yield f"the layers do not fit each other, share parameters or have extra ones; {_AS_BUILT}"
    outputs = policy.action_space.n * getattr(policy, "n_quantiles", 1)
    if any(0 in shape for shape in shapes) or layers[-1].outputs != outputs:
        yield f"the layers' sizes do not fit the spaces; {_AS_BUILT}"
    if layers[0].inputs > 2**24:  # Batches hold class numbers as float32.
        yield "the observations have more than 2**24 features; use fewer"


def _tensor_obstacles(tensor: th.Tensor) -> Iterator[str]:
    if not tensor.is_cpu:
        yield f'the model is on {tensor.device}, not the CPU; pass device="cpu"'
    if tensor.dtype != th.float32:
        yield f"the model's tensors are {tensor.dtype}; use float32"
    if tensor.layout != th.strided or not tensor.is_contiguous():
        yield f"a tensor is not contiguous; {_AS_BUILT}"


def _optimizer_obstacles(optimizer: Any, parameters: list[nn.Parameter]) -> Iterator[str]:
    if type(optimizer) not in (th.optim.Adam, th.optim.AdamW):
        yield f"the optimizer is {type(optimizer).__name__}; use Adam or AdamW"
    groups = optimizer.param_groups
    if len(groups) != 1 or list(map(id, groups[0]["params"])) != list(map(id, parameters)):
        yield "the optimizer has other parameters than the network's in one group; keep to that group"
    for option in filter(groups[0].get, ADAM_OPTIONS):
        yield f"Adam has {option} set; leave it off"
    if not all(isinstance(value, Real) for value in (*groups[0]["betas"], groups[0]["eps"])):
        yield "Adam's betas or eps are tensors; pass floats"
    for parameter in parameters:
        state = optimizer.state.get(parameter)
        for name, shape in (("step", ()), ("exp_avg", parameter.shape), ("exp_avg_sq", parameter.shape)):
            if state and getattr(state.get(name), "shape", None) != shape:
                yield "Adam's state does not fit the network; clear it"
            if state:
                yield from _tensor_obstacles(state[name])
