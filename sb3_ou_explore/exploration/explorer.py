"""One rule run on several envs at once, with the state and counts that an agent saves."""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from sb3_ou_explore.exploration.migration import migrated
from sb3_ou_explore.exploration.rule import (
    GREEDY,
    Rule,
    checked_action,
    first_state,
    is_builtin,
    loop_form,
    uniform_action,
)
from sb3_ou_explore.exploration.rules import ScoutRule
from sb3_ou_explore.exploration.scout.contest import TRIAL
from sb3_ou_explore.exploration.scout.observing import NO_MASKS, ObservingScout
from sb3_ou_explore.exploration.stand_in import first_stand_in, legal_action
from sb3_ou_explore.jit import bind, fields
from sb3_ou_explore.seeding import stream

#: The recent share of exploring steps is a moving average over about this many steps.
SHARE_WINDOW = 10_000
#: The steps of all envs and those of them that explored: in all, and with old ones fading. Saved in this order.
_COUNTS = fields(steps=float, explored=float, recent_steps=float, recent_explored=float)


class _Envs(NamedTuple):
    """What the loop works on. Each array of two axes has a row for each env."""

    rules: Any
    states: np.ndarray
    #: The slots of the state that all envs have in common. The first env's row keeps them between steps.
    pooled: np.ndarray
    stand_ins: np.ndarray
    #: The scout's count of the rule's steps, or no rows.
    trials: Any
    memoryless: bool
    n_actions: int
    counts: Any
    rng: np.random.Generator


@cache
def _step_all(step: Callable[..., int]) -> Callable[..., tuple[int, float]]:
    def step_all(
        held: Any, epsilon: float, force: bool, starts: np.ndarray, masks: np.ndarray, actions: np.ndarray
    ) -> tuple[int, float]:
        rules, states, pooled, stand_ins, trials, memoryless, n_actions, counts, rng = held.item
        n_envs, n_greedy = len(states), 0
        # Whoever goes first finds the pool fullest, so that falls to each env equally often.
        first = uniform_action(n_envs, rng) if len(pooled) else 0
        for turn in range(n_envs):
            env = (first + turn) % n_envs
            for slot in pooled:
                states[env, slot] = states[0, slot]
            action = checked_action(step(rules[0], states[env], n_actions, epsilon, starts[env], rng), n_actions)
            for slot in pooled:
                states[0, slot] = states[env, slot]
            if len(trials):
                trials[env].burst_steps += action != GREEDY
            if actions[env] != GREEDY:  # The scout's.
                action = actions[env]
            elif force and action == GREEDY:
                action = uniform_action(n_actions, rng)
            if len(masks):
                action = legal_action(action, masks[env], stand_ins[env], memoryless or starts[env], rng)
            actions[env] = action
            n_greedy += action == GREEDY
        count, keep = counts[0], max(0.0, 1.0 - n_envs / SHARE_WINDOW)
        count.steps += n_envs
        count.explored += n_envs - n_greedy
        count.recent_steps = keep * count.recent_steps + n_envs
        count.recent_explored = keep * count.recent_explored + n_envs - n_greedy
        return n_greedy, count.recent_explored / count.recent_steps

    return step_all


class Explorer:
    """Gives each of ``n_envs`` envs its own state of ``rule``.

    :param space: The observation space, which only the scout needs.
    """

    def __init__(self, rule: Rule, n_actions: int, n_envs: int, seed: int | None, space: Space | None = None) -> None:
        self.rule, self.n_actions, self._greedy = rule, n_actions, np.full(n_envs, GREEDY)
        #: The agent tells it where each step led.
        self.scout = None
        if isinstance(rule, ScoutRule) and space is not None:
            self.scout = ObservingScout(rule, space, n_actions, n_envs)
        #: The masks that a greedy action should keep to at this step, if the scout has narrowed them.
        self.allowed: np.ndarray | None = None
        #: Which envs are at the first step of an episode. The agent writes into it.
        self.episode_starts = np.ones(n_envs, dtype=bool)
        self.stand_ins = np.tile(first_stand_in(n_actions), (n_envs, 1))
        self.counts = np.zeros(1, _COUNTS)
        self.recent_share = 0.0
        self.seed(seed)

    def seed(self, seed: int | None) -> None:
        """Start a new random stream. The states are drawn from it unless the rule has already run."""
        self.rng = stream(seed, "exploration")
        if self.scout:
            self.scout.use(self.rng)
        if not self.has_run:
            self.states = np.stack([first_state(self.rule, self.n_actions, self.rng) for _ in self.episode_starts])
        self._loop: Callable[..., tuple[int, float]] | None = None

    @property
    def has_run(self) -> bool:
        return bool(self.counts[0].steps)

    @property
    def share(self) -> float:
        """The share of all steps so far that explored."""
        return float(self.counts[0].explored / max(self.counts[0].steps, 1))

    def step(
        self, epsilon: float, warm_up: bool = False, masks: np.ndarray | None = None, observations: Any = None
    ) -> tuple[np.ndarray, int]:
        """Return an action or ``GREEDY`` for each env, and how many are ``GREEDY``. In warm-up, none is.

        :param masks: Which actions are legal, of shape (envs, actions). No other is returned.
        :param observations: Where the envs are, for the scout.
        """
        actions = self._greedy.copy()
        masks = NO_MASKS if masks is None else np.ascontiguousarray(masks, bool)
        if masks is not NO_MASKS and masks.shape != (shape := (len(actions), self.n_actions)):
            raise ValueError(f"masks has shape {masks.shape}; pass {shape}, a row for each env.")
        loop = self._loop or self._bind(actions)
        epsilon = self.rule.full_epsilon if warm_up else float(epsilon)
        if self.scout:
            self.allowed, left = self.scout.advise(observations, epsilon, self.episode_starts, masks, actions)
            epsilon = epsilon if warm_up else left
            masks = masks if self.allowed is None else self.allowed
        n_greedy, self.recent_share = loop(epsilon, warm_up, self.episode_starts, masks, actions)
        return actions, n_greedy

    def _bind(self, actions: np.ndarray) -> Callable[..., tuple[int, float]]:
        pooled = np.arange(self.states.shape[1])[self.rule.pool(len(actions)) if len(actions) > 1 else []]
        step, rules = loop_form(self.rule)
        memoryless = bool(self.rule.memoryless)
        trials = self.scout.contest.trials if self.scout else np.zeros(0, TRIAL)
        arrays = self.states, pooled, self.stand_ins, trials
        item = _Envs(rules, *arrays, memoryless, self.n_actions, self.counts, self.rng)
        if self.rule.compiled:
            arguments = item, 0.0, False, self.episode_starts, NO_MASKS, actions
            self._loop = bind(_step_all(step), *arguments, what="the exploration rule", on_disk=is_builtin(self.rule))
        else:
            self._loop = partial(_step_all(step), SimpleNamespace(item=item))
        return self._loop

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loop": None}

    def get_state(self) -> dict[str, Any]:
        """All that :meth:`set_state` needs, as builtins."""
        return {
            "rule": type(self.rule).__qualname__,
            "states": self.states.tolist(),
            "episode_starts": self.episode_starts.tolist(),
            "stand_ins": self.stand_ins.tolist(),
            "counts": list(self.counts.item()),
            "rng": self.rng.bit_generator.state,
        }

    def set_state(self, saved: dict[str, Any], version: int, *, stream_too: bool) -> None:
        """Go on from ``saved``. Envs that it lacks, or all if it is of another rule, keep their fresh state."""
        self.counts[0] = tuple(saved["counts"])
        if stream_too:
            self.rng.bit_generator.state = saved["rng"]
        states = [migrated(self.rule, np.array(state), version, self.states.shape[1]) for state in saved["states"]]
        if saved["rule"] == type(self.rule).__qualname__ and len(states[0]) == self.states.shape[1]:
            shared = min(len(self.states), len(states))
            self.states[:shared] = states[:shared]
            self.episode_starts[:shared] = saved["episode_starts"][:shared]
            if version >= 3:
                self.stand_ins[:shared] = saved["stand_ins"][:shared]
