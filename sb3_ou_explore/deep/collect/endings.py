"""An episode's last step, of which a vector env returns only a part, since it has already reset the env."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_ou_explore.observations import copied, parts_of


def time_limits(infos: Any) -> np.ndarray:
    return np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)


def reached_observations(env: VecEnv, observations: Any, ended: list[int], infos: Any) -> Any:
    """A copy of the env's own ``observations`` in which each env that ``ended`` has its terminal observation."""
    reached, normalizer = copied(observations), unwrap_vec_normalize(env)
    for index in ended:
        if (last := infos[index].get("terminal_observation")) is None:
            continue
        last = last if normalizer is None else normalizer.unnormalize_obs(last)
        if isinstance(reached, dict):
            for key, array in reached.items():
                array[index] = last[key]
        else:
            reached[index] = last
    return reached


def may_be_overwritten(space: spaces.Space, reached: Any, after_reset: Any) -> Any:
    """For each env, whether its last observation is the one after the reset, as when it keeps both in one array."""
    same = [
        (part.of(reached) == part.of(after_reset)).reshape(-1, part.width).all(axis=1)
        for part in parts_of(space)
        if not isinstance(part.space, spaces.Discrete)
    ]
    return bool(same) and np.all(same, axis=0)
