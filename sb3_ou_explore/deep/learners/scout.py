"""ScoutDQN's update, from batch to loss."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch as th
from stable_baselines3 import DQN
from stable_baselines3.common.utils import get_parameters_by_name, polyak_update

from sb3_ou_explore.deep.learners import targets
from sb3_ou_explore.deep.learners.averaging import Average, averaging_rate
from sb3_ou_explore.deep.learners.learner import Learner, Settings, as_array, as_arrays
from sb3_ou_explore.deep.learners.rescaling import Rescaler
from sb3_ou_explore.deep.networks.heads import compress
from sb3_ou_explore.deep.replay.batch import Sample
from sb3_ou_explore.deep.replay.scout import GOLDEN_RATIO
from sb3_ou_explore.jit import call


class ScoutLearner(Learner):
    """n-step Q-learning on the squared error, with weight decay and averaged weights."""

    algorithm, net = DQN, "q_net"

    def __init__(self, agent: Settings) -> None:
        super().__init__(agent)
        self.average, self.rescaler = Average(), Rescaler()
        #: The largest relative error that counts in full: one number, in an array so that kernels can move it.
        self.limit = np.full(1, targets.LEAST_LIMIT)

    def update(self, sample: Sample) -> float:
        (online, target), batch, policy = self.networks(self.agent), sample.batch, self.agent.policy
        scaling, n = policy.scaling, len(batch.actions)
        bootstraps, errors = np.empty((2, n))
        with self.average.updating(online, self.averaging_rate()):
            values = online(sample.observations)
            with th.no_grad():
                outputs, next_values = compress(values, scaling.unit, scaling.knee), target(sample.next_observations)
            known, outputs, next_values, unit, knee = as_arrays(
                values, outputs, next_values, scaling.unit, scaling.knee
            )
            call(targets.best_values, next_values[:, None], batch.next_legal, bootstraps, what="the targets")
            given = batch, known[range(n), batch.actions].astype(float), bootstraps, float(unit), float(knee)
            call(targets.relative_errors, *given, policy.recipe.loop_discount, self.limit, errors)
            call(targets.mark_off_policy, batch, outputs[:, None], errors, self.agent._n_updates)
            # The loss is ½·error², in which only the value that was taken has a gradient.
            taken = values.gather(1, th.as_tensor(batch.actions, device=values.device)[:, None]).squeeze(1)
            change = (taken - taken.detach()) / th.hypot(taken.detach().clamp(max=0) / scaling.knee, scaling.unit)
            self.descend(0.5 * (taken.new_tensor(errors) - change).square().mean())
            if tau := self.tau():
                polyak_update(online.parameters(), target.parameters(), tau)
                polyak_update(*(get_parameters_by_name(each, ["running_"]) for each in (online, target)), 1.0)  # type: ignore[call-arg,arg-type]
        return 0.5 * float(np.mean(errors**2))

    def step(self) -> None:
        """Biases and the gains of the normalisation do not decay, which would only shrink the whole network."""
        for group in self.agent.policy.optimizer.param_groups:
            for weights in group["params"]:
                if weights.grad is not None and weights.ndim > 1 and len(weights) > 1:
                    weights.data *= 1 - group["lr"] * self.agent.policy.recipe.weight_decay
        super().step()

    def tau(self) -> float:
        """How far the target network moves after the present update."""
        return 0.0 if (self.agent._n_updates + 1) % self.agent.target_update_interval else self.agent.tau

    def acts_with_latest(self, step: int) -> bool:
        """The mean hardly changes its mind, so on its own it would seldom try an action that is nearly as good."""
        return step * GOLDEN_RATIO % 1 < self.agent.policy.recipe.latest_share

    def acting(self, step: int) -> AbstractContextManager[None]:
        return self.average.latest(self.agent.policy.q_net) if self.acts_with_latest(step) else nullcontext()

    def averaging_rate(self) -> float:
        return averaging_rate(self.agent._n_updates, self.agent.policy.recipe.averaging)

    def get_arrays(self) -> dict[str, np.ndarray]:
        leads = {f"lead_{i}": as_array(lead) for i, lead in enumerate(self.average.leads_of(self.agent.policy.q_net))}
        return leads | {"error_limit": self.limit}

    def set_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        self.limit[:] = arrays.get("error_limit", self.limit)
        for i, lead in enumerate(self.average.leads_of(self.agent.policy.q_net)):
            if f"lead_{i}" in arrays:
                lead.copy_(th.from_numpy(arrays[f"lead_{i}"]))
