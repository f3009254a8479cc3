"""The adapter of our tabular agents."""

from pathlib import Path
from typing import Any

import gymnasium as gym

from sb3_ou_explore.envs.inspection import why_no_mdp
from sb3_ou_explore.studies.agents.adapter import Adapter, Score
from sb3_ou_explore.studies.agents.recording import Log


class Tabular(Adapter):
    FILE = "model.npz"

    def keeps_records(self, env: gym.Env) -> bool:
        # Any wrapper of ours would keep it from its compiled loop.
        return not why_no_mdp(env, masked=self.uses_masks(env))

    def build(self, envs: list[gym.Env], seed: int | None) -> Any:
        if len(envs) > 1 or self.setup.normalize:
            raise ValueError("n_envs and normalize are for SB3's algorithms; leave them out for a tabular agent.")
        return self.setup.agent(envs[0], seed=seed, **self.settings(envs[0]))

    def train(self, agent: Any, log: Log, score: Score, name: str) -> None:
        setup = self.setup
        agent.learn(setup.timesteps, lambda _: score(), total_episodes=setup.episodes, callback_at=setup.checkpoints())

    def load(self, path: Path, **kwargs: Any) -> Any:
        rule = self.setup.settings.get("exploration")  # A user's own rule is not in the file.
        return super().load(path, **({"exploration": rule} if isinstance(rule, type) else {}) | kwargs)
