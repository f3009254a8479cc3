"""A torch network as lists of layers that the kernels know."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from sb3_ou_explore.deep.compiled import memory
from sb3_ou_explore.deep.learners.learner import Learner
from sb3_ou_explore.deep.networks.extractors import Window, pooled_parts
from sb3_ou_explore.deep.networks.heads import Dueling
from sb3_ou_explore.deep.networks.pictures import Picture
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


class Pooled(NamedTuple):
    """The convolutions of one board or picture."""

    key: str | None
    picture: Picture
    windows: tuple[Window, ...]
    #: The filters that are passed on place by place, and the number of features.
    placed: int
    width: int
    #: The shapes of its parameters, and where they are among the network's.
    shapes: tuple[tuple[int, ...], ...]
    tensors: slice


class Layout(NamedTuple):
    """All that decides the shape and the constants of a workspace."""

    pooled: tuple[Pooled, ...]
    layers: tuple[Layer, ...]
    classes: tuple[int, ...]
    #: What SB3 multiplies each number that is not a class by.
    gains: tuple[float, ...]
    n_actions: int
    #: ScoutDQN's, or None.
    recipe: Any
    batch_size: int
    n_envs: int


def shapes_of(pooled: Iterable[Pooled], layers: Iterable[Layer]) -> list[tuple[int, ...]]:
    """Of a network's parameters, in torch's order."""
    return [shape for each in pooled for shape in each.shapes] + [shape for each in layers for shape in each.shapes]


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


def pooled_list(network: Any) -> list[Pooled]:
    """What the network's extractor does to boards and pictures, if its parameters fit."""
    found, first = [], 0
    for key, extractor in pooled_parts(network.features_extractor).items():
        picture, windows = extractor.picture, extractor.windows
        planes, places, shapes = picture.n_planes + len(extractor.coordinates), picture.places, []
        for window in windows:
            shapes += [(window.side**2 * planes, window.filters), (window.filters,)]
            planes, places = window.filters, window.places(places)
        width, tensors = planes + extractor.placed * math.prod(places), slice(first, first := first + len(shapes))
        found.append(Pooled(key, picture, windows, extractor.placed, width, tuple(shapes), tensors))
    return found


def classes_of(space: spaces.Space, network: Any) -> tuple[int, ...]:
    """As ``Network.classes``."""
    learned = {each.key: [memory.LEARNED] * each.width for each in pooled_list(network)}
    return tuple(count for part in parts_of(space) for count in learned.get(part.key) or part.classes)


def count_features(classes: tuple[int, ...]) -> int:
    return sum(max(count, 1) for count in classes)


def layout_of(model: Any, known: Known, batch_size: int) -> Layout:
    """The layout of a model that meets the conditions."""
    online, recipe = known.learner.networks(model)[0], getattr(model.policy, "recipe", None)
    pooled, classes = pooled_list(online), classes_of(model.observation_space, online)
    features = count_features(classes)
    gains = [
        [1 / 255 if online.normalize_images and is_image_space(part.space) else 1.0] * part.width
        for part in parts_of(model.observation_space)
        if not (part.is_one_hot or any(each.key == part.key for each in pooled))
    ]
    first, *rest = layer_list(known.modules(online), features)
    if features >= LOOKUP_RATIO * len(classes) and not pooled:
        first = first._replace(kind=memory.LOOKUP)
    return Layout(
        pooled=tuple(pooled),
        layers=(Layer(memory.INPUT, len(classes), features, float(bool(pooled)), ()), first, *rest),
        classes=classes,
        gains=tuple(gain for part in gains for gain in part),
        n_actions=int(model.action_space.n),
        recipe=recipe,
        batch_size=int(batch_size),
        n_envs=model.n_envs,
    )
