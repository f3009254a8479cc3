"""ScoutDQN's policies: plain torch modules that hold their own scaling, so they take raw observations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.common.utils import get_device
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from sb3_ou_explore.deep.migration import upgrade_weights, upgraded_recipe
from sb3_ou_explore.deep.networks.extractors import CombinedPictures, PooledConvolutions
from sb3_ou_explore.deep.networks.heads import dueling_head, expand
from sb3_ou_explore.deep.networks.pictures import Picture, looks_like_picture, picture_of
from sb3_ou_explore.deep.networks.scaling import Scaling
from sb3_ou_explore.deep.networks.torsos import mlp_torso
from sb3_ou_explore.deep.recipe import Recipe, make_recipe
from sb3_ou_explore.files import atomic_write
from sb3_ou_explore.observations import parts_of

#: By default, one hidden layer this wide follows the convolutions.
BOARD_WIDTH, LARGE_WIDTH = 64, 128


class ScoutNetwork(QNetwork):
    """Gives Q-values in the units of the env's rewards."""

    def __init__(self, *args: Any, scaling: Scaling, recipe: Recipe, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.scaling, self.recipe = scaling, recipe
        torso = mlp_torso(self.features_dim, self.net_arch, self.activation_fn, recipe)
        head = dueling_head((self.features_dim, *self.net_arch)[-1], int(self.action_space.n), 1 - recipe.advantage)
        self.q_net = nn.Sequential(*torso, *head)

    def forward(self, obs: PyTorchObs) -> th.Tensor:
        return expand(self.q_net(self.features_extractor(self.scaling(obs))), self.scaling.unit, self.scaling.knee)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"scaling": self.scaling, "recipe": self.recipe}


class ScoutPolicy(DQNPolicy):
    """``"MlpPolicy"``. It takes the ``policy_kwargs`` of DQN's policies, with ``LeakyReLU`` by default, and:

    :param recipe: Changes to the fields of :class:`~sb3_ou_explore.deep.recipe.Recipe`.
    """

    def __init__(
        self, observation_space: spaces.Space, *args: Any, recipe: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        self.recipe = make_recipe(recipe or {})
        #: The boards and pictures that go through our convolutions, by their keys.
        self.pictures = self.pictures_in(observation_space, kwargs | {"recipe": recipe})
        kwargs["features_extractor_class"] = self._extractor(observation_space, kwargs | {"recipe": recipe})
        if self.pictures and not isinstance(observation_space, spaces.Dict) and kwargs.get("net_arch") is None:
            kwargs["net_arch"] = [LARGE_WIDTH if self.pictures[None].is_large else BOARD_WIDTH]
        # Plain ReLUs can all die when the first real reward dwarfs the costs that the network has been fitting.
        kwargs.setdefault("activation_fn", nn.LeakyReLU)
        super().__init__(observation_space, *args, **kwargs)

    @classmethod
    def default_extractor(cls, space: spaces.Space, pool: bool) -> type:
        return FlattenExtractor

    @classmethod
    def _extractor(cls, space: spaces.Space, kwargs: Mapping[str, Any]) -> type:
        pool = make_recipe(kwargs.get("recipe") or {}).pool
        return kwargs.get("features_extractor_class") or cls.default_extractor(space, pool)

    @classmethod
    def pictures_in(cls, space: spaces.Space, kwargs: Mapping[str, Any]) -> dict[str | None, Picture]:
        """What ``pictures`` is for a policy with these ``policy_kwargs``."""
        if not issubclass(cls._extractor(space, kwargs), PooledConvolutions | CombinedPictures):
            return {}
        options = kwargs.get("features_extractor_kwargs") or {}
        if theirs := options.keys() & {"features_dim", "cnn_output_dim", "normalized_image"}:
            raise ValueError(
                f"features_extractor_kwargs has {theirs.pop()}, which is for SB3's CNN; leave it out, or also pass "
                "recipe={'pool': False} in policy_kwargs."
            )
        parts = [part for part in parts_of(space) if part.key is None or looks_like_picture(part.space)]
        return {part.key: picture for part in parts if (picture := picture_of(part.space, options.get("picture_axes")))}

    def _build(self, lr_schedule: Schedule) -> None:
        extractor = self.features_extractor_class
        if self.pictures:
            self.features_extractor_kwargs = self.features_extractor_kwargs | {"n_actions": int(self.action_space.n)}  # type: ignore[attr-defined]
        self.scaling = Scaling(
            self.observation_space, self.recipe, self.normalize_images, extractor, set(self.pictures)
        )
        super()._build(lr_schedule)
        self.register_load_state_dict_pre_hook(upgrade_weights)

    def make_q_net(self) -> ScoutNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        return ScoutNetwork(**arguments, scaling=self.scaling, recipe=self.recipe).to(self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"recipe": self.recipe._asdict()}

    @classmethod
    def load(cls, path: str, device: th.device | str = "auto") -> Self:
        """As in SB3. The file is read on the CPU, since an older one holds float64, which some devices refuse."""
        saved = th.load(path, map_location="cpu", weights_only=False)
        policy = cls(**saved["data"] | {"recipe": upgraded_recipe(saved["data"]["recipe"])})
        policy.load_state_dict(saved["state_dict"])
        return policy.to(get_device(device))

    def save(self, path: Any) -> None:
        """As in SB3, but a failure leaves an earlier file as it was."""
        if not isinstance(path, str | Path):
            return super().save(path)
        with atomic_write(Path(path)) as file:
            super().save(file)  # type: ignore[arg-type]


class CnnPolicy(ScoutPolicy):
    """For a board or picture, which goes through :class:`~.PooledConvolutions`."""

    @classmethod
    def default_extractor(cls, space: spaces.Space, pool: bool) -> type:
        return PooledConvolutions if pool else NatureCNN


class MultiInputPolicy(ScoutPolicy):
    """For a Dict, whose boards and pictures are treated as in ``"CnnPolicy"``."""

    @classmethod
    def default_extractor(cls, space: spaces.Space, pool: bool) -> type:
        has_picture = any(looks_like_picture(part.space) for part in parts_of(space))
        return CombinedPictures if pool and has_picture else CombinedExtractor
