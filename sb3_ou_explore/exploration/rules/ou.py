"""The default rule: bursts of exploration, timed and steered by OU noise."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.process import cdf_below, ou_step
from sb3_ou_explore.exploration.rule import GREEDY, Rule
from sb3_ou_explore.jit import fields, jitable

#: The named part of the state. One preference for each action follows it.
TIMING = fields(
    age=float,  # The step's number in its episode, from 1.
    owed=float,  # The sum of ε so far, less the steps that explored.
    gate=float,
    last_length=float,  # Of the episode before this one.
    stuck=float,  # 1 if the last two episodes were equally long.
    bursting=float,  # 1 during a burst.
)
FIELD_NAMES = list(TIMING.names or ())
N_FIELDS = len(FIELD_NAMES)

#: The push towards a burst while one is on, and while none is. The gap between them makes bursts last.
BURST_PUSH, IDLE_PUSH = 2.0, -0.5
#: What being stuck adds to the push, over the step's number.
STUCK_PUSH = 3.5
#: So many owed steps make a push of 1.
OWED_PER_PUSH = 30.0
#: Each action beyond this many adds 1 to the variance of the white noise that blurs the preferences.
SHARP_ACTIONS = 3


class OURule(Rule):
    """``"ou"``, the default: a slow OU gate says when to explore in a burst, and OU preferences say how.

    Each episode draws the gate, and a preference for each action, afresh. A step explores while the gate is low, and
    then takes the most preferred action. A count of the steps owed makes ε the long-run share of such steps.
    :doc:`/rules` has the equations.

    :param theta: How fast the preferences move. With three actions, one leads for about ``1.5 / sqrt(theta)`` steps.
    :param gate_theta: How fast the gate moves. Higher values start more bursts in mid-episode.
    """

    compiled = True

    def __init__(self, theta: float = 0.03, gate_theta: float = 0.003) -> None:
        self.theta = checks.number("theta", theta, 0, strict=True)
        self.gate_theta = checks.number("gate_theta", gate_theta, 0, strict=True)
        self.decay, self.gate_decay = math.exp(-self.theta), math.exp(-self.gate_theta)
        self.stuck_push, self.sharp_actions, self.slack = STUCK_PUSH, SHARP_ACTIONS, 0.0

    def initial_state(self, n_actions: int, rng: Generator) -> np.ndarray:
        return np.zeros(N_FIELDS + n_actions)

    def pool(self, n_envs: int) -> list[int]:
        # Independent envs stray from ε further than one does. With no slack, one's burst would end another's.
        self.slack = math.sqrt(n_envs - 1)
        return [FIELD_NAMES.index("owed")]

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        if len(state) < N_FIELDS + n_actions:  # A subclass may have its own, and numba checks no bounds.
            raise IndexError("exploration: the state is too short; start it with OURule.initial_state().")
        timing, preferences = state[:N_FIELDS].view(TIMING)[0], state[N_FIELDS : N_FIELDS + n_actions]
        if episode_start:
            start_episode(timing, preferences, rng)
        timing.age += 1.0
        timing.gate = ou_step(timing.gate, self.gate_decay, rng.standard_normal())
        timing.bursting = gate_is_open(timing, epsilon, self.stuck_push, self.slack)
        timing.owed += min(epsilon, 1.0) - timing.bursting
        if not timing.bursting:
            return GREEDY
        blur = math.sqrt(max(n_actions - self.sharp_actions, 0))
        return preferred_action(preferences, self.decay, blur, rng)


@jitable
def start_episode(timing: Any, preferences: np.ndarray, rng: Generator) -> None:
    """Note whether the agent looks stuck, and draw the gate and the preferences from their stationary law."""
    timing.stuck, timing.last_length = timing.age == timing.last_length, timing.age
    timing.age, timing.bursting, timing.gate = 0.0, 0.0, rng.standard_normal()
    for action in range(len(preferences)):
        preferences[action] = rng.standard_normal()


@jitable
def gate_is_open(timing: Any, epsilon: float, stuck_push: float, slack: float) -> bool:
    """Whether Φ(gate − push) < ε. With no push, that would hold for a share ε of the steps."""
    push = BURST_PUSH if timing.bursting else IDLE_PUSH
    push += stuck_push * timing.stuck / timing.age
    push += timing.owed / (OWED_PER_PUSH * (1.0 + slack * epsilon))
    return cdf_below(timing.gate - push, epsilon)


@jitable
def preferred_action(preferences: np.ndarray, decay: float, blur: float, rng: Generator) -> int:
    """Advance the preferences, and return the argmax of preference + ``blur``·ξ, with ξ standard normal."""
    choice, highest = 0, -math.inf
    for action in range(len(preferences)):
        preferences[action] = ou_step(preferences[action], decay, rng.standard_normal())
        score = preferences[action] + (blur * rng.standard_normal() if blur else 0.0)
        if score > highest:
            choice, highest = action, score
    return choice
