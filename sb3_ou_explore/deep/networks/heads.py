"""Heads: the layers from the last hidden units to a value for each action."""

import torch as th
from torch import nn


class Dueling(nn.Module):
    """Turns a state's value, followed by each action's advantage, into V + gain·(A − mean A).

    With a gain of 1 this is dueling (Wang et al., 2016, https://arxiv.org/abs/1511.06581). With 1 − α, A has the wide
    gaps of advantage learning (Bellemare et al., 2016, https://arxiv.org/abs/1512.04860), but the values stay true.
    """

    def __init__(self, gain: float) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, x: th.Tensor) -> th.Tensor:
        return x[:, :1] + self.gain * (x[:, 1:] - x[:, 1:].mean(dim=1, keepdim=True))


def dueling_head(width: int, n_actions: int, gain: float) -> list[nn.Module]:
    """It starts at zero, so that no action is preferred, and the first scaling has no values to keep."""
    last = nn.Linear(width, 1 + n_actions)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return [last, Dueling(gain)]


def expand(outputs: th.Tensor, unit: th.Tensor, knee: th.Tensor) -> th.Tensor:
    """The values: unit·x for an output x ≥ 0, and unit·knee·sinh(x/knee) below, which reaches any penalty.

    Upwards it has to stay linear. The target takes a maximum, which would turn noise into exponential growth.
    """
    x = outputs.clamp(max=0) / knee
    sinh = th.tanh(x) * (th.exp(x) + th.exp(-x)) / 2  # ONNX's exporter has none.
    return unit * th.where(outputs < 0, knee * sinh, outputs)


def compress(values: th.Tensor, unit: th.Tensor | float, knee: th.Tensor | float) -> th.Tensor:
    """The inverse of :func:`expand`."""
    return th.where(values < 0, knee * th.asinh(values / (unit * knee)), values / unit)
