"""Gaussian reward noise for an SB3 vector env."""

from collections.abc import Sequence

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from sb3_ou_explore import checks
from sb3_ou_explore.seeding import stream


class VecRewardNoise(VecEnvWrapper):
    """Add independent N(0, σ²) noise to each env's reward, and keep the original in ``info["clean_reward"]``.

    Put it outside ``VecMonitor`` and inside ``VecNormalize``. ``seed()``, which a seeded model calls, seeds it.

    :param venv: The vector env to wrap.
    :param sigma: The standard deviation of the noise.
    """

    def __init__(self, venv: VecEnv, sigma: float = 1.0) -> None:
        if not isinstance(venv, VecEnv):
            raise ValueError(
                f"venv is a {type(venv).__name__}; pass an SB3 VecEnv, or use RewardNoise on a single env."
            )
        if unwrap_vec_normalize(venv) is not None:
            raise ValueError(
                "venv holds a VecNormalize, from which off-policy buffers read rewards, so they would never see the "
                "noise. Wrap in this order: VecNormalize(VecRewardNoise(venv))."
            )
        super().__init__(venv)
        self.sigma = checks.number("sigma", sigma, 0)
        # make_vec_env(seed=...) has seeded the inner envs before we exist; their seeds wait for the first reset.
        self._rng = stream(venv.unwrapped._seeds[0], "VecRewardNoise")

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._rng = stream(seed, "VecRewardNoise")
        return self.venv.seed(seed)

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        # New dicts, since an env that reuses its own would keep the first step's value.
        infos = [{"clean_reward": reward, **info} for info, reward in zip(infos, rewards.tolist(), strict=True)]
        noisy = rewards + self.sigma * self._rng.standard_normal(self.num_envs)
        return observations, noisy.astype("float32"), dones, infos
