"""What must stay as it is for the kernels to go on standing in for a model's torch code."""

from typing import Any

from torch import nn

from sb3_ou_explore.deep.compiled.conditions import ADAM_OPTIONS
from sb3_ou_explore.deep.compiled.layout import KINDS, Known
from sb3_ou_explore.deep.networks.hooks import hook_dicts
from sb3_ou_explore.deep.watch import Watch

#: For each tensor of Adam's state, the field of ``memory.TENSOR`` that holds its address.
ADAM_STATE = {"step": "step", "exp_avg": "mean", "exp_avg_sq": "square"}


def watch_acting(model: Any, known: Known) -> Watch:
    """A watch on the online network, and on the way from ``predict`` to it."""
    learner, policy = known.learner, model.policy
    online = learner.networks(model)[0]
    slots: list[Any] = [(vars(model), "policy"), (vars(model), learner.net), (vars(policy), "recipe")]
    slots += [(vars(owner), method) for owner in (policy, online) for method in ("predict", "_predict")]
    return Watch(
        slots + _structure(online),
        empty=hook_dicts(list(online.modules())),
        tensors=[*online.parameters(), *online.buffers()],
        tables=[policy._modules, *_children(online)],
    )


def watch_training(model: Any, known: Known) -> Watch:
    """A watch on what the update needs besides: the target network, and the optimizer with its state."""
    learner, optimizer = known.learner, model.policy.optimizer
    online, target = learner.networks(model)
    slots: list[Any] = [(vars(model), f"{learner.net}_target"), (vars(model.policy), "optimizer")]
    slots += [(vars(optimizer), key) for key in ("state", "param_groups", "step")]
    slots += [(optimizer.param_groups[0], key) for key in (*ADAM_OPTIONS, "params", "betas", "eps")]
    tensors, hooks = [*target.parameters(), *target.buffers()], hook_dicts(list(target.modules()), optimizer)
    for parameter in online.parameters():
        state = optimizer.state[parameter]
        slots += [(optimizer.state, parameter), *((state, key) for key in ADAM_STATE)]
        tensors += [state[key] for key in ADAM_STATE]
        hooks += [own for own in (parameter._backward_hooks, parameter._post_accumulate_grad_hooks) if own is not None]
    methods: set[tuple[type, str]] = {(type(module), "forward") for module in known.modules(target)}
    methods |= {(learner.algorithm, "train"), (type(optimizer), "step")}
    return Watch(slots + _structure(target), empty=hooks, tensors=tensors, tables=_children(target), methods=methods)


def _structure(network: nn.Module) -> list[tuple[Any, str]]:
    """The slots that hold a network's tensors and options, and those that would replace a ``forward``."""
    slots: list[tuple[Any, str]] = []
    for module in network.modules():
        slots += [(holder, key) for holder in (module._parameters, module._buffers) for key in holder]
        slots.append((vars(module), "forward"))
        if option := KINDS.get(type(module), (0, ""))[1]:
            slots.append((vars(module), option))
    return slots


def _children(network: nn.Module) -> list[dict[str, Any]]:
    return [module._modules for module in network.modules() if module._modules]
