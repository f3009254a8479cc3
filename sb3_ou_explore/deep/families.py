"""Where DQN, QR-DQN and ScoutDQN differ, for the code that serves all three."""

from typing import Any, NamedTuple

from sb3_contrib import QRDQN
from sb3_contrib.qrdqn import policies as qrdqn
from stable_baselines3 import DQN
from stable_baselines3.dqn import policies as dqn

from sb3_ou_explore.deep import mirrored, policies
from sb3_ou_explore.mirrors import Mirror


class Family(NamedTuple):
    #: The name of TensorBoard's runs.
    name: str
    algorithm: type
    policies: tuple[type, ...]
    network: type
    #: The name of the online network, in the model and in the policy, and of the network's own MLP.
    net: str
    train: Mirror
    predict: Mirror
    kernels: tuple[Mirror, ...]
    by_quantiles: bool = False
    has_recipe: bool = False

    def networks(self, owner: Any) -> tuple[Any, Any]:
        """The online and the target network of a model or a policy."""
        return getattr(owner, self.net), getattr(owner, f"{self.net}_target")

    def modules(self, network: Any) -> list[Any]:
        """The layers of a network's MLP."""
        return list(getattr(network, self.net))


DQN_FAMILY = Family(
    "DQN",
    DQN,
    (dqn.MlpPolicy, dqn.CnnPolicy, dqn.MultiInputPolicy),
    dqn.QNetwork,
    "q_net",
    mirrored.DQN_TRAIN,
    mirrored.DQN_PREDICT,
    mirrored.DQN_KERNELS,
)
QRDQN_FAMILY = Family(
    "QRDQN",
    QRDQN,
    (qrdqn.MlpPolicy, qrdqn.CnnPolicy, qrdqn.MultiInputPolicy),
    qrdqn.QuantileNetwork,
    "quantile_net",
    mirrored.QRDQN_TRAIN,
    mirrored.QRDQN_PREDICT,
    mirrored.QRDQN_KERNELS,
    by_quantiles=True,
)
SCOUT_FAMILY = DQN_FAMILY._replace(
    name="ScoutDQN",
    policies=(policies.ScoutPolicy, policies.CnnPolicy, policies.MultiInputPolicy),
    network=policies.ScoutNetwork,
    kernels=mirrored.SCOUT_KERNELS,
    has_recipe=True,
)
