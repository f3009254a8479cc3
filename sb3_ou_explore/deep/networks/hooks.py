"""Finding the hooks that torch would run, which a faster route must not skip."""

from typing import Any

from torch import nn
from torch.nn.modules import module as torch_module
from torch.optim import optimizer as torch_optimizer

_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


def hook_dicts(modules: list[nn.Module], optimizer: Any = None) -> list[dict[Any, Any]]:
    """Every place where torch keeps a hook that the modules, or the optimizer's step, would run."""
    dicts = [getattr(torch_module, f"_global{name}") for name in _HOOKS]
    dicts += [getattr(module, name) for module in modules for name in _HOOKS]
    if optimizer is not None:
        dicts += [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]
        dicts += [torch_optimizer._global_optimizer_pre_hooks, torch_optimizer._global_optimizer_post_hooks]
    return dicts
