"""Faster updates of SB3's CNN on a CPU, from two settings of torch that change only the order of its sums."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch as th
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn

from sb3_ou_explore.deep.networks.hooks import hook_dicts

_STOCK_LAYERS = {nn.Conv2d, nn.ReLU, nn.Flatten}
_ADAMS = th.optim.Adam, th.optim.AdamW


@contextmanager
def fast_convolutions(policy: Any) -> Iterator[None]:
    """Within the block, images pass channels last, and Adam takes its step in one fused pass.

    Other policies are left alone: a user's layer or hook may rely on the usual order in memory.
    """
    stacks = [module.cnn for module in policy.modules() if type(module) is NatureCNN]
    is_stock = all(set(map(type, stack.children())) <= _STOCK_LAYERS for stack in stacks)
    with ExitStack() as undo:
        if stacks and is_stock and policy.device.type == "cpu" and not any(hook_dicts(list(policy.modules()))):
            for stack in stacks:
                undo.enter_context(stack.register_forward_pre_hook(_channels_last))
            for group in policy.optimizer.param_groups if type(policy.optimizer) in _ADAMS else ():
                if group["fused"] is group["foreach"] is None and not (group["differentiable"] or group["capturable"]):
                    group["fused"] = True
                    undo.callback(group.update, fused=None)
        yield


def _channels_last(_: nn.Module, inputs: tuple[th.Tensor]) -> th.Tensor:
    return inputs[0].contiguous(memory_format=th.channels_last)
