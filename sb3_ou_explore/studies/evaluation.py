"""The greedy policy's return: exact where the env's arrays are known, else the mean over fixed episodes."""

from typing import Any

import numpy as np

from sb3_ou_explore.envs.inspection import mdp_of, step_limit, why_no_mdp
from sb3_ou_explore.mdp import optimal_value, policy_value
from sb3_ou_explore.seeding import stream
from sb3_ou_explore.studies.building import wrap
from sb3_ou_explore.studies.recording import Meter
from sb3_ou_explore.studies.spec import TABULAR_AGENTS, Cell

#: Where an env declares no time limit, evaluation episodes are cut here. A greedy policy may never end one.
DEFAULT_STEP_LIMIT = 1000


class Evaluator:
    """Scores agents for one run, on envs of its own."""

    def __init__(self, cell: Cell, seed: int) -> None:
        self._cell, self._seed = cell, seed
        self.env = wrap(cell, cell.env())  # type: ignore[operator]
        self.limit = step_limit(self.env) or DEFAULT_STEP_LIMIT
        self.exact = why_no_mdp(self.env) is None
        self._mdp = mdp_of(self.env) if self.exact else None
        self._latest: tuple[Any, float] = None, 0.0
        self._players: list[tuple[Any, Meter]] = []

    def threshold(self) -> float | None:
        """The return that counts as solved: the cell's, else within 10% of optimal, else the env's own."""
        if self._cell.solved is not None:
            return self._cell.solved
        if self._mdp is not None:
            best = optimal_value(self._mdp, self.limit)
            return best - 0.1 * abs(best)
        return getattr(self.env.unwrapped.spec, "reward_threshold", None)

    def __call__(self, agent: Any) -> float:
        if self._mdp is None:
            return self._play(agent)
        if self._cell.agent in TABULAR_AGENTS:
            policy = agent.q_table.argmax(axis=-1)
        else:
            blocks = np.array_split(np.arange(self._mdp.n_states), -(-self._mdp.n_states // 256))
            policy = np.concatenate([agent.predict(block, deterministic=True)[0] for block in blocks])
        if not np.array_equal(policy, self._latest[0]):
            self._latest = policy, policy_value(self._mdp, policy, self.limit)
        return self._latest[1]

    def _play(self, agent: Any) -> float:
        """Play the episodes side by side, since a call to ``predict`` costs more than a step of a small env."""
        while len(self._players) < self._cell.eval_episodes:
            meter = Meter(self._cell.env())  # type: ignore[operator]
            self._players.append((wrap(self._cell, meter), meter))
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


def _stack(observations: list[Any]) -> Any:
    first = observations[0]
    if isinstance(first, dict):
        return {key: np.array([observation[key] for observation in observations]) for key in first}
    return observations if isinstance(first, tuple) else np.array(observations)
