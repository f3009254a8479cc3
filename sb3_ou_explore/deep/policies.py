"""ScoutDQN's policies: plain torch modules that hold their own scaling, so they take raw observations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch as th
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN, create_mlp
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from sb3_ou_explore.deep.networks.heads import Dueling
from sb3_ou_explore.deep.networks.scaling import Scaling
from sb3_ou_explore.deep.networks.torsos import PlainRMSNorm
from sb3_ou_explore.deep.recipe import Recipe, make_recipe
from sb3_ou_explore.files import atomic_write


class ScoutNetwork(QNetwork):
    """Gives Q-values in the units of the env's rewards."""

    def __init__(self, *args: Any, scaling: Scaling, recipe: Recipe, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.scaling, self.recipe = scaling, recipe
        outputs, norms = int(self.action_space.n) + recipe.dueling, [PlainRMSNorm] * recipe.rms_norm
        layers = create_mlp(self.features_dim, outputs, self.net_arch, self.activation_fn, post_linear_modules=norms)  # type: ignore[arg-type]
        for parameter in layers[0].parameters():
            parameter.data *= recipe.first_layer_gain
        if recipe.zero_start:
            for parameter in layers[-1].parameters():
                nn.init.zeros_(parameter)
        self.q_net = nn.Sequential(*layers, *[Dueling()] * recipe.dueling)

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        return self.q_net(self.features_extractor(self.scaling(obs))) * self.scaling.reward_scale

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"scaling": self.scaling, "recipe": self.recipe}


class ScoutPolicy(DQNPolicy):
    """``"MlpPolicy"``. It takes the ``policy_kwargs`` of DQN's policies, with ``LeakyReLU`` by default, and:

    :param recipe: Changes to the fields of :class:`~sb3_ou_explore.deep.recipe.Recipe`.
    """

    default_extractor: type = FlattenExtractor

    def __init__(self, *args: Any, recipe: Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        self.recipe = make_recipe(recipe or {})
        # Plain ReLUs can all die when the first real reward dwarfs the costs that the network has been fitting.
        defaults: dict[str, Any] = {"features_extractor_class": self.default_extractor, "activation_fn": nn.LeakyReLU}
        super().__init__(*args, **defaults | kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        self.scaling = Scaling(
            self.observation_space, self.recipe, self.normalize_images, self.features_extractor_class
        )
        super()._build(lr_schedule)

    def make_q_net(self) -> ScoutNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        return ScoutNetwork(**arguments, scaling=self.scaling, recipe=self.recipe).to(self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"recipe": self.recipe._asdict()}

    def save(self, path: Any) -> None:
        """As in SB3, but a failure leaves an earlier file as it was."""
        if not isinstance(path, str | Path):
            return super().save(path)
        with atomic_write(Path(path)) as file:
            super().save(file)  # type: ignore[arg-type]


class CnnPolicy(ScoutPolicy):
    default_extractor = NatureCNN


class MultiInputPolicy(ScoutPolicy):
    default_extractor = CombinedExtractor
