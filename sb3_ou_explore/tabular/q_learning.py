"""Q-learning with any exploration rule."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.rule import Rule
from sb3_ou_explore.exploration.rules import rule_name
from sb3_ou_explore.jit import jitable
from sb3_ou_explore.tabular.agent import TabularAgent
from sb3_ou_explore.tabular.learner import Learner, Transition
from sb3_ou_explore.tabular.schedule import Epsilon
from sb3_ou_explore.tabular.steps import best_value


@jitable
def q_learning(learner: Learner, step: Transition) -> None:
    """Q(s, a) ← Q(s, a) + α·[r + γ·max Q(s′, ·) − Q(s, a)], with no future after the last step."""
    q, settings, entry = learner.q, learner.settings[0], (0, step.state, step.action)
    future = 0.0 if step.last else best_value(learner, 0, step.next_state)
    q[entry] += settings.learning_rate * (step.reward + settings.gamma * future - q[entry])


class QLearning(TabularAgent):
    """Tabular Q-learning from Q₀ = 0: Q(s, a) ← Q(s, a) + α·[r + γ·max Q(s′, ·) − Q(s, a)].

    :param env: A Gymnasium env with discrete observations and actions, or its id.
    :param learning_rate: α.
    :param gamma: The discount γ.
    :param epsilon: A number, or as in SB3 a function of the progress remaining, which falls from 1 to 0.
    :param ties: Which of several best actions training takes: a ``"random"`` one, or the ``"first"``.
    :param exploration: ``"ou"``, ``"han"``, ``"white"``, ``"ez"``, ``"scout"`` or a subclass of
        :class:`~sb3_ou_explore.Rule`.
    :param exploration_kwargs: The rule's arguments.
    :param reward_noise: The standard deviation of Gaussian noise on the rewards learned from.
    :param use_masking: Take, and bootstrap from, only the actions that the env's ``action_masks()`` allows, or else its
        ``info["action_mask"]``.
    :param seed: Seeds the agent and the env.
    """

    _KIND = "QLearning"
    _KEYWORDS = "learning_rate", "gamma", "ties", "exploration", "exploration_kwargs"
    _update = q_learning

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
        use_masking: bool = False,
        seed: int | None = None,
    ) -> None:
        self.learning_rate, self.gamma, self.epsilon, self.ties = learning_rate, gamma, epsilon, ties
        self.exploration = exploration
        # A copy, since changes to it take effect, and the caller may go on to use theirs for another agent.
        self.exploration_kwargs = (
            dict(exploration_kwargs) if isinstance(exploration_kwargs, Mapping) else exploration_kwargs
        )
        self.reward_noise, self.use_masking, self.seed = reward_noise, use_masking, seed
        self._set_up(env)

    def _exploration(self) -> tuple[str | type[Rule], dict[str, Any] | None]:
        return self.exploration, self.exploration_kwargs

    def _settings(self) -> dict[str, float]:
        return {
            "learning_rate": checks.number("learning_rate", self.learning_rate, 0, 1),
            "gamma": checks.number("gamma", self.gamma, 0, 1),
            "reward_noise": checks.number("reward_noise", self.reward_noise, 0),
            "first_of_ties": checks.choice("ties", self.ties, ("random", "first")) == "first",
        }

    def _saved_keywords(self) -> dict[str, Any]:
        return super()._saved_keywords() | {"exploration": rule_name(self.exploration)}
