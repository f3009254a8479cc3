"""Each learner's update as a kernel, and the classes and functions that the kernel stands in for."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from sb3_contrib.qrdqn import policies as qrdqn_policies
from sb3_contrib.qrdqn import qrdqn
from stable_baselines3.dqn import policies as dqn_policies
from torch.nn import functional

from sb3_ou_explore.deep import policies
from sb3_ou_explore.deep.compiled import kernels
from sb3_ou_explore.deep.compiled.engine import STEP_ARGUMENTS, Engine
from sb3_ou_explore.deep.compiled.feed import Feed
from sb3_ou_explore.deep.compiled.forward import ACTING, ONLINE, TARGET
from sb3_ou_explore.deep.compiled.layout import Known
from sb3_ou_explore.deep.compiled.memo import empty_memo
from sb3_ou_explore.deep.compiled.pictures import Features
from sb3_ou_explore.deep.learners.dqn import DQNLearner, QRDQNLearner
from sb3_ou_explore.deep.learners.scout import ScoutLearner
from sb3_ou_explore.deep.networks.extractors import CombinedPictures, Convolution, PooledConvolutions
from sb3_ou_explore.deep.networks.scaling import Scaling
from sb3_ou_explore.jit import bind
from sb3_ou_explore.mirrors import Mirror

_POLICY, _NETWORK = ("predict", "_predict", "obs_to_tensor"), ("forward", "_predict", "extract_features")
_WHAT = "the network update"
#: Acting passes this many pictures through the convolutions at a time.
ACTING_PICTURES = 16


class DQNEngine(Engine):
    known = Known(
        DQNLearner,
        (dqn_policies.MlpPolicy, dqn_policies.CnnPolicy, dqn_policies.MultiInputPolicy),
        dqn_policies.QNetwork,
        (
            Mirror(dqn_policies.DQNPolicy, *_POLICY),
            Mirror(dqn_policies.QNetwork, *_NETWORK),
            Mirror(functional, "smooth_l1_loss"),
        ),
    )
    by_quantiles = False

    @cached_property
    def _kernel(self) -> Any:
        memo = empty_memo(len(self.layout.classes), self.layout.layers[-1].outputs, self.layout.batch_size)
        return bind(kernels.dqn_update, (self.space, memo, self.by_quantiles), *STEP_ARGUMENTS, what=_WHAT)

    def update(self, feed: Feed, *arguments: Any) -> float:
        feed.fill()
        return self._kernel(*arguments)


class QRDQNEngine(DQNEngine):
    known = Known(
        QRDQNLearner,
        (qrdqn_policies.MlpPolicy, qrdqn_policies.CnnPolicy, qrdqn_policies.MultiInputPolicy),
        qrdqn_policies.QuantileNetwork,
        (
            Mirror(qrdqn_policies.QRDQNPolicy, *_POLICY),
            Mirror(qrdqn_policies.QuantileNetwork, *_NETWORK),
            Mirror(qrdqn, "quantile_huber_loss"),
        ),
    )
    by_quantiles = True


class ScoutEngine(Engine):
    known = Known(
        ScoutLearner,
        (policies.ScoutPolicy, policies.CnnPolicy, policies.MultiInputPolicy),
        policies.ScoutNetwork,
        (
            Mirror(policies.ScoutPolicy, *_POLICY),
            Mirror(policies.ScoutNetwork, "forward"),
            Mirror(Scaling, "forward"),
            Mirror(PooledConvolutions, "forward", "planes"),
            Mirror(Convolution, "forward"),
            Mirror(CombinedPictures, "forward"),
            Mirror(ScoutLearner, "update"),
        ),
    )
    learner: ScoutLearner

    def attach(self, *, training: bool) -> None:
        super().attach(training=training)
        policy, network = self.learner.agent.policy, self.space.network
        self._leads = self.learner.average.leads_of(policy.q_net)
        network.tensors["lead"] = [lead.data_ptr() for lead in self._leads]
        network.tensors["online"] = network.tensors["copy"]  # The latest weights are made there for each update.
        if policy.recipe.standardize:
            network.layers["spare"][0] = policy.scaling.factors.data_ptr()
        if self.layout.pooled:
            online, target = self.learner.networks(policy)
            weights = {ACTING: (online, "acting"), ONLINE: (online, "online"), TARGET: (target, "target")}
            self._addresses = {
                which: self._acting.addresses(owner, network.tensors[field])
                for which, (owner, field) in weights.items()
            }
        if training:
            rows = tuple(np.zeros((3, self.layout.batch_size)))
            item = self.space, policy.recipe, self.learner.limit, policy.scaling.factors.numpy(), rows
            self._gradient = bind(kernels.scout_gradient, item, 0, what=_WHAT)
            self._step = bind(kernels.scout_step, item, 0.0, 0.0, *STEP_ARGUMENTS)

    @cached_property
    def _weights(self) -> Callable[[], None]:
        return bind(kernels.scout_weights, self.space.network.tensors)

    def acting_weights(self, step: int) -> np.int64:
        if not self.learner.acts_with_latest(step):
            return ACTING
        self._weights()
        return ONLINE

    @cached_property
    def _acting(self) -> Features:
        """Acting has arrays of its own, since another thread may act in mid-update."""
        return Features(self.layout, self._parts, self.learner.agent.policy.q_net, ACTING_PICTURES)

    @cached_property
    def _learning(self) -> Features:
        return Features(self.layout, self._parts, self.learner.agent.policy.q_net, self.layout.batch_size)

    def filler(self, rows: np.ndarray, which: np.int64) -> Callable[[Any], np.ndarray]:
        if not self.layout.pooled:
            return super().filler(rows, which)
        return partial((self._acting if which == ACTING else self._learning).fill, rows, self._addresses[which])

    def update(self, feed: Feed, *arguments: Any) -> float:
        self._weights()
        feed.fill()
        loss = self._gradient(self.learner.agent._n_updates)
        if self.layout.pooled:
            layers, tensors, _ = self.space.network
            self._learning.backward(int(layers["delta"][0]), self._addresses[ONLINE], tensors["gradient"])
        self._step(self.learner.averaging_rate(), self.learner.tau(), *arguments)
        return loss
