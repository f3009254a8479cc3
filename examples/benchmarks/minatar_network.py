"""MinAtar's usual network (Young and Tian, 2019, https://arxiv.org/abs/1903.03176), for stock SB3 agents."""

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

FILTERS, WIDTH = 16, 128


class MinAtarNetwork(BaseFeaturesExtractor):
    """One 3×3 convolution and one hidden layer."""

    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space, WIDTH)
        rows, columns, channels = observation_space.shape
        hidden = nn.Linear(FILTERS * (rows - 2) * (columns - 2), WIDTH)
        self.layers = nn.Sequential(nn.Conv2d(channels, FILTERS, 3), nn.ReLU(), nn.Flatten(), hidden, nn.ReLU())

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.layers(observations.permute(0, 3, 1, 2))
