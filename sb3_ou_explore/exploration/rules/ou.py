"""The default rule: bursts of exploration, timed and steered by OU noise."""

import math

import numpy as np
from numpy.random import Generator

from sb3_ou_explore import checks
from sb3_ou_explore.exploration.process import cdf_below, ou_step
from sb3_ou_explore.exploration.rule import GREEDY, Rule, uniform_action

#: The slots of the state. One preference for each action follows from the last.
AGE, OWED, GATE, LAST_LENGTH, STUCK, IN_BURST, LEADER, PREFERENCES = range(8)
NO_LEADER = -1.0

#: The push towards a burst once one is on, and before; and what is added, over the step's number, when stuck.
BURST_PUSH, IDLE_PUSH, STUCK_PUSH = 2.0, -0.5, 3.5
#: So many owed steps push as hard as one standard deviation of the gate.
OWED_PER_PUSH = 30.0
#: With so many owed steps, single random steps come at the rate ε.
OWED_PER_SINGLE = 10.0
#: What the last leader adds to its preference.
HEAD_START = 1.0
#: Among more actions than this, white noise blurs the choice.
MAX_SHARP_ACTIONS = 3


class OURule(Rule):
    """``"ou"``, the default: a slow OU gate says when to explore in a burst, and OU preferences say how.

    1. Each episode draws a gate g and a preference for each action afresh. All are unit OU processes.
    2. Step n is in a burst if Φ(g − push − owed/30) < ε. The push is 2 once a burst is on, and −0.5 before;
       if the last two episodes were equally long, which suggests being stuck, it is 3.5/n more.
    3. In a burst the preferences advance and the highest wins. The last leader has a head start of 1,
       and with K > 3 white noise of size exp((g + 1)/2) blurs the choice.
    4. Any other step takes a random action with probability ε·owed/10.
    5. ``owed`` is the sum of ε so far, less the steps that explored. It makes ε the long-run share.
       N envs have it in common, and steps 2 and 4 then divide it by 1 + ε·√(N − 1).

    :param theta: How fast the preferences move. With three actions, one leads for about ``2 / theta`` steps.
    :param gate_theta: How fast the gate moves. Higher values start more bursts in mid-episode.
    """

    compiled = True

    def __init__(self, theta: float = 0.03, gate_theta: float = 0.003) -> None:
        self.theta = checks.number("theta", theta, 0, strict=True)
        self.gate_theta = checks.number("gate_theta", gate_theta, 0, strict=True)
        self.decay, self.gate_decay = math.exp(-self.theta), math.exp(-self.gate_theta)
        self.slack = 0.0

    def initial_state(self, n_actions: int, rng: Generator) -> np.ndarray:
        state = np.zeros(PREFERENCES + n_actions)
        state[GATE], state[LEADER] = rng.standard_normal(), NO_LEADER
        return state

    def pool(self, n_envs: int) -> list[int]:
        # Independent envs stray from ε further than one does. With no slack, one's burst would end another's.
        self.slack = math.sqrt(n_envs - 1)
        return [OWED]

    def step(self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: Generator) -> int:
        if episode_start:
            state[STUCK], state[LAST_LENGTH] = state[AGE] == state[LAST_LENGTH], state[AGE]
            state[AGE], state[IN_BURST], state[LEADER] = 0.0, 0.0, NO_LEADER
        state[AGE] += 1.0
        state[GATE] = ou_step(state[GATE], 0.0 if episode_start else self.gate_decay, rng.standard_normal())
        push = (BURST_PUSH if state[IN_BURST] else IDLE_PUSH) + STUCK_PUSH * state[STUCK] / state[AGE]
        owed = state[OWED] / (1.0 + self.slack * epsilon) if self.slack else state[OWED]
        state[IN_BURST] = burst = cdf_below(state[GATE] - push - owed / OWED_PER_PUSH, epsilon)
        single = not burst and owed > 0.0 and OWED_PER_SINGLE * rng.random() < epsilon * owed
        state[OWED] += min(epsilon, 1.0) - (burst or single)
        if not burst:
            return uniform_action(n_actions, rng) if single else GREEDY
        # Until an episode's first burst there is no leader, and the preferences have yet to be drawn.
        last_leader, decay = state[LEADER], 0.0 if state[LEADER] == NO_LEADER else self.decay
        blur = math.exp(0.5 * (state[GATE] + 1.0)) if n_actions > MAX_SHARP_ACTIONS else 0.0
        choice, highest, highest_blurred = 0, -math.inf, -math.inf
        for action in range(n_actions):
            x = state[PREFERENCES + action] = ou_step(state[PREFERENCES + action], decay, rng.standard_normal())
            x += HEAD_START * (action == last_leader)
            if x > highest:
                state[LEADER], highest = action, x
            if blur:
                x += blur * rng.standard_normal()
            if x > highest_blurred:
                choice, highest_blurred = action, x
        return choice
