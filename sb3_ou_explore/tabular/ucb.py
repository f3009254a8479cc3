"""Q-learning with an upper-confidence bonus (Jin, Allen-Zhu, Bubeck and Jordan, 2018), and randomized rewards."""

import math

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.envs.inspection import step_limit
from sb3_ou_explore.exploration.rules import WhiteRule
from sb3_ou_explore.tabular.agent import TabularAgent
from sb3_ou_explore.tabular.schedule import Epsilon
from sb3_ou_explore.tabular.updates import FIRST_MAX_VALUE


class UCBQ(TabularAgent):
    """UCB-Hoeffding Q-learning. It starts from Q₀ = ``max_value``, and on the t-th visit to (s, a) does::

        α = (H + 1) / (H + t)        b = c·√(H³·ι / t)        ι = log(S·A·T / p)
        Q(s, a) ← (1 − α)·Q(s, a) + α·[r + noise + γ·V(s′) + b]        V(s) = min(max_value, max Q(s, ·))

    :param env: A Gymnasium env with discrete observations and actions, or its id.
    :param horizon: H gives the poster's Algorithm 1: a table for each step, and episodes cut after H steps.
        None gives one discounted table, with H = 1 / (1 − γ).
    :param gamma: γ; by default 1 with a horizon and 0.99 without.
    :param c: By default 1e-4 with a horizon; without, such that b = 0.001·``max_value`` / √t.
    :param p: The failure probability in ι.
    :param planned_steps: T in ι.
    :param epsilon: The chance of taking one of the *other* actions. ``c=0, epsilon=0.1`` is the poster's Algorithm 2.
    :param max_value: By default H with a horizon. Without, it follows 2.5 times the best clean reward or
        discounted return seen, from at least 3, and the whole table rises with it.
    :param reward_noise: The standard deviation of Gaussian noise on the rewards learned from.
    :param seed: Seeds the agent and the env.
    """

    _KIND = "UCBQ"
    _KEYWORDS = "horizon", "gamma", "c", "p", "planned_steps", "epsilon", "max_value", "reward_noise", "seed"

    def __init__(
        self,
        env: gym.Env | str,
        *,
        horizon: int | None = None,
        gamma: float | None = None,
        c: float | None = None,
        p: float = 0.1,
        planned_steps: int = 1_000_000,
        epsilon: Epsilon = 0.0,
        max_value: float | None = None,
        reward_noise: float = 0.0,
        seed: int | None = None,
    ) -> None:
        self.horizon = None if horizon is None else checks.integer("horizon", horizon, 1)
        self.gamma = (1.0 if horizon else 0.99) if gamma is None else gamma
        self.c = 1e-4 if c is None and horizon else c
        self.p, self.planned_steps, self.epsilon = p, planned_steps, epsilon
        self.max_value = self.horizon if max_value is None else checks.number("max_value", max_value)
        self.reward_noise, self.seed = reward_noise, seed
        self._set_up(env, WhiteRule(), FIRST_MAX_VALUE if self.max_value is None else self.max_value, counted=True)

    @property
    def value_cap(self) -> float:
        """The ``max_value`` in force, whether given or learned."""
        return self._progress["max_value"].item()

    def _settings(self) -> dict[str, float]:
        gamma = checks.number("gamma", self.gamma, 0, 1)
        if gamma == 1 and not self.horizon:
            raise ValueError("gamma=1 needs a horizon, since H = 1 / (1 - gamma); pass horizon, or a gamma below 1.")
        h = self.horizon or 1 / (1 - gamma)
        pairs = self._spaces.states.count * self._spaces.n_actions
        p = checks.number("p", self.p, 0, 1, strict=True)
        iota = math.log(pairs * checks.integer("planned_steps", self.planned_steps, 1) / p)
        # No table past the env's own time limit is ever updated, so its optimism would draw the agent for ever.
        limit = self.env and step_limit(self.env)
        return {
            "gamma": gamma,
            "ucb_horizon": h,
            "horizon": min(self.horizon, limit or self.horizon) if self.horizon else 0,
            "bonus": 0.0 if self.c is None else checks.number("c", self.c, 0) * math.sqrt(h**3 * iota),
            "relative_bonus": 0.001 if self.c is None else 0.0,
            "adapt_max_value": self.max_value is None,
            "reward_noise": checks.number("reward_noise", self.reward_noise, 0),
            "explore_others": True,
        }
