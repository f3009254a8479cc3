"""DQN's and QR-DQN's updates, for masked targets. Without masks, SB3's own ``train`` does the same."""

from typing import Any

import numpy as np
import torch as th
from sb3_contrib import QRDQN
from sb3_contrib.common.utils import quantile_huber_loss
from stable_baselines3 import DQN
from torch.nn import functional

from sb3_ou_explore.deep.learners.learner import Learner, as_array
from sb3_ou_explore.deep.learners.targets import q_learning
from sb3_ou_explore.deep.replay.batch import Sample
from sb3_ou_explore.jit import call


class DQNLearner(Learner):
    algorithm, net = DQN, "q_net"

    def update(self, sample: Sample) -> float:
        (online, target), batch = self.networks(self.agent), sample.batch
        shape = len(batch.actions), -1, batch.legal.shape[1]
        with th.no_grad():
            next_values = as_array(target(sample.next_observations).reshape(shape))
        targets = np.empty(next_values.shape[:2], np.float32)
        call(q_learning, batch, next_values, targets, what="the targets")
        values = online(sample.observations).reshape(shape)
        actions = th.as_tensor(batch.actions, device=values.device)
        taken = th.take_along_dim(values, actions.view(-1, 1, 1), dim=2).squeeze(2)
        self.descend(loss := self.loss(taken, th.from_numpy(targets).to(taken)))
        return loss.item()

    def loss(self, values: th.Tensor, targets: th.Tensor) -> th.Tensor:
        """Both are (batch, quantiles)."""
        return functional.huber_loss(values, targets)


class QRDQNLearner(DQNLearner):
    algorithm, net = QRDQN, "quantile_net"  # type: ignore[assignment]

    @classmethod
    def action_values(cls, policy: Any, observations: Any) -> th.Tensor:
        return super().action_values(policy, observations).mean(dim=1)

    def loss(self, values: th.Tensor, targets: th.Tensor) -> th.Tensor:
        return quantile_huber_loss(values, targets, sum_over_quantiles=True)
