"""The greedy policy's return: exact where the env's arrays are known, else the mean over fixed episodes."""

from collections import deque
from functools import cached_property
from typing import Any

import numpy as np

from sb3_ou_explore.envs.inspection import masks_of, mdp_of, step_limit, why_no_mdp
from sb3_ou_explore.seeding import stream
from sb3_ou_explore.studies.agents.choosing import adapter_of
from sb3_ou_explore.studies.agents.tabular import Tabular
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.score import exact
from sb3_ou_explore.studies.score.budget import FEWEST_FINAL, Budget
from sb3_ou_explore.studies.score.isolation import isolated
from sb3_ou_explore.studies.score.playing import Player, greedy_steps, trace
from sb3_ou_explore.studies.score.statistics import FreshScore, mean_interval

#: Before an episode is called endless, it gets at least this many times the steps that it would be scored on.
PATIENCE = 10
#: Up to this many states, a network is asked for all of its actions. Beyond, playing episodes is quicker.
MAX_NETWORK_STATES = 20_000
#: A kept model is scored afresh for about as many steps as it trained, and on at most this many episodes.
FRESH_EPISODES = 400


class Evaluator:
    """Scores agents for one run, on envs of its own."""

    def __init__(self, setup: Setup, seed: int) -> None:
        self._setup, self._adapter = setup, adapter_of(setup)
        self.budget, self._fresh_seeds = Budget(setup), stream(seed, "fresh evaluation")
        self._seeds = stream(seed, "evaluation").integers(2**31, size=self.budget.full).tolist()
        self._score: float | None = None
        self.env = self._adapter.make_env()
        masked = self._adapter.uses_masks(self.env)
        self._mdp = None if why_no_mdp(self.env, masked=masked) else mdp_of(self.env)
        self._masks = masks_of(self.env) if masked and self._mdp else None
        self._declared = step_limit(self.env)
        self._limit = self._declared or exact.ENDLESS_STEPS
        self._players: list[Player] = []
        self._latest: tuple[Any, Any] = None, None
        self._steps_in_vain = 0
        #: The latest step at which an episode that did not end was cut.
        self.cut_at: int | None = None

    @cached_property
    def side_by_side(self) -> bool:
        """Whether an episode is seen to go the same way while another env is played. Ask before training starts."""
        if self._mdp:
            return True
        (player, other), seed = self._some_players(2), self._seeds[0]
        alone = trace(player, seed)
        self.budget.episode_steps = max(player.steps, 1)
        if trace(player, seed, other) == alone:
            return True
        if (self._setup.n_envs or 1) > 1 and trace(player, seed) == alone:
            raise ValueError("The env's instances share their state, as in a global variable; use n_envs = 1.")
        return False

    def __call__(self, agent: Any, statistics: list[Any], *, last: bool = False) -> float:
        """The score; or the last one again, if the budget has no episode for it.

        It leaves the global generators, which a training env may use, as they were.

        :param statistics: Those of the training env's ``NormalizeObservation`` wrappers.
        :param last: Whether this is the run's final score, on which no effort is spared.
        """
        may_repeat = self._score is not None and self._setup.solved_streak == 1  # A repeat would lengthen a streak.
        if (score := self._exact(agent)) is not None:
            self._score = score
        elif count := self.budget.grant(FEWEST_FINAL if last else 0 if may_repeat else 1):
            self._score = float(np.mean(self._played(agent, statistics, self._seeds[:count], last)[0]))
        if self._score is None or not np.isfinite(self._score):
            raise ValueError("The env returned a reward that is NaN or infinite.")
        return self._score

    def afresh(self, agent: Any, statistics: list[Any] | None) -> FreshScore:
        """The score on episodes that had no part in picking ``agent``."""
        if (score := self._exact(agent)) is not None:
            return FreshScore(score, np.nan, np.nan, episodes=0)
        returns: list[float] = []
        count, spent = FEWEST_FINAL, 0
        while count:
            seeds = self._fresh_seeds.integers(2**31, size=count).tolist()
            totals, lengths = self._played(agent, statistics, seeds, last=not returns)
            returns, spent = returns + totals, spent + sum(lengths)
            count = min(FRESH_EPISODES - len(returns), self.budget.affordable(self.budget.training_steps - spent, 0))
        return FreshScore(*mean_interval(returns), episodes=len(returns))

    def _exact(self, agent: Any) -> float | None:
        if self._mdp is None or (policy := self._policy(agent, self._mdp.n_states)) is None:
            return None
        if not np.array_equal(policy, self._latest[0]):
            self._latest = policy, exact.score(self._mdp, policy, self._declared)
        score, cut = self._latest[1] or (None, None)
        self.cut_at = cut or self.cut_at
        return score

    def _policy(self, agent: Any, n_states: int) -> np.ndarray | None:
        """The greedy action in each state, or None if it cannot be listed."""
        masks = self._masks
        if isinstance(self._adapter, Tabular) and type(agent).predict.__module__.startswith("sb3_ou_explore."):
            return (agent.q_table if masks is None else np.where(masks, agent.q_table, -np.inf)).argmax(axis=-1)
        if n_states > MAX_NETWORK_STATES:
            return None
        actions = []
        for block in np.array_split(np.arange(n_states), -(-n_states // 256)):
            masking = {} if masks is None else {"action_masks": masks[block]}
            chosen, memory = agent.predict(block, deterministic=True, **masking)
            if memory is not None:  # A recurrent policy has no one action for a state.
                return None
            actions.append(chosen)
        return np.concatenate(actions)

    def _played(self, agent: Any, statistics: Any, seeds: list[int], last: bool) -> tuple[list[float], list[int]]:
        """Each episode's return, and its length."""

        def play(seeds: list[int], limit: int) -> list[tuple[float, int, bool]]:
            results = []
            for group in [seeds] if self.side_by_side else [[seed] for seed in seeds]:
                with isolated(group[0]):
                    for player, seed in zip(players := self._some_players(len(group)), group, strict=True):
                        player.start(seed, statistics)
                    deque(greedy_steps(agent, self._setup, players, limit), 0)
                results += [(player.total, player.steps, player.over) for player in players]
            return results

        while True:
            totals, lengths, ended = zip(*play(seeds, self._limit), strict=True)
            # One unfinished episode is played again for longer, as often as that costs less than the training.
            if all(ended) or not (last or 2 * self._steps_in_vain <= agent.num_timesteps):
                break
            seed, reach = seeds[ended.index(False)], PATIENCE * (self._declared or exact.ENDLESS_STEPS)
            _, steps, over = play([seed], reach)[0]
            if not over and 2 * self._random_length > reach:
                _, steps, over = play([seed], 2 * self._random_length)[0]
            if not over or steps <= self._limit:
                self._steps_in_vain += steps
                break
            self._limit = 2 * steps
        self.cut_at = self.cut_at if all(ended) else self._limit
        self.budget.spend(lengths)
        return list(totals), list(lengths)

    @cached_property
    def _random_length(self) -> int:
        """How long an episode of random actions lasts, or 0 if it does not end. They cost no call to the agent."""
        (player,), rng = self._some_players(1), np.random.default_rng(self._seeds[0])
        with isolated(self._seeds[0]):
            player.start(self._seeds[0])
            while not player.over and player.steps < self.budget.longest_wait:
                player.step_at_random(rng)
        return player.steps if player.over else 0

    def _some_players(self, count: int) -> list[Player]:
        self._players += [Player(self._setup) for _ in range(count - len(self._players))]
        return self._players[:count]

    def release(self) -> None:
        """Close the players' envs. The next score makes new ones."""
        while self._players:
            self._players.pop().env.close()

    def close(self) -> None:
        self.release()
        self.env.close()
