"""The built-in exploration rules."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.process import cdf_below, normal_cdf, ou_step
from sb3_ou_explore.exploration.rule import GREEDY, Rule, uniform_action


class OURule(Rule):
    """``"ou"``, the default: a slow OU gate says when to explore in a burst, and OU preferences say how.

    1. Each episode draws a gate g and a preference for each action afresh. All are unit OU processes.
    2. Step n is in a burst if Φ(g − push − owed/30) < ε. The push is 2 once a burst is on, and −0.5 before;
       if the last two episodes were equally long, which suggests being stuck, it is 3.5/n more.
    3. In a burst the preferences advance and the highest wins. The last leader has a head start of 1,
       and with K > 3 white noise of size exp((g + 1)/2) blurs the choice.
    4. Any other step takes a random action with probability ε·owed/10.
    5. ``owed`` is the sum of ε so far, less the steps that explored. It makes ε the long-run share.

    :param theta: How fast the preferences move. With three actions, one leads for about ``2 / theta`` steps.
    :param gate_theta: How fast the gate moves. Higher values start more bursts in mid-episode.
    """

    compiled = True

    def __init__(self, theta: float = 0.03, gate_theta: float = 0.003) -> None:
        self.theta = checks.number("theta", theta, 0, strict=True)
        self.gate_theta = checks.number("gate_theta", gate_theta, 0, strict=True)
        self.decay, self.gate_decay = math.exp(-self.theta), math.exp(-self.gate_theta)

    def initial_state(self, n_actions: int, rng: Generator) -> np.ndarray:
        return np.r_[0.0, 0.0, rng.standard_normal(), 0.0, 0.0, 0.0, -1.0, np.zeros(n_actions)]

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        age, owed, gate, last_length, stuck, in_burst, leader, preferences = 0, 1, 2, 3, 4, 5, 6, 7
        if episode_start:
            state[stuck], state[last_length] = state[age] == state[last_length], state[age]
            state[age], state[in_burst], state[leader] = 0.0, 0.0, -1.0
        state[age] += 1.0
        state[gate] = ou_step(state[gate], 0.0 if episode_start else self.gate_decay, rng.standard_normal())
        push = (2.0 if state[in_burst] else -0.5) + 3.5 * state[stuck] / state[age]
        state[in_burst] = burst = cdf_below(state[gate] - push - state[owed] / 30.0, epsilon)
        single = not burst and state[owed] > 0.0 and 10.0 * rng.random() < epsilon * state[owed]
        state[owed] += min(epsilon, 1.0) - (burst or single)
        if not burst:
            return uniform_action(n_actions, rng) if single else GREEDY
        # Until an episode's first burst there is no leader, and the preferences have yet to be drawn.
        last_leader, decay = state[leader], self.decay if state[leader] >= 0.0 else 0.0
        blur = math.exp(0.5 * (state[gate] + 1.0)) if n_actions > 3 else 0.0
        choice, highest, highest_blurred = 0, -math.inf, -math.inf
        for action in range(n_actions):
            x = state[preferences + action] = ou_step(state[preferences + action], decay, rng.standard_normal())
            x += action == last_leader
            if x > highest:
                state[leader], highest = action, x
            if blur:
                x += blur * rng.standard_normal()
            if x > highest_blurred:
                choice, highest_blurred = action, x
        return choice


class HanRule(Rule):
    """``"han"``: Algorithm 1 of Han's paper. h ← h − θh + √(2θ)ξ from h = 0; explore while ``|h| < ε``.

    Here ε is a threshold, not a share: 0.1 explores on 7.9% of steps and 1.0 on 68%. With two actions the choice
    is sign(h). With more, the band (−ε, ε) is cut into equally likely slices.

    :param theta: How fast h forgets. The recursion diverges from 2 on.
    """

    compiled = True
    full_epsilon = math.inf

    def __init__(self, theta: float = 0.05) -> None:
        self.theta = checks.number("theta", theta, 0, 2, strict=True)

    def initial_state(self, n_actions: int, rng: Generator) -> np.ndarray:
        return np.zeros(1)

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        h = state[0] = state[0] - self.theta * state[0] + math.sqrt(2.0 * self.theta) * rng.standard_normal()
        if abs(h) >= epsilon:
            return GREEDY
        spread = math.sqrt(2.0 / (2.0 - self.theta))
        below = normal_cdf(-epsilon / spread)
        position = (normal_cdf(h / spread) - below) / (1.0 - 2.0 * below)
        return min(int(position * n_actions), n_actions - 1)


class WhiteRule(Rule):
    """``"white"``: ordinary ε-greedy, with a coin for each env."""

    compiled = True

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        return uniform_action(n_actions, rng) if rng.random() < epsilon else GREEDY


class EZRule(Rule):
    """``"ez"``: εz-greedy (Dabney, Ostrovski and Barreto, 2021).

    A burst repeats one random action for n steps, with P(n) ∝ n^−μ, or until the episode ends.

    :param mu: The exponent μ. Lower values give longer bursts.
    :param max_duration: The longest burst, at most 10 million.
    :param match_share: False, as published, starts a burst with probability ε. True makes ε the share of exploring
        steps: it starts one with probability ε / (ε + L(1 − ε)), where L is the mean length of the bursts so far.
    """

    compiled = True

    def __init__(self, mu: float = 2.0, max_duration: int = 10_000, match_share: bool = True) -> None:
        self.mu = checks.number("mu", mu, 0, strict=True)
        self.max_duration = checks.integer("max_duration", max_duration, 1, 10_000_000)
        self.match_share = checks.flag("match_share", match_share)
        self.total_weight = float(np.sum(np.arange(1.0, self.max_duration + 1) ** -self.mu))

    def initial_state(self, n_actions: int, rng: Generator) -> np.ndarray:
        return np.zeros(5)

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        action, age, weight_left, bursts, burst_steps = 0, 1, 2, 3, 4
        if episode_start or state[weight_left] <= 0.0 or state[age] >= self.max_duration:
            state[weight_left] = 0.0
            rate = epsilon
            if self.match_share and state[bursts] > 0:
                rate /= epsilon + (1.0 - epsilon) * state[burst_steps] / state[bursts]
            if rng.random() >= rate:
                return GREEDY
            state[action], state[age] = uniform_action(n_actions, rng), 0.0
            state[weight_left] = rng.random() * self.total_weight
            state[bursts] += 1
        # Inverse-CDF sampling of the length, a term a step: the burst ends when its drawn weight is used up.
        state[age] += 1
        state[weight_left] -= state[age] ** -self.mu
        state[burst_steps] += 1
        return int(state[action])


RULES: dict[str, type[Rule]] = {"ou": OURule, "han": HanRule, "white": WhiteRule, "ez": EZRule}


def make_rule(exploration: str | type[Rule], exploration_kwargs: Mapping[str, Any] | None = None) -> Rule:
    """Build the rule that an agent's ``exploration`` and ``exploration_kwargs`` describe."""
    rule_class = RULES.get(exploration) if isinstance(exploration, str) else exploration
    if not (isinstance(rule_class, type) and issubclass(rule_class, Rule)):
        names = ", ".join(f'"{name}"' for name in RULES)
        raise ValueError(f"exploration={exploration!r} is unknown; choose {names}, or pass a subclass of Rule.")
    kwargs = {} if exploration_kwargs is None else exploration_kwargs
    if not isinstance(kwargs, Mapping):
        raise ValueError(f"exploration_kwargs={kwargs!r} is not valid; pass a dict, such as {{'theta': 0.1}}.")
    parameters = inspect.signature(rule_class).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        checks.known_keys(f"exploration_kwargs for {rule_name(exploration)!r}", kwargs, list(parameters))
    return rule_class(**kwargs)


def rule_name(exploration: str | type[Rule]) -> str:
    """A built-in rule's name, or the name of a user's class."""
    if isinstance(exploration, str):
        return exploration
    return next((name for name, known in RULES.items() if known is exploration), exploration.__qualname__)
