"""Gaussian reward noise for a Gymnasium env."""

from typing import Any

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.seeding import stream


class RewardNoise(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Add N(0, σ²) to every reward, and keep the original in ``info["clean_reward"]``.

    Put it outside ``Monitor``, as ``RewardNoise(Monitor(env))``, so that logged returns are clean.
    The noise has a stream of its own, seeded by ``reset(seed=...)``, so the env's states do not change.

    :param env: The env to wrap.
    :param sigma: The standard deviation of the noise.
    """

    def __init__(self, env: gym.Env, sigma: float = 1.0) -> None:
        if not isinstance(env, gym.Env):
            raise ValueError(f"env is a {type(env).__name__}; pass a Gymnasium env, or use VecRewardNoise on a VecEnv.")
        self.sigma = checks.number("sigma", sigma, 0)
        gym.utils.RecordConstructorArgs.__init__(self, sigma=self.sigma)
        gym.Wrapper.__init__(self, env)
        self._rng = stream(None, "RewardNoise")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = stream(seed, "RewardNoise")
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        noisy = float(reward) + self.sigma * self._rng.standard_normal()
        return observation, noisy, terminated, truncated, {"clean_reward": reward, **info}
