"""What ``device="auto"`` means for us: the CPU, where the compiled update would beat a GPU."""

import math
from typing import Any

import torch as th
from stable_baselines3.common.utils import get_device

from sb3_ou_explore.deep.compiled.conditions import obstacles
from sb3_ou_explore.deep.compiled.engine import Engine
from sb3_ou_explore.deep.compiled.layout import pooled_list

#: The most multiplications in a batch's forward pass and loss for which the CPU is chosen. One core then takes about
#: a millisecond an update, less than torch needs just to launch a small network's kernels on a GPU.
CPU_LIMIT = 2**24
#: Adam's step costs about as much as this many more rows in the batch.
ADAM_ROWS = 16
#: The kernels skip much of a convolution, and multiply about this share.
COMPUTED_SHARE = 0.5


def automatic_device(model: Any, engine: type[Engine], asked: th.device | str) -> th.device:
    """The device for a model that is about to be built."""
    device = get_device(asked)
    if asked == "auto" and device.type != "cpu" and model.compiled and _is_faster_compiled(model, engine):
        if model.verbose >= 1:
            print('device="auto" picks cpu, where this model trains fastest')
        return th.device("cpu")
    return device


def _is_faster_compiled(model: Any, engine: type[Engine]) -> bool:
    with th.random.fork_rng(devices=[]):
        policy = model.policy_class(model.observation_space, model.action_space, lambda _: 0.0, **model.policy_kwargs)
    if next(obstacles(policy, engine.known), None):
        return False
    network = engine.known.learner.networks(policy)[0]
    weights = sum(parameter.numel() for parameter in network.parameters())
    work = (model.batch_size + ADAM_ROWS) * weights + model.batch_size * getattr(policy, "n_quantiles", 1) ** 2
    for pooled in pooled_list(network):
        places = pooled.picture.places
        for window, shape in zip(pooled.windows, pooled.shapes[::2], strict=True):
            places = window.places(places)
            work += model.batch_size * math.prod(places) * math.prod(shape) * COMPUTED_SHARE
    return work <= CPU_LIMIT
