"""The greedy policy's return: exact where the env's arrays are known, else the mean over fixed episodes."""

import dataclasses
from contextlib import closing
from typing import Any

import gymnasium as gym
import joblib
import numpy as np

from sb3_ou_explore.envs.inspection import layers, mdp_of, step_limit, why_no_mdp
from sb3_ou_explore.mdp import FiniteMDP, optimal_value, policy_value
from sb3_ou_explore.seeding import stream
from sb3_ou_explore.studies.building import wrap
from sb3_ou_explore.studies.recording import Meter
from sb3_ou_explore.studies.spec import TABULAR_AGENTS, Cell

#: Where an env declares no time limit, evaluation episodes are cut here. A greedy policy may never end one.
DEFAULT_STEP_LIMIT = 1000


#: An exact value takes at most this many backups, about a second; beyond it, episodes are played.
MAX_BACKUPS = 2 * 10**9


def _exact_model(env: gym.Env) -> tuple[FiniteMDP | None, int]:
    """The env's arrays, if they are known and small enough, and the step at which evaluation is cut."""
    limit, mdp = step_limit(env) or DEFAULT_STEP_LIMIT, None if why_no_mdp(env) else mdp_of(env)
    return mdp if mdp and mdp.rewards.size * limit <= MAX_BACKUPS else None, limit


def threshold(cell: Cell) -> float | None:
    """The return that counts as solved: the cell's, else within 10% of optimal, else the env's own.

    Returns are measured inside the wrappers, so it is taken without them.
    """
    bare = dataclasses.replace(cell, wrappers=[])
    with closing(wrap(bare, cell.env())) as env, closing(wrap(bare, cell.env())) as again:  # type: ignore[operator]
        mdp, limit = _exact_model(env)
        if not why_no_mdp(env) and joblib.hash(vars(mdp_of(env))) != joblib.hash(vars(mdp_of(again))):
            raise ValueError("env is another task each time it is made, so no score would fit its run; fix its layout.")
        if cell.solved is not None:
            return cell.solved
        if mdp is None:
            return getattr(env.unwrapped.spec, "reward_threshold", None)
    best = optimal_value(mdp, limit)
    return best - 0.1 * abs(best)


class Evaluator:
    """Scores agents for one run, on envs of its own."""

    def __init__(self, cell: Cell, seed: int) -> None:
        self._cell, self._seed = cell, seed
        self.env = wrap(cell, cell.env())  # type: ignore[operator]
        self._mdp, self.limit = _exact_model(self.env)
        self._latest: tuple[Any, float] = None, 0.0
        self._players: list[tuple[Any, Meter]] = []

    @property
    def exact(self) -> bool:
        """Whether scores are exact values, and not means over episodes."""
        return self._mdp is not None

    def __call__(self, agent: Any, training_env: gym.Env) -> float:
        if self._mdp is None:
            return self._play(agent, training_env)
        if self._cell.agent in TABULAR_AGENTS:
            policy = agent.q_table.argmax(axis=-1)
        else:
            blocks = np.array_split(np.arange(self._mdp.n_states), -(-self._mdp.n_states // 256))
            policy = np.concatenate([agent.predict(block, deterministic=True)[0] for block in blocks])
        if not np.array_equal(policy, self._latest[0]):
            self._latest = policy, policy_value(self._mdp, policy, self.limit)
        return self._latest[1]

    def _play(self, agent: Any, training_env: gym.Env) -> float:
        """Play the episodes side by side, since a call to ``predict`` costs more than a step of a small env."""
        while len(self._players) < self._cell.eval_episodes:
            meter = Meter(self._cell.env())  # type: ignore[operator]
            self._players.append((wrap(self._cell, meter), meter))
        for env, _ in self._players:  # The agent knows observations only as its own statistics scale them.
            for ours, trained in zip(_normalizers(env), _normalizers(training_env), strict=True):
                ours.obs_rms, ours.update_running_mean = trained.obs_rms, False
        seeds = stream(self._seed, "evaluation").integers(2**31, size=len(self._players)).tolist()
        playing = [(env, env.reset(seed=seed)[0]) for (env, _), seed in zip(self._players, seeds, strict=True)]
        for step in range(self.limit):
            batch = _stack([observation for _, observation in playing])
            state = (np.full(len(playing), step),) if getattr(agent, "horizon", None) else None
            actions, _ = agent.predict(batch, state, deterministic=True)
            results = [(env, env.step(action)) for (env, _), action in zip(playing, actions.tolist(), strict=True)]
            playing = [(env, result[0]) for env, result in results if not (result[2] or result[3])]
            if not playing:
                break
        return float(np.mean([meter.total for _, meter in self._players]))

    def close(self) -> None:
        for env in (self.env, *(env for env, _ in self._players)):
            env.close()


def _normalizers(env: gym.Env) -> list[Any]:
    return [layer for layer in layers(env) if isinstance(layer, gym.wrappers.NormalizeObservation)]


def _stack(observations: list[Any]) -> Any:
    first = observations[0]
    if isinstance(first, dict):
        return {key: np.array([observation[key] for observation in observations]) for key in first}
    return observations if isinstance(first, tuple) else np.array(observations)
