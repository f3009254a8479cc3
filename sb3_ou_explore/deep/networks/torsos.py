"""Torsos: the layers from an observation's features to the last hidden units."""

from typing import Any

import torch as th
from stable_baselines3.common.torch_layers import create_mlp
from torch import nn

from sb3_ou_explore.deep.recipe import Recipe

RMS_EPS = 1e-6


class PlainRMSNorm(nn.RMSNorm):
    """``nn.RMSNorm`` over the last axis, in operations that every ONNX exporter has."""

    def __init__(self, width: int) -> None:
        super().__init__(width, RMS_EPS)

    def forward(self, x: th.Tensor) -> th.Tensor:
        return self.weight * x * th.rsqrt((x * x).mean(dim=-1, keepdim=True) + self.eps)  # type: ignore[operator]


def mlp_torso(features: int, widths: list[int], activation: type[nn.Module], recipe: Recipe) -> list[nn.Module]:
    norms: list[Any] = [PlainRMSNorm] * recipe.rms_norm
    layers = create_mlp(features, 0, widths, activation, post_linear_modules=norms)
    for parameter in layers[0].parameters() if layers else ():
        parameter.data *= recipe.first_layer_gain
    return layers
