"""Heads: the layers from the last hidden units to a value for each action."""

import torch as th
from torch import nn


class Dueling(nn.Module):
    """Turns a state's value, followed by each action's advantage, into Q = V + A − mean A."""

    def forward(self, x: th.Tensor) -> th.Tensor:
        return x[:, :1] + (x[:, 1:] - x[:, 1:].mean(dim=1, keepdim=True))
