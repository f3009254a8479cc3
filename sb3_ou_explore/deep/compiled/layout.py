"""A torch MLP as a list of layers that the kernels know."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from sb3_ou_explore.deep.compiled import memory
from sb3_ou_explore.deep.learners.learner import Learner
from sb3_ou_explore.deep.networks.heads import Dueling
from sb3_ou_explore.deep.networks.torsos import PlainRMSNorm
from sb3_ou_explore.mirrors import Mirror
from sb3_ou_explore.observations import parts_of

#: Each module's kind of layer, and the attribute that is its option.
KINDS: dict[type, tuple[int, str]] = {
    nn.Linear: (memory.LINEAR, ""),
    nn.ReLU: (memory.RELU, ""),
    nn.LeakyReLU: (memory.LEAKY_RELU, "negative_slope"),
    nn.Tanh: (memory.TANH, ""),
    nn.ELU: (memory.ELU, "alpha"),
    nn.SiLU: (memory.SILU, ""),
    nn.GELU: (memory.GELU, ""),
    nn.RMSNorm: (memory.RMS_NORM, "eps"),
    PlainRMSNorm: (memory.RMS_NORM, "eps"),
    Dueling: (memory.DUELING, "gain"),
}
#: The first layer looks its weights up if observations have this many times more features than numbers.
LOOKUP_RATIO = 32


class Known(NamedTuple):
    """The torch code that an engine stands in for."""

    learner: type[Learner]
    policies: tuple[type, ...]
    network: type
    mirrors: tuple[Mirror, ...]

    def modules(self, network: Any) -> list[Any]:
        """The layers of a network's MLP."""
        return list(getattr(network, self.learner.net))


class Layer(NamedTuple):
    kind: int
    inputs: int
    outputs: int
    option: float
    #: The shapes of its parameters.
    shapes: tuple[tuple[int, ...], ...]


class Layout(NamedTuple):
    """All that decides the shape and the constants of a workspace."""

    layers: tuple[Layer, ...]
    classes: tuple[int, ...]
    #: What SB3 multiplies each number that is not a class by.
    gains: tuple[float, ...]
    n_actions: int
    #: ScoutDQN's, or None.
    recipe: Any
    batch_size: int
    n_envs: int


def layer_list(modules: Iterable[Any], width: int) -> list[Layer]:
    """The layers that ``modules``, all in ``KINDS``, make of ``width`` features, if their parameters fit."""
    layers = []
    for module in modules:
        kind, attribute = KINDS[type(module)]
        outputs, option = width - (kind == memory.DUELING), getattr(module, attribute, 0.0)
        shapes: tuple[tuple[int, ...], ...] = ()
        if kind == memory.LINEAR:
            outputs = len(module.bias)
            shapes = (outputs, width), (outputs,)
        elif kind == memory.RMS_NORM:
            shapes = () if module.weight is None else ((width,),)
            option = np.finfo(np.float32).eps if option is None else option
        layers.append(Layer(kind, width, outputs, float(option), shapes))
        width = outputs
    return layers


def layout_of(model: Any, known: Known, batch_size: int) -> Layout:
    """The layout of a model that meets the conditions."""
    parts = parts_of(model.observation_space)
    online, features = known.learner.networks(model)[0], spaces.flatdim(model.observation_space)
    recipe = getattr(model.policy, "recipe", None)
    classes = tuple(count for part in parts for count in part.classes)
    gains = [
        [1 / 255 if online.normalize_images and is_image_space(part.space) else 1.0] * part.width
        for part in parts
        if not part.is_one_hot
    ]
    first, *rest = layer_list(known.modules(online), features)
    if features >= LOOKUP_RATIO * len(classes):
        first = first._replace(kind=memory.LOOKUP)
    return Layout(
        layers=(Layer(memory.INPUT, len(classes), features, 0.0, ()), first, *rest),
        classes=classes,
        gains=tuple(gain for part in gains for gain in part),
        n_actions=int(model.action_space.n),
        recipe=recipe,
        batch_size=int(batch_size),
        n_envs=model.n_envs,
    )
