"""What was tried in this episode, which matters where observations hide part of the state.

There, places that look alike share one value, and a greedy agent walks in circles between them. The trail finds out
whether state is hidden. If so, it marks the steps that close a circle, and allows only the least tried actions.

**The test.** When an action is soon taken again from the same observation, the outcome is compared with its last one,
and with its first one in an earlier episode. If the observation is the whole state, these are all draws from one
distribution p. The first comparison then fails with a chance of at least 1 − max p, and the second with 1 − Σp², which
is at most twice that. Hidden state makes outcomes repeat within an episode, and differ between episodes.
"""

from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.exploration.scout.graph import scattered
from sb3_ou_explore.exploration.scout.sketch import KEY_BITS
from sb3_ou_explore.jit import fields, jitable

#: State is hidden while the mismatches between episodes exceed this many times those within one, by this margin.
RATIO, MARGIN = 4, 8
#: "Soon" is within this many steps, or as many as there are actions.
SOON = 8
#: The trail has this many marks for all envs, and a new one replaces whatever had its slot.
SLOTS = 2**16
#: In place of an action: the mark of the observation itself.
_VISIT = -1
#: No observation has this fingerprint.
_NO_OUTCOME = -1
_ACTION_FACTOR, _ENV_FACTOR = 0x1E3779B97F4A7C15, 0x1851F42D4C957F2D

#: An action from an observation: when it was last taken, how often in that leg, what followed, and its first reward.
MARK = fields(
    key=np.int64,
    step=np.int64,
    tries=np.int64,
    last_outcome=np.int64,
    first_outcome=np.int64,
    old_outcome=np.int64,
    reward=float,
)
#: An env's steps so far, and how many there were when its episode and its *leg* began. A positive reward ends a leg.
WALK = fields(steps=np.int64, episode_start=np.int64, leg_start=np.int64)
MISMATCHES = fields(within=np.int64, between=np.int64)


class Trail(NamedTuple):
    """``walks``, ``allowed`` and ``looped`` have a row for each env."""

    marks: Any
    walks: Any
    mismatches: Any
    #: The legal actions that were tried least in this leg, from where the env is.
    allowed: np.ndarray
    #: Whether state is hidden, and the last step led back to an observation of its leg.
    looped: np.ndarray
    is_used: bool


def empty_trail(n_actions: int, n_envs: int, is_used: bool) -> Trail:
    arrays = np.zeros(SLOTS, MARK), np.zeros(n_envs, WALK), np.zeros(1, MISMATCHES)
    return Trail(*arrays, np.ones((n_envs, n_actions), bool), np.zeros(n_envs, bool), is_used)


@jitable
def state_is_hidden(trail: Trail) -> bool:
    return trail.is_used and trail.mismatches[0].between > RATIO * trail.mismatches[0].within + MARGIN


@jitable
def start_episode(trail: Trail, env: int) -> None:
    walk = trail.walks[env]
    walk.episode_start = walk.leg_start = walk.steps


@jitable
def _key(env: int, place: int, action: int) -> int:
    return (int(place) + int(action) * _ACTION_FACTOR + int(env) * _ENV_FACTOR) & KEY_BITS


@jitable
def _tries(trail: Trail, env: int, place: int, action: int) -> int:
    key = _key(env, place, action)
    mark = trail.marks[scattered(key) % SLOTS]
    return mark.tries if mark.key == key and mark.step > trail.walks[env].leg_start else 0


@jitable
def allow_least_tried(trail: Trail, env: int, place: int, legal: np.ndarray) -> None:
    """Fill ``trail.allowed[env]`` for the observation whose fingerprint is ``place``."""
    fewest = trail.walks[env].steps
    for action in range(len(legal)):
        if legal[action]:
            fewest = min(fewest, _tries(trail, env, place, action))
    for action in range(len(legal)):
        trail.allowed[env, action] = legal[action] and _tries(trail, env, place, action) == fewest


@jitable
def follow(trail: Trail, env: int, place: int, action: int, reward: float, next_place: int) -> bool:
    """Add a step between the observations with these fingerprints. Return whether its reward is known to be random."""
    walk = trail.walks[env]
    walk.steps += 1
    first_reward = _mark(trail, env, place, action, reward, next_place)
    _mark(trail, env, place, _VISIT, reward, _NO_OUTCOME)
    if reward > 0:
        walk.leg_start = walk.steps
    trail.looped[env] = state_is_hidden(trail) and _tries(trail, env, next_place, _VISIT) > 0
    return reward != first_reward


@jitable
def _mark(trail: Trail, env: int, place: int, action: int, reward: float, outcome: int) -> float:
    key, walk, tries = _key(env, place, action), trail.walks[env], _tries(trail, env, place, action)
    mark = trail.marks[scattered(key) % SLOTS]
    if mark.key != key:
        mark.first_outcome, mark.old_outcome, mark.reward = outcome, _NO_OUTCOME, reward
    elif mark.step <= walk.episode_start:
        mark.first_outcome, mark.old_outcome = outcome, mark.first_outcome
    elif mark.old_outcome != _NO_OUTCOME and walk.steps - mark.step <= max(SOON, trail.allowed.shape[1]):
        trail.mismatches[0].within += outcome != mark.last_outcome
        trail.mismatches[0].between += outcome != mark.old_outcome
        mark.old_outcome = _NO_OUTCOME  # One rare draw must not count at every repeat.
    mark.key, mark.step, mark.tries, mark.last_outcome = key, walk.steps, tries + 1, outcome
    return mark.reward
