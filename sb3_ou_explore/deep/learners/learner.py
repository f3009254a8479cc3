"""What every learner has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Protocol

import numpy as np
import torch as th

from sb3_ou_explore.deep.replay.batch import Sample


class Settings(Protocol):
    """What a learner reads of its agent, afresh each time, since users change these in mid-run."""

    policy: Any
    max_grad_norm: Any
    tau: float
    target_update_interval: int
    _n_updates: int


class Learner(ABC):
    """Values observations, and takes gradient steps on the policy's networks."""

    #: The stock class whose interface the agent has.
    algorithm: ClassVar[Any]
    #: The name of the online network, in the agent and in the policy, and of the network's own MLP.
    net: ClassVar[str]

    def __init__(self, agent: Settings) -> None:
        self.agent = agent

    @classmethod
    def networks(cls, owner: Any) -> tuple[Any, Any]:
        """The online and the target network of an agent or a policy."""
        return getattr(owner, cls.net), getattr(owner, f"{cls.net}_target")

    @classmethod
    def action_values(cls, policy: Any, observations: Any) -> th.Tensor:
        """The value of each action, (batch, actions)."""
        return cls.networks(policy)[0](observations)

    @abstractmethod
    def update(self, sample: Sample) -> float:
        """Take one gradient step, and return the loss."""

    def train(self, samples: Iterable[Sample]) -> float:
        """Take a gradient step on each sample, and return their mean loss."""
        self.agent.policy.set_training_mode(True)
        losses = []
        for sample in samples:
            losses.append(self.update(sample))
            self.agent._n_updates += 1
        return float(np.mean(losses))

    def descend(self, loss: th.Tensor) -> None:
        policy = self.agent.policy
        policy.optimizer.zero_grad()
        loss.backward()
        if self.agent.max_grad_norm is not None:
            th.nn.utils.clip_grad_norm_(policy.parameters(), self.agent.max_grad_norm)
        self.step()

    def step(self) -> None:
        self.agent.policy.optimizer.step()

    def acting(self, step: int) -> AbstractContextManager[None]:
        """Within the block, the policy is the one that takes this training step."""
        return nullcontext()

    def get_arrays(self) -> dict[str, np.ndarray]:
        """What has to be saved besides the policy and its optimizer."""
        return {}

    def set_arrays(self, arrays: dict[str, np.ndarray]) -> None:  # noqa: B027
        """Take back what :meth:`get_arrays` gave. Older models, and those of other classes, lack some or all."""


def as_array(tensor: th.Tensor) -> np.ndarray:
    """A tensor as the targets take it."""
    return np.ascontiguousarray(tensor.detach().float().cpu().numpy())


def as_arrays(*tensors: th.Tensor) -> list[Any]:
    """Several, in one read from the device, since each read waits for it to finish."""
    joined = as_array(th.cat([each.detach().flatten() for each in tensors]))
    pieces = np.split(joined, np.cumsum([each.numel() for each in tensors])[:-1])
    return [piece.reshape(each.shape) for piece, each in zip(pieces, tensors, strict=True)]
