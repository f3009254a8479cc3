"""The default rule: bursts of exploration, timed and steered by OU noise."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.process import cdf_below, ou_step
from sb3_ou_explore.exploration.rule import GREEDY, Rule, uniform_action
from sb3_ou_explore.jit import fields, jitable

#: The named part of the state. One preference for each action follows it.
TIMING = fields(
    age=float,  # The step's number in its episode, from 1.
    owed=float,  # The sum of ε so far, less the steps that explored.
    gate=float,
    last_length=float,  # Of the episode before this one.
    stuck=float,  # 1 if the last two episodes were equally long.
    bursting=float,  # 1 if the last step explored.
    leader=float,  # The action that a burst last took in this episode, or GREEDY.
    white=float,  # 1 in a white episode.
    tilt=float,  # The chance of a white episode, less its first value.
)
FIELD_NAMES = list(TIMING.names or ())
N_FIELDS = len(FIELD_NAMES)

#: The push towards a burst while one is on, and while none is. The gap between them makes bursts last.
BURST_PUSH, IDLE_PUSH = 2.0, -0.5
#: What being stuck adds to the push, over the step's number.
STUCK_PUSH = 3.5
#: So many owed steps make a push of 1.
OWED_PER_PUSH = 30.0
#: What another action's preference must exceed the leader's by, to take over.
LEAD = 0.4
#: With more actions than this, some episodes are white. A long one draws again every so many steps.
FEW_ACTIONS, LONGEST_DRAW = 3, 1000
#: An episode that ends early moves the chance of its kind a share ``CREDIT`` of the way to 1 − ``LEAST_CHANCE``.
FIRST_WHITE_CHANCE, LEAST_CHANCE, CREDIT = 0.7, 0.1, 0.3


class OURule(Rule):
    """``"ou"``, the default: a slow OU gate says when to explore in a burst, and OU preferences say how.

    Each episode draws the gate, and a preference for each action, afresh. A step explores while the gate is low, and
    then takes the most preferred action. A count of the steps owed makes ε the long-run share of such steps.
    With over three actions some episodes are *white*, plain ε-greedy: the more, the more often those end early.
    :doc:`/rules` has the equations.

    :param theta: How fast the preferences move. With three actions, one leads for about ``0.7 / theta`` steps.
    :param gate_theta: How fast the gate moves. Higher values start more bursts in mid-episode.
    """

    compiled = True

    def __init__(self, theta: float = 0.03, gate_theta: float = 0.003) -> None:
        self.theta = checks.number("theta", theta, 0, strict=True)
        self.gate_theta = checks.number("gate_theta", gate_theta, 0, strict=True)
        self.decay, self.gate_decay = math.exp(-self.theta), math.exp(-self.gate_theta)
        self.stuck_push, self.lead, self.few_actions, self.credit = STUCK_PUSH, LEAD, FEW_ACTIONS, CREDIT
        self.slack = 0.0

    def initial_state(self, n_actions: int, rng: Generator) -> np.ndarray:
        return np.zeros(N_FIELDS + n_actions)

    def pool(self, n_envs: int) -> list[int]:
        # Independent envs stray from ε further than one does. With no slack, one's burst would end another's.
        self.slack = math.sqrt(n_envs - 1)
        return [FIELD_NAMES.index("owed"), FIELD_NAMES.index("tilt")]

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        if len(state) < N_FIELDS + n_actions:  # A subclass may have its own, and numba checks no bounds.
            raise IndexError("exploration: the state is too short; start it with OURule.initial_state().")
        timing, preferences = state[:N_FIELDS].view(TIMING)[0], state[N_FIELDS : N_FIELDS + n_actions]
        if episode_start:
            start_episode(timing, preferences, self.credit, rng)
        if n_actions > self.few_actions and int(timing.age) % LONGEST_DRAW == 0:
            timing.white = rng.random() < FIRST_WHITE_CHANCE + timing.tilt
        timing.age += 1.0
        timing.gate = ou_step(timing.gate, self.gate_decay, rng.standard_normal())
        explores = (
            rng.random() < epsilon if timing.white else gate_is_open(timing, epsilon, self.stuck_push, self.slack)
        )
        timing.bursting, timing.owed = explores, timing.owed + min(epsilon, 1.0) - explores
        if not explores:
            return GREEDY
        if timing.white:
            return uniform_action(n_actions, rng)
        timing.leader = preferred_action(preferences, self.decay, timing.leader, self.lead, rng)
        return int(timing.leader)


@jitable
def start_episode(timing: Any, preferences: np.ndarray, credit: float, rng: Generator) -> None:
    """Learn from the last episode's length, and draw the gate and the preferences from their stationary law."""
    if timing.age < timing.last_length:  # It was not stopped by the time limit, so it got somewhere.
        target = 1.0 - LEAST_CHANCE if timing.white else LEAST_CHANCE
        timing.tilt += credit * (target - FIRST_WHITE_CHANCE - timing.tilt)
    timing.stuck, timing.last_length = timing.age == timing.last_length, timing.age
    timing.age, timing.bursting, timing.leader, timing.gate = 0.0, 0.0, GREEDY, rng.standard_normal()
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
def preferred_action(preferences: np.ndarray, decay: float, leader: float, lead: float, rng: Generator) -> int:
    """Advance the preferences, and return their argmax, with ``lead`` added to that of the action ``leader``."""
    choice, highest = 0, -math.inf
    for action in range(len(preferences)):
        preferences[action] = ou_step(preferences[action], decay, rng.standard_normal())
        score = preferences[action] + lead * (action == leader)
        if score > highest:
            choice, highest = action, score
    return choice
