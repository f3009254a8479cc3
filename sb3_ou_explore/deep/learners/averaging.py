"""The policy's weights are a running mean of those that the optimizer moves, which are too noisy to keep."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch as th
from torch import nn

#: The mean covers at most about this many updates, so that it keeps up with a task that changes late in a run.
LONGEST = 10_000


def averaging_rate(n_updates: int, share: float) -> float:
    """How far the mean moves after an update, so that it covers about the last ``share`` of them."""
    return 1.0 / (1.0 + min(share * n_updates, LONGEST))


class Average:
    """Holds each parameter's *lead*: its latest value less the mean, which the network itself holds.

    So the network is always fit to be used or saved, and whatever a user writes to it is trained on from there.
    """

    def __init__(self) -> None:
        self.leads: list[th.Tensor] = []

    def leads_of(self, network: nn.Module) -> list[th.Tensor]:
        """A lead for each parameter, of its shape, dtype and device. It is zero for one that is new."""
        parameters = list(network.parameters())
        if [lead.shape for lead in self.leads] != [parameter.shape for parameter in parameters]:
            self.leads = [th.zeros_like(parameter) for parameter in parameters]
        self.leads = [lead.to(parameter) for lead, parameter in zip(self.leads, parameters, strict=True)]
        return self.leads

    def forget(self) -> None:
        """For a network that has been given other weights."""
        for lead in self.leads:
            lead.zero_()

    @contextmanager
    def latest(self, network: nn.Module) -> Iterator[Any]:
        """Within the block the network has the latest weights. It yields each with its lead and its mean."""
        pairs = zip(network.parameters(), self.leads_of(network), strict=True)
        learning = [(each.data, lead, each.data.clone()) for each, lead in pairs if each.requires_grad]
        try:
            for weights, lead, _ in learning:
                weights += lead
            yield learning
        finally:
            for weights, _, mean in learning:
                weights.copy_(mean)

    @contextmanager
    def updating(self, network: nn.Module, rate: float) -> Iterator[None]:
        """As :meth:`latest`, and then the mean moves ``rate`` of the way to the weights that the block has left."""
        with self.latest(network) as learning:
            yield
            for weights, lead, mean in learning:
                th.sub(weights, mean.lerp_(weights, rate), out=lead)
