"""What was tried in this episode, which matters where observations hide part of the state.

There, places that look alike share one value, and a greedy agent walks in circles between them. The trail finds out
whether state is hidden. If so, it marks the steps that close a circle, and allows only the least tried actions.

**The test.** When an action is soon taken again from the same observation, the outcome is compared with its last one,
and with its first one in an earlier episode. If the observation is the whole state, these are all draws from one
distribution p. The first comparison then fails with a chance of at least 1 − max p, and the second with 1 − Σp², which
is at most twice that. Hidden state makes outcomes repeat within an episode, and differ between episodes.
Both counts fade, so the verdict follows the env.

A network that pools over places hides state by itself, since it sees boards as alike that are not. Its agent minds
circles from the start, unless repeated actions show that outcomes are left to chance, where a circle may be no fault.

**Waiting** is no circle. An action that has worked from an observation, and now changes nothing, may be repeated.
One that has paid there clears the trail, even when it does not pay.
"""

from typing import Any, NamedTuple

import numpy as np

from sb3_ou_explore.exploration.scout.graph import TRUE_END, scattered
from sb3_ou_explore.exploration.scout.sketch import KEY_BITS
from sb3_ou_explore.jit import fields, jitable

#: State is hidden while the mismatches between episodes exceed this many times those within one, by this margin.
RATIO, MARGIN = 4, 8
#: The counts fade over about this many steps, and also over this many comparisons.
FADING_STEPS, FADING_COMPARISONS = 20_000, 1000
#: Outcomes are left to chance while over this share of repeated actions have had another one, plus this many.
CHANCE_SHARE, CHANCE_MARGIN = 0.05, 2
#: An action that has worked may be repeated in vain so many times; or so many, if it worked straight after failing.
SHORT_WAIT, LONG_WAIT = 4, 500
#: "Soon" is within this many steps, or as many as there are actions.
SOON = 8
#: The trail has this many marks for all envs, and a new one replaces whatever had its slot.
SLOTS = 2**16
#: In place of an action: the mark of the observation itself.
_VISIT = -1
#: No observation has this fingerprint.
_NO_OUTCOME = -1
_ACTION_FACTOR, _ENV_FACTOR = 0x1E3779B97F4A7C15, 0x1851F42D4C957F2D

#: An action from an observation: when it was last taken, how often since the trail was cleared, and what followed.
#: It last changed nothing at the step ``failed_at``, and may do so ``waits`` more times.
#: Once it has paid, it may fail to ``gambles`` more times.
MARK = fields(
    key=np.int64,
    step=np.int64,
    tries=np.int64,
    last_outcome=np.int64,
    first_outcome=np.int64,
    old_outcome=np.int64,
    failed_at=np.int64,
    waits=np.int32,
    gambles=np.int32,
)
#: An env's steps so far, and how many there were when its episode began and when its trail was last cleared, by that
#: or by an action that pays.
WALK = fields(steps=np.int64, episode_start=np.int64, cleared_at=np.int64)
MISMATCHES = fields(within=float, between=float)
#: Actions that were repeated from an observation within an episode, and those that then had another outcome.
REPEATS = fields(count=float, changed=float)


class Trail(NamedTuple):
    """``walks``, ``allowed`` and ``looped`` have a row for each env."""

    marks: Any
    walks: Any
    mismatches: Any
    repeats: Any
    #: The legal actions that were tried least since the trail was cleared, from where the env is.
    allowed: np.ndarray
    #: Whether state is hidden, and the last step led back to an observation on the trail.
    looped: np.ndarray
    is_used: bool
    #: Whether the agent's network pools over places.
    is_pooled: bool = False


def empty_trail(n_actions: int, n_envs: int, is_used: bool) -> Trail:
    arrays = np.zeros(SLOTS, MARK), np.zeros(n_envs, WALK), np.zeros(1, MISMATCHES), np.zeros(1, REPEATS)
    return Trail(*arrays, np.ones((n_envs, n_actions), bool), np.zeros(n_envs, bool), is_used)


@jitable
def state_is_hidden(trail: Trail) -> bool:
    mismatches, repeats = trail.mismatches[0], trail.repeats[0]
    by_network = trail.is_pooled and repeats.changed < CHANCE_SHARE * repeats.count + CHANCE_MARGIN
    return trail.is_used and (by_network or mismatches.between > RATIO * mismatches.within + MARGIN)


@jitable
def start_episode(trail: Trail, env: int) -> None:
    walk = trail.walks[env]
    walk.episode_start = walk.cleared_at = walk.steps


@jitable
def _key(env: int, place: int, action: int) -> int:
    return (int(place) + int(action) * _ACTION_FACTOR + int(env) * _ENV_FACTOR) & KEY_BITS


@jitable
def _tries(trail: Trail, env: int, place: int, action: int) -> int:
    key = _key(env, place, action)
    mark = trail.marks[scattered(key) % SLOTS]
    return mark.tries if mark.key == key and mark.step > trail.walks[env].cleared_at else 0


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
def follow(trail: Trail, env: int, place: int, action: int, reward: float, next_place: int, ending: int) -> None:
    """Add a step between the observations with these fingerprints."""
    walk = trail.walks[env]
    walk.steps += 1
    _fade(trail, FADING_STEPS)
    trail.repeats[0].count *= 1 - 1 / FADING_STEPS
    trail.repeats[0].changed *= 1 - 1 / FADING_STEPS
    mark = _mark(trail, env, place, action, next_place)
    is_wait = _is_wait(mark, walk, next_place == place and ending != TRUE_END)
    mark.tries -= is_wait
    _mark(trail, env, place, _VISIT, _NO_OUTCOME)
    mark.gambles = LONG_WAIT if reward > 0 else max(mark.gambles - 1, 0)
    if mark.gambles:
        walk.cleared_at = walk.steps
    trail.looped[env] = state_is_hidden(trail) and not is_wait and _tries(trail, env, next_place, _VISIT) > 0


@jitable
def _fade(trail: Trail, window: int) -> None:
    trail.mismatches[0].within *= 1 - 1 / window
    trail.mismatches[0].between *= 1 - 1 / window


@jitable
def _is_wait(mark: Any, walk: Any, in_vain: bool) -> bool:
    """Whether a step that changed nothing is worth repeating, since the same action has worked here before."""
    is_wait = in_vain and mark.waits > 0
    if in_vain:
        mark.waits -= is_wait
        mark.failed_at = walk.steps
    else:
        has_waited = walk.episode_start < mark.failed_at == walk.steps - 1
        mark.waits = max(mark.waits, LONG_WAIT if has_waited else SHORT_WAIT)
    return is_wait


@jitable
def _mark(trail: Trail, env: int, place: int, action: int, outcome: int) -> Any:
    key, walk, tries = _key(env, place, action), trail.walks[env], _tries(trail, env, place, action)
    mark = trail.marks[scattered(key) % SLOTS]
    if mark.key == key and mark.step > walk.episode_start:
        trail.repeats[0].count += 1
        trail.repeats[0].changed += outcome != mark.last_outcome
    if mark.key != key:
        mark.first_outcome, mark.old_outcome = outcome, _NO_OUTCOME
        mark.failed_at = mark.waits = mark.gambles = 0
    elif mark.step <= walk.episode_start:
        mark.first_outcome, mark.old_outcome = outcome, mark.first_outcome
    elif mark.old_outcome != _NO_OUTCOME and walk.steps - mark.step <= max(SOON, trail.allowed.shape[1]):
        _fade(trail, FADING_COMPARISONS)
        trail.mismatches[0].within += outcome != mark.last_outcome
        trail.mismatches[0].between += outcome != mark.old_outcome
        mark.old_outcome = _NO_OUTCOME  # One rare draw must not count at every repeat.
    mark.key, mark.step, mark.tries, mark.last_outcome = key, walk.steps, tries + 1, outcome
    return mark
