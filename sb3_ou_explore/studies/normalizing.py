"""A policy that applies VecNormalize's statistics by itself, so that one file is the whole model.

Saved models refer to :class:`Normalizing` by its name and module.
"""

from typing import Any, ClassVar

import numpy as np
import torch as th
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize


class Normalizing(BasePolicy):
    """Goes before a policy class."""

    #: The mean and the deviation of each key of a Dict observation, or under None of any other.
    scales: ClassVar[dict[str | None, tuple[np.ndarray, np.ndarray]]]
    clip: ClassVar[float]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Observations first reach a Q-network, if the policy has any, and else a features extractor.
        found = [module for module in self.modules() if isinstance(module, BaseModel | BaseFeaturesExtractor)][1:]
        for module in set(found) - {inner for outer in found for inner in outer.modules() if inner is not outer}:
            module.register_forward_pre_hook(self._standardised)

    @classmethod
    def _standardised(cls, _: Any, inputs: tuple[Any]) -> Any:
        parts = dict(inputs[0]) if isinstance(inputs[0], dict) else {None: inputs[0]}
        for key, scale in cls.scales.items():
            # Some devices, such as MPS, take no float64.
            mean, deviation = (th.as_tensor(np.float32(values), device=parts[key].device) for values in scale)
            parts[key] = ((parts[key].float() - mean) / deviation).clamp(-cls.clip, cls.clip)
        return (parts.get(None, parts),)


def with_statistics(policy_class: type, normalizer: VecNormalize) -> type:
    """A subclass that takes observations as they are before ``normalizer``."""
    moments: Any = normalizer.obs_rms if isinstance(normalizer.obs_rms, dict) else {None: normalizer.obs_rms}
    scales = {key: (each.mean, np.sqrt(each.var + normalizer.epsilon)) for key, each in moments.items()}
    return type(policy_class.__name__, (Normalizing, policy_class), {"scales": scales, "clip": normalizer.clip_obs})
