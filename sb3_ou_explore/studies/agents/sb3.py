"""The adapter of SB3's and sb3-contrib's algorithms, our deep agents among them."""

import gc
import inspect
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_ou_explore import ScoutDQN, checks
from sb3_ou_explore.exploration.masks import has_mask_method
from sb3_ou_explore.studies.agents.adapter import Adapter, Score
from sb3_ou_explore.studies.agents.fitting import MasksFromInfo, flattened, policy_for
from sb3_ou_explore.studies.agents.recording import LONGEST_EPISODE, Log
from sb3_ou_explore.studies.normalizing import with_statistics
from sb3_ou_explore.studies.plan.names import arguments
from sb3_ou_explore.studies.plan.setup import Setup

#: SB3's whole-number settings, and the least value of each.
_COUNTS = {"gradient_steps": -1, "learning_starts": 0} | dict.fromkeys(
    ("batch_size", "buffer_size", "n_steps", "target_update_interval", "train_freq"), 1
)
#: A run of fewer steps is over sooner than a garbage collection, and leaves little behind.
_TINY_RUN = 1000


class _Finished(Exception):
    """Ends ``learn`` from a callback, since ARS goes on when one returns False."""


class SB3(Adapter):
    FILE = "model.zip"

    def __init__(self, setup: Setup) -> None:
        if not (isinstance(setup.agent, type) and issubclass(setup.agent, BaseAlgorithm)):
            raise ValueError(f"agent={setup.agent!r} is not valid; name an SB3 algorithm or a tabular agent.")
        super().__init__(setup)
        self._is_scout = issubclass(setup.agent, ScoutDQN)
        # ScoutDQN keeps statistics of what it is fed. Behind VecNormalize, they would not fit the env's own numbers.
        self._normalize = not self._is_scout and setup.normalize
        # MaskablePPO takes use_masking in learn, where it is on by default, and reads only the env's method.
        in_learn = "use_masking" in inspect.signature(setup.agent.learn).parameters
        self._learn_masks = {"use_masking": setup.settings.get("use_masking") is not False} if in_learn else {}

    def fit(self, env: gym.Env) -> gym.Env:
        env = flattened(env, for_scout=self._is_scout)
        return MasksFromInfo(env) if self._learn_masks.get("use_masking") and not has_mask_method(env) else env

    def fit_to_saved(self, env: gym.Env, path: Path) -> gym.Env:
        """Results of formats 1 and 2 hold ScoutDQNs for which a Dict's small images were flattened."""
        if not (self._is_scout and isinstance(env.observation_space, gym.spaces.Dict)):
            return env
        saved: Any = load_from_zip_file(path, device="cpu")[0]
        flat = flattened(env)
        return flat if flat.observation_space == saved["observation_space"] else env

    def uses_masks(self, env: gym.Env) -> bool:
        wanted = super().uses_masks(env)
        if wanted and not (self._learn_masks or "use_masking" in arguments(self.setup.agent)):
            raise ValueError(
                f"{self.setup.agent.__name__} takes no action masks, so it would take illegal actions. Choose "
                "MaskablePPO or one of our agents; or, if the env bears them, put use_masking=False in settings."
            )
        return wanted

    def settings(self, env: gym.Env) -> dict[str, Any]:
        settings, valid = super().settings(env), arguments(self.setup.agent)
        # SB3 does not check these, so a slip would fail, or train nothing, only once the runs are under way.
        for name in settings.keys() & _COUNTS.keys():
            if isinstance(settings[name], tuple):
                checks.integer(name, settings[name][0], 1)
            else:
                settings[name] = checks.integer(name, settings[name], _COUNTS[name])
        for name in settings.keys() & {"gamma", "tau"}:
            checks.number(name, settings[name], 0, 1)
        parameters = inspect.signature(self.setup.agent).parameters
        default = parameters.get("max_grad_norm")
        if settings.get("max_grad_norm", 0) is not None or (default and default.default is not None):
            checks.number("max_grad_norm", settings.get("max_grad_norm", 0), 0)
        policy, aliases = policy_for(env.observation_space, for_scout=self._is_scout), self.setup.agent.policy_aliases
        # VecNormalize turns an image into real numbers, and ARS has no convolutions.
        if policy == "CnnPolicy" and (self._normalize or not any(name.startswith("Cnn") for name in aliases)):
            policy = "MlpPolicy"
        defaults: dict[str, Any] = {"policy": policy, "device": "cpu"}
        size = getattr(parameters.get("buffer_size"), "default", None)
        if policy == "CnnPolicy" and isinstance(size, int) and self.setup.timesteps:
            # A million images do not fit in memory, and a buffer that the run cannot fill changes nothing.
            defaults["buffer_size"] = min(size, self.setup.timesteps + 2 * (self.setup.n_envs or 1))
        settings = {key: value for key, value in defaults.items() if key in valid} | settings
        if isinstance(given := settings.get("policy"), str) and given not in aliases:
            recurrent = given.replace("Policy", "LstmPolicy")
            settings["policy"] = recurrent if recurrent in aliases else given
        return settings

    def build(self, envs: list[gym.Env], seed: int | None) -> Any:
        settings, normalize = self.settings(envs[0]), self._normalize
        env: Any = DummyVecEnv([partial(Monitor, single) for single in envs])
        if normalize:
            discount = {"gamma": settings["gamma"]} if "gamma" in settings else {}
            env = VecNormalize(env, **discount | (normalize if isinstance(normalize, dict) else {}))
        return self.setup.agent(env=env, seed=seed, **settings)

    def notes(self) -> list[str]:
        left_out = self.setup.normalize and not self._normalize
        return ["normalize was left out, since ScoutDQN scales observations and rewards itself"] if left_out else []

    def make_room(self) -> None:
        if self.setup.episodes or self.setup.length >= _TINY_RUN:
            gc.collect()  # An SB3 model and its callback refer to each other, so the last run's buffer is still held.

    def train(self, agent: Any, log: Log, score: Score, name: str) -> None:
        episodes, marks = self.setup.episodes, self.setup.checkpoints()[::-1]
        longest = max(LONGEST_EPISODE, self.setup.max_episode_steps or 0)

        def on_step(*_: Any) -> bool:
            done = len(log.returns) if episodes else log.steps
            if episodes:  # SB3's schedules follow steps / _total_timesteps; make that the share of episodes done.
                agent._total_timesteps = agent.num_timesteps * episodes / max(done, 1e-9)
                if log.steps - (log.ends[-1] if done else 0) > longest:
                    raise ValueError(
                        f"episodes cannot be reached: one lasted {longest:,} steps; set max_episode_steps."
                    )
            while done >= marks[-1]:
                marks.pop()
                if not (score() and marks):
                    raise _Finished
            return True

        logging = {"tb_log_name": name} if agent.tensorboard_log else {"log_interval": 2**62}
        with suppress(_Finished):
            agent.learn(self.setup.length * (longest + 1 if episodes else 1), on_step, **logging, **self._learn_masks)
            while marks:  # ARS counts some steps twice, and so returns a little early.
                marks.pop()
                score()
        if agent.tensorboard_log:
            agent.logger.close()

    def seen_by(self, agent: Any, observations: Any) -> Any:
        normalizer = agent.get_vec_normalize_env()
        return observations if normalizer is None else normalizer.normalize_obs(observations)

    def record(self, agent: Any, figures: dict[str, float]) -> None:
        if agent.tensorboard_log:
            for name, value in figures.items():
                agent.logger.record(name, value)
            agent.logger.dump(agent.num_timesteps)

    def save(self, agent: Any, path: Path) -> None:
        """The file holds VecNormalize's statistics too, in a policy that applies them by itself."""
        policy_class, normalizer = agent.policy_class, agent.get_vec_normalize_env()
        if normalizer is not None and normalizer.norm_obs:
            agent.policy_class = with_statistics(policy_class, normalizer)
        try:
            agent.save(path)
        finally:
            agent.policy_class = policy_class

    def load(self, path: Path, **kwargs: Any) -> Any:
        if (
            issubclass(self.setup.settings.get("replay_buffer_class") or object, HerReplayBuffer)
            and "env" not in kwargs
        ):
            kwargs["env"] = self.make_env()  # SB3 opens no such model without one.
        return super().load(path, **{"device": "cpu", "tensorboard_log": None} | kwargs)
