"""Q-learning with any exploration rule."""

from typing import Any

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.rule import Rule
from sb3_ou_explore.exploration.rules import make_rule, rule_name
from sb3_ou_explore.tabular.agent import TabularAgent
from sb3_ou_explore.tabular.schedule import Epsilon


class QLearning(TabularAgent):
    """Tabular Q-learning from Q₀ = 0: Q(s, a) ← Q(s, a) + α·[r + γ·max Q(s′, ·) − Q(s, a)].

    :param env: A Gymnasium env with discrete observations and actions, or its id.
    :param learning_rate: α.
    :param gamma: The discount γ.
    :param epsilon: A number, or as in SB3 a function of the progress remaining, which falls from 1 to 0.
    :param ties: Which of several best actions training takes: a ``"random"`` one, or the ``"first"``.
    :param exploration: ``"ou"``, ``"han"``, ``"white"``, ``"ez"`` or a subclass of :class:`~sb3_ou_explore.Rule`.
    :param exploration_kwargs: The rule's arguments.
    :param reward_noise: The standard deviation of Gaussian noise on the rewards learned from.
    :param seed: Seeds the agent and the env.
    """

    _KIND = "QLearning"
    _KEYWORDS = "learning_rate", "gamma", "epsilon", "ties", "exploration", "exploration_kwargs", "reward_noise", "seed"

    def __init__(
        self,
        env: gym.Env | str,
        *,
        learning_rate: float = 0.2,
        gamma: float = 0.99,
        epsilon: Epsilon = 0.1,
        ties: str = "random",
        exploration: str | type[Rule] = "ou",
        exploration_kwargs: dict[str, Any] | None = None,
        reward_noise: float = 0.0,
        seed: int | None = None,
    ) -> None:
        self.learning_rate, self.gamma, self.epsilon, self.ties = learning_rate, gamma, epsilon, ties
        self.exploration, self.exploration_kwargs = exploration, exploration_kwargs
        self.reward_noise, self.seed = reward_noise, seed
        self._set_up(env, make_rule(exploration, exploration_kwargs))

    def _settings(self) -> dict[str, float]:
        return {
            "learning_rate": checks.number("learning_rate", self.learning_rate, 0, 1),
            "gamma": checks.number("gamma", self.gamma, 0, 1),
            "reward_noise": checks.number("reward_noise", self.reward_noise, 0),
            "first_of_ties": checks.choice("ties", self.ties, ("random", "first")) == "first",
        }

    def _saved_keywords(self) -> dict[str, Any]:
        return super()._saved_keywords() | {"exploration": rule_name(self.exploration)}
