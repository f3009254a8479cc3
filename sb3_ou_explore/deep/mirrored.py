"""The methods of SB3 that we run our own code in place of, for as long as nobody has patched or overridden them.

Those of the networks and the optimizer are in ``compiled/conditions.py``.
"""

from typing import Any

from stable_baselines3.common.buffers import BaseBuffer, DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_ou_explore.mirrors import Mirror

STEPPING = Mirror(DummyVecEnv, "step_wait", "_save_obs", "_obs_from_buf")
NORMALISING = Mirror(VecNormalize, "normalize_obs", "_normalize_obs", "normalize_reward")
_SAMPLING = "sample", "_get_samples", "_normalize_obs", "_normalize_reward", "to_torch", "size"


def _stock_class(buffer: Any) -> type:
    return next((kind for kind in (DictReplayBuffer, NStepReplayBuffer) if isinstance(buffer, kind)), ReplayBuffer)


def sampling_change(buffer: Any) -> str | None:
    """The first method with which ``buffer`` draws a batch that we do not mirror."""
    return Mirror(_stock_class(buffer), *_SAMPLING).changed(buffer) or Mirror(BaseBuffer, "sample").changed()


def adding_change(buffer: Any) -> str | None:
    return Mirror(_stock_class(buffer), "add").changed(buffer)


def base_change(agent: Any, algorithm: type, name: str) -> str | None:
    """What ``super().name`` would run in our agent's method, unless that is the stock ``algorithm``'s own."""
    classes = type(agent).__mro__
    ours = max(place for place, kind in enumerate(classes) if kind.__module__.startswith(f"{__package__}."))
    between = (f"{kind.__name__}.{name}" for kind in classes[ours + 1 : classes.index(algorithm)] if name in vars(kind))
    return next(between, None) or Mirror(algorithm, name).changed()
