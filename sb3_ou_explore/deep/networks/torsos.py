"""Torsos: the layers from an observation's features to the last hidden units."""

import torch as th
from torch import nn

RMS_EPS = 1e-6


class PlainRMSNorm(nn.RMSNorm):
    """``nn.RMSNorm`` over the last axis, in operations that every ONNX exporter has."""

    def __init__(self, width: int) -> None:
        super().__init__(width, RMS_EPS)

    def forward(self, x: th.Tensor) -> th.Tensor:
        return self.weight * x * th.rsqrt((x * x).mean(dim=-1, keepdim=True) + self.eps)  # type: ignore[operator]
