"""Features of a board or picture: small convolutions, and each filter's maximum over all places.

The maximum says what is there, wherever it is, so a lesson from one place holds at the others. Two planes of
coordinates let a filter also say where.
"""

import math
from typing import Any, NamedTuple

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.nn import functional

from sb3_ou_explore import checks
from sb3_ou_explore.deep.networks.pictures import Axes, looks_like_picture, picture_of
from sb3_ou_explore.deep.networks.torsos import RMS_EPS

#: The slope of the activation below zero, and the largest size of a scaled number.
LEAK, CLIP = 0.01, 10.0
BRIGHTEST = 255


class Window(NamedTuple):
    """A layer's ``filters`` each see ``side`` × ``side`` places. The kernels need a multiple of 16 of them."""

    filters: int
    side: int
    stride: int
    padding: int

    def places(self, below: Axes) -> Axes:
        rows, columns = ((side + 2 * self.padding - self.side) // self.stride + 1 for side in below)
        return rows, columns

    def covering(self, below: Axes) -> "Window":
        """With padding, if without it the last stride would leave an edge unseen."""
        return self._replace(padding=1) if any((side - self.side) % self.stride for side in below) else self


BOARD_LAYERS = Window(16, 3, 1, 1), Window(32, 3, 1, 1)
LARGE_LAYERS = Window(16, 4, 2, 0), Window(32, 4, 2, 0), Window(32, 3, 1, 0)
#: Where actions point at places, this many of the last layer's filters are passed on for each.
PLACED_FILTERS = 4
#: The weights start at this multiple of torch's usual ones.
FIRST_GAIN = 0.3


class Convolution(nn.Module):
    """With RMS normalisation over the filters at each place, and a leaky ReLU."""

    def __init__(self, planes: int, window: Window) -> None:
        super().__init__()
        self.window, inputs = window, window.side**2 * planes
        #: A column for each filter, and a row for each of a window's rows, columns and planes.
        self.weight = nn.Parameter(th.empty(inputs, window.filters).uniform_(-1, 1) * FIRST_GAIN / math.sqrt(inputs))
        self.bias = nn.Parameter(th.empty(window.filters).uniform_(-1, 1) * FIRST_GAIN / math.sqrt(inputs))

    def forward(self, x: th.Tensor) -> th.Tensor:
        filters, side, stride, padding = self.window
        x = functional.conv2d(
            x, self.weight.view(side, side, -1, filters).permute(3, 2, 0, 1), self.bias, stride, padding
        )
        return functional.leaky_relu(x * th.rsqrt((x * x).mean(dim=1, keepdim=True) + RMS_EPS), LEAK)


class PooledConvolutions(BaseFeaturesExtractor):
    """For ScoutDQN, which hands it the env's own array. Codes become flags, and other numbers (x − shift)·gain.

    :param picture_axes: The axes of the rows and of the columns; by default they are told from the shape.
    :param by_place: Whether a few filters are also passed on place by place. That helps where actions point at places,
        and elsewhere invites learning by heart. By default, whether there is an action for each row, column or place.
    :param codes: Whether whole numbers of a few values are codes, and not amounts.
    :param n_actions: The policy passes it.
    """

    #: For each plane and place; and for each plane. ``learners/backgrounds.py`` fits them.
    shifts: th.Tensor
    gains: th.Tensor
    coordinates: th.Tensor

    def __init__(
        self,
        observation_space: Any,
        picture_axes: Axes | None = None,
        by_place: bool | None = None,
        codes: bool = True,
        n_actions: int = 0,
    ) -> None:
        picture = picture_of(observation_space, picture_axes)
        if picture is None:
            raise ValueError(
                f'policy="CnnPolicy" needs a board or picture of at least 3×3, but the env has {observation_space}; '
                'use "MlpPolicy".'
            )
        picture, area = picture if checks.flag("codes", codes) else picture._replace(codes=()), math.prod(picture.sides)
        if by_place is None:
            by_place = n_actions in (*picture.sides, area, area + 1)  # One more may be a pass.
        placed = PLACED_FILTERS * checks.flag("by_place", by_place)
        layers, planes, places = [], picture.n_planes + 2, picture.places
        for window in LARGE_LAYERS if picture.is_large else BOARD_LAYERS:
            covering = window.covering(places)
            layers.append(Convolution(planes, covering))
            planes, places = covering.filters, covering.places(places)
        super().__init__(observation_space, planes + placed * math.prod(places))
        self.picture, self.layers, self.placed = picture, nn.Sequential(*layers), placed
        gain = 1 / BRIGHTEST if is_image_space(observation_space) else 1.0
        self.register_buffer("shifts", th.zeros(picture.n_planes, *picture.places))
        self.register_buffer("gains", th.full((picture.n_planes,), gain))
        lines = [th.linspace(-1, 1, side) for side in picture.places]
        self.register_buffer("coordinates", th.stack(th.meshgrid(lines, indexing="ij")), persistent=False)

    @property
    def windows(self) -> tuple[Window, ...]:
        return tuple(layer.window for layer in self.layers)  # type: ignore[misc]

    def planes(self, observations: th.Tensor) -> th.Tensor:
        """(batch, planes, rows, columns), not yet scaled."""
        picture = self.picture
        order = [1 + axis for axis in range(len(picture.shape)) if axis not in picture.axes]
        x = observations.to(self.gains).permute(0, *order, 1 + picture.axes[0], 1 + picture.axes[1])
        x = x.reshape(-1, math.prod(picture.shape) // math.prod(picture.sides), *picture.sides)
        if picture.codes:
            channels, codes = zip(*picture.codes, strict=True)
            x = (x[:, list(channels)] == x.new_tensor(codes)[:, None, None]).to(x)
        rows, columns = (-side % block for side, block in zip(picture.sides, picture.block, strict=True))
        x = functional.pad(x, (0, columns, 0, rows), "replicate") if rows or columns else x
        return functional.avg_pool2d(x, picture.block)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        x = th.clamp((self.planes(observations) - self.shifts) * self.gains[:, None, None], -CLIP, CLIP)
        x = self.layers(th.cat([x, self.coordinates.expand(x.shape[0], -1, -1, -1)], dim=1)).flatten(2)
        return th.cat([x.amax(dim=2), x[:, : self.placed].flatten(1)], dim=1)


class CombinedPictures(BaseFeaturesExtractor):
    """For a Dict: its boards and pictures go through :class:`PooledConvolutions`, and its other parts are flattened."""

    def __init__(self, observation_space: spaces.Dict, picture_axes: Axes | None = None, **kwargs: Any) -> None:
        extractors: dict[str, Any] = {
            key: PooledConvolutions(space, picture_axes, **kwargs) if looks_like_picture(space) else nn.Flatten()
            for key, space in observation_space.items()
        }
        widths = (
            getattr(extractors[key], "features_dim", 0) or get_flattened_obs_dim(space)
            for key, space in observation_space.items()
        )
        super().__init__(observation_space, sum(widths))
        self.extractors = nn.ModuleDict(extractors)

    def forward(self, observations: dict[str, th.Tensor]) -> th.Tensor:
        return th.cat([extractor(observations[key]) for key, extractor in self.extractors.items()], dim=1)


def pooled_parts(extractor: nn.Module) -> dict[str | None, PooledConvolutions]:
    """The extractor of each board or picture, by its key in the observation."""
    parts: Any = extractor.extractors if isinstance(extractor, CombinedPictures) else {None: extractor}
    return {key: part for key, part in parts.items() if isinstance(part, PooledConvolutions)}
