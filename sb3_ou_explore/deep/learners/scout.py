"""ScoutDQN's update."""

from typing import Any

import numpy as np
import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.utils import polyak_update
from torch import nn
from torch.nn import functional

from sb3_ou_explore.deep.learners.learner import Learner, as_array
from sb3_ou_explore.deep.learners.targets import advantage_learning
from sb3_ou_explore.deep.learners.tracker import Tracker
from sb3_ou_explore.deep.learners.weighting import new_weighting, weigh
from sb3_ou_explore.deep.replay.batch import Sample
from sb3_ou_explore.jit import call
from sb3_ou_explore.observations import parts_of


class ScoutLearner(Learner):
    algorithm, net = DQN, "q_net"
    agent: Any

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        widths = agent.policy.net_arch if agent.policy.recipe.weigh_errors else []
        self.weighting = new_weighting(widths[-1] if widths else 0)
        self.tracker: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "tracker": None}

    def update(self, sample: Sample) -> float:
        (online, target), batch, policy = self.networks(self.agent), sample.batch, self.agent.policy
        scale = policy.scaling.reward_scale.item()
        with th.no_grad():
            passes = (online, sample.next_observations), (target, sample.next_observations), (target, sample[0])
            arrays = [as_array(network(inputs)[:, None] / scale) for network, inputs in passes]
        targets = np.empty((len(batch.actions), 1), np.float32)
        call(advantage_learning, batch, *arrays, policy.recipe, scale, targets, what="the targets")
        linear, seen = [layer for layer in online.q_net.modules() if isinstance(layer, nn.Linear)], []
        with linear[-1].register_forward_pre_hook(lambda _, given: seen.append(given[0])):
            values = online(sample.observations)[:, None] / scale
        if len(linear) > 1:
            call(weigh, self.weighting, as_array(seen[-1].T), as_array(values), batch.actions, targets)
        actions = th.as_tensor(batch.actions, device=values.device)
        taken = th.take_along_dim(values, actions.view(-1, 1, 1), dim=2).squeeze(2)
        self.descend(loss := functional.huber_loss(taken, th.from_numpy(targets).to(taken), delta=np.inf))
        if tau := self.tau():
            polyak_update(online.parameters(), target.parameters(), tau)
            polyak_update(self.agent.batch_norm_stats, self.agent.batch_norm_stats_target, 1.0)
        return loss.item()

    def tau(self) -> float:
        """How far the target network moves after the present update."""
        return 0.0 if (self.agent._n_updates + 1) % self.agent.target_update_interval else self.agent.tau

    def start_tracking(self) -> None:
        """If the buffer was loaded or filled by hand, and so holds what the scaling has not seen, start from that."""
        agent = self.agent
        scaling, recipe, buffer = agent.policy.scaling, agent.policy.recipe, agent.replay_buffer
        lacks_numbers = scaling.width and not scaling.statistics.any()
        if lacks_numbers or (not scaling.has_seen_reward and buffer.rewards[: buffer.size()].any()):
            tracker = Tracker(scaling, self.weighting, recipe, buffer.n_envs)
            for position in range(buffer.size()):
                row = {part.key: part.of(buffer.observations)[position] for part in parts_of(agent.observation_space)}
                observations = buffer._normalize_obs(row.get(None, row), agent._vec_normalize_env)
                tracker.add(observations, buffer.rewards[position], buffer.dones[position], agent.gamma)
        self.tracker = Tracker(scaling, self.weighting, recipe, agent.n_envs)

    def get_arrays(self) -> dict[str, np.ndarray]:
        return {f"weighting_{name}": array for name, array in self.weighting._asdict().items()}

    def set_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        for name, array in self.weighting._asdict().items():
            array[:] = arrays.get(f"weighting_{name}", array)
