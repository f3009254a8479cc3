"""Q-learning with an upper-confidence bonus (Jin et al., 2018, https://arxiv.org/abs/1807.03765), and reward noise."""

import math

import gymnasium as gym

from sb3_ou_explore import checks
from sb3_ou_explore.envs.inspection import step_limit
from sb3_ou_explore.jit import jitable
from sb3_ou_explore.tabular.agent import TabularAgent
from sb3_ou_explore.tabular.learner import Learner, Transition
from sb3_ou_explore.tabular.schedule import Epsilon
from sb3_ou_explore.tabular.steps import best_value

#: Left to itself, the cap on values starts here. From much lower, optimism is gone before DeepSea's first reward.
FIRST_MAX_VALUE = 3.0
#: It then follows this multiple of the best reward or return. At 3, Taxi is slow to settle; at 2, RiverSwim can stall.
OPTIMISM = 2.5
#: Raising the cap costs a pass over the table, so it waits until it would rise by this factor.
LEAST_RAISE = 1.01
#: Without ``c`` or a horizon, the first visit's bonus is this share of the cap.
RELATIVE_BONUS = 0.001
#: A smaller discount is taken as 0. Rounding would otherwise leave it stuck on a denormal number, which is slow.
_TINY_DISCOUNT = 1e-300


@jitable
def ucb_hoeffding(learner: Learner, step: Transition) -> None:
    """On the t-th visit, Q ← (1 − α)·Q + α·[r + γ·V(s′) + b/√t], with α = (H + 1)/(H + t) and V capped."""
    q, settings, progress = learner.q, learner.settings[0], learner.progress[0]
    if settings.adapt_max_value:
        raise_max_value(learner, step.clean_reward)
    entry, next_table = (min(progress.step, len(q) - 1), step.state, step.action), min(progress.step + 1, len(q) - 1)
    t = learner.counts[entry] = learner.counts[entry] + 1
    alpha = (settings.h + 1.0) / (settings.h + t)
    bonus = (settings.bonus + settings.relative_bonus * abs(progress.max_value)) / math.sqrt(t)
    future = 0.0 if step.last else min(progress.max_value, best_value(learner, next_table, step.next_state))
    q[entry] = (1.0 - alpha) * q[entry] + alpha * (step.reward + settings.gamma * future + bonus)


@jitable
def raise_max_value(learner: Learner, reward: float) -> None:
    """Keep the cap at a multiple of the best clean reward or discounted return, and lift the table with it."""
    progress, q = learner.progress[0], learner.q
    progress.discounted_return += progress.discount * reward
    progress.discount = progress.discount * learner.settings[0].gamma if progress.discount > _TINY_DISCOUNT else 0.0
    cap = OPTIMISM * max(reward, progress.discounted_return)
    if cap > LEAST_RAISE * progress.max_value:
        for state in range(q.shape[1]):
            for action in range(q.shape[2]):
                q[0, state, action] += cap - progress.max_value
        progress.max_value = cap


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
    :param use_masking: Take, and bootstrap from, only the actions that the env's ``action_masks()`` allows, or else its
        ``info["action_mask"]``.
    :param seed: Seeds the agent and the env.
    """

    _KIND = "UCBQ"
    _KEYWORDS = "horizon", "gamma", "c", "p", "planned_steps", "max_value"
    _update = ucb_hoeffding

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
        use_masking: bool = False,
        seed: int | None = None,
    ) -> None:
        self.horizon = None if horizon is None else checks.integer("horizon", horizon, 1)
        self.gamma = (1.0 if horizon else 0.99) if gamma is None else gamma
        self.c = 1e-4 if c is None and horizon else c
        self.p, self.planned_steps, self.epsilon = p, planned_steps, epsilon
        self.max_value = self.horizon if max_value is None else checks.number("max_value", max_value)
        self.reward_noise, self.use_masking, self.seed = reward_noise, use_masking, seed
        self._set_up(env, FIRST_MAX_VALUE if self.max_value is None else self.max_value, counted=True)

    @property
    def value_cap(self) -> float:
        """The ``max_value`` in force, whether given or learned."""
        return self._progress["max_value"].item()

    def _take_up_changes(self) -> None:
        super()._take_up_changes()
        if (cap := self.horizon if self.max_value is None else self.max_value) is not None:
            self.max_value = self._progress["max_value"] = checks.number("max_value", cap)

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
            "h": float(h),
            "horizon": math.ceil(min(self.horizon, limit or self.horizon)) if self.horizon else 0,
            "bonus": 0.0 if self.c is None else checks.number("c", self.c, 0) * math.sqrt(h**3 * iota),
            "relative_bonus": RELATIVE_BONUS if self.c is None else 0.0,
            "adapt_max_value": self.max_value is None,
            "reward_noise": checks.number("reward_noise", self.reward_noise, 0),
            "explore_others": True,
        }
