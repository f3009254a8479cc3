"""The scout of an agent that has observations and not state numbers, on any number of envs."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from sb3_ou_explore.exploration.rules.scout import ScoutRule
from sb3_ou_explore.exploration.scout import cells
from sb3_ou_explore.exploration.scout.cells import Grid, grid_key
from sb3_ou_explore.exploration.scout.graph import ending_of
from sb3_ou_explore.exploration.scout.memory import Memory, empty_memory, recount
from sb3_ou_explore.exploration.scout.outings import advise, burst_epsilon, take_note
from sb3_ou_explore.exploration.scout.scout import Scout
from sb3_ou_explore.exploration.scout.share import note_picture
from sb3_ou_explore.exploration.scout.sketch import Sketcher, draw_sketch, fingerprint, sketcher_for
from sb3_ou_explore.exploration.scout.trail import (
    allow_least_tried,
    empty_trail,
    follow,
    start_episode,
    state_is_hidden,
)
from sb3_ou_explore.jit import bind, call, jitable
from sb3_ou_explore.observations import Rows, parts_of

#: Cells are first chosen after this many steps, and again whenever the steps have grown by this factor.
#: Until then each observation is a cell, so where none repeats, OU noise alone steers.
FIRST_RECOUNT, GROWTH = 500, 1.25
#: Where state is hidden the graph is partly wrong, and outings get only this much of their largest share.
HIDDEN_STATE_TRUST = 0.5
NO_MASKS = np.zeros((0, 0), bool)


class _Positions(NamedTuple):
    """Where each env is: its latest observation as a row, as that row's bits, as a fingerprint and as a sketch."""

    sketcher: Sketcher
    grid: Grid
    rows: np.ndarray
    bits: np.ndarray
    fingerprints: np.ndarray
    sketches: np.ndarray


class ObservingScout(Scout):
    """Call :meth:`advise` before each step, and :meth:`take_note` after it."""

    def __init__(self, rule: ScoutRule, space: Space, n_actions: int, n_envs: int) -> None:
        n_states = space.n if isinstance(space, spaces.Discrete) else math.inf
        super().__init__(n_actions, n_envs, float(n_states))
        self._rule, self._space, self._sketcher = rule, space, sketcher_for(space)
        width = int(self._sketcher.columns.max()) + 1
        self.grid = Grid(np.zeros(width), np.zeros(width), self._sketcher.weights[:width].copy())
        self.memory = empty_memory(width, n_actions)
        self.trail = empty_trail(n_actions, n_envs, rule.mind_loops)
        self._recounts = n_states == math.inf
        self.memory.clock["recount_at"] = FIRST_RECOUNT
        self._kernels: Any = None

    def use(self, rng: np.random.Generator) -> None:
        """Draw from ``rng`` from now on."""
        self._rng, self._kernels = rng, None

    def serve_pooled_network(self) -> None:
        """For an agent with convolutions, to which :mod:`trail` and :mod:`share` apply a rule each."""
        self.trail, self._kernels = self.trail._replace(is_pooled=True), None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kernels": None}

    def _bind(self) -> Any:
        n_envs, self._shown = len(self.is_out), None
        self._flattener = Rows.zeros(parts_of(self._space), n_envs)
        rows, sketches = self._flattener.array, np.zeros((n_envs, len(self.grid.scales)), np.float32)
        positions = _Positions(
            self._sketcher, self.grid, rows, rows.view(np.int32), np.zeros(n_envs, np.int64), sketches
        )
        item, flags = (self.outings(self._rule, self._rng), self.memory, positions, self.trail), np.zeros(n_envs, bool)
        self._actions, self._rewards = np.zeros(n_envs, np.int64), np.zeros(n_envs)
        self._kernels = (
            bind(_advise_all, item, False, 0.0, flags, NO_MASKS, self._actions, what="the scout"),
            bind(_note_all, item, NO_MASKS, self._actions, self._rewards, flags, flags),
        )
        return self._kernels

    def advise(
        self, observations: Any, epsilon: float, starts: np.ndarray, masks: np.ndarray, out: np.ndarray
    ) -> tuple[np.ndarray | None, float]:
        """Put into ``out`` the scout's action for each env, or ``GREEDY`` where it leaves the step to others.

        :return: The masks that whoever acts should keep to, or None unless the trail narrows them; and the rule's ε.
        """
        advise_all, _ = self._kernels or self._bind()
        if is_new := observations is not self._shown:  # Unless an episode has ended, the last step led here.
            self._flattener.fill(observations)
        self._shown = None
        narrows, epsilon = advise_all(is_new, epsilon, starts, masks, out)
        return self.trail.allowed if narrows else None, epsilon

    def take_note(self, masks: Any, actions: Any, rewards: Any, reached: Any, ended: Any, time_limits: Any) -> None:
        """Learn where the ``actions`` led. ``masks`` are those that they were chosen under, or None."""
        if self._kernels is None:  # A callback has seeded the agent since, or copied it, and the step's start is lost.
            return
        self._flattener.fill(reached)
        self._shown, self._actions[:], self._rewards[:] = reached, actions, rewards
        flags = np.ascontiguousarray(ended, bool), np.ascontiguousarray(time_limits, bool)
        masks = NO_MASKS if masks is None else np.ascontiguousarray(masks, bool)
        if self._kernels[1](masks, self._actions, self._rewards, *flags) and self._recounts:
            self._choose_cells()

    def _choose_cells(self) -> None:
        memory, clock = self.memory, self.memory.clock[0]
        steps, was_on_grid = clock.steps, clock.on_grid
        keys, next_keys = memory.fingerprints[:steps], memory.next_fingerprints[:steps]
        clock.recount_at, clock.on_grid = GROWTH * steps, not cells.repeat_exactly(keys, next_keys)
        if clock.on_grid:
            sketches, next_sketches = memory.sketches[:steps], memory.next_sketches[:steps]
            with np.errstate(all="ignore"):  # Sums may overflow float32. Such a number is left out.
                bounds = cells.typical_bounds(sketches, self._rng)
                ignored = cells.is_noise(sketches, next_sketches, bounds) & self._rule.ignore_noise
                cells.fit(self.grid, sketches, bounds, ignored, self._rule.density, self._rng)
            keys, next_keys = cells.grid_keys(self.grid, sketches), cells.grid_keys(self.grid, next_sketches)
        if clock.on_grid or was_on_grid:
            call(recount, self.graph, memory, keys, next_keys)

    def _state(self) -> dict[str, np.ndarray]:
        steps = self.memory.clock[0].steps if self._recounts else 0
        remembered = {f"memory_{name}": array[:steps] for name, array in self.memory._asdict().items()}
        grid = {"origins": self.grid.origins, "scales": self.grid.scales}
        trail = {"mismatches": self.trail.mismatches, "repeats": self.trail.repeats}
        return super()._state() | remembered | grid | trail

    def _restore(self, saved: Mapping[str, Any]) -> None:
        super()._restore(saved)
        self.grid.origins[:], self.grid.scales[:] = saved["origins"], saved["scales"]
        self.trail.mismatches[:] = saved.get("mismatches", 0)  # Format 3 has none.
        self.trail.repeats[:] = saved.get("repeats", 0)  # Nor has format 4.
        for name, array in self.memory._asdict().items():
            array[: len(saved[f"memory_{name}"])] = saved[f"memory_{name}"]
        if not ((self.memory.actions >= 0) & (self.memory.actions < self.preferences.shape[1])).all():
            raise ValueError("its memory holds actions that the agent does not have")


@jitable
def _locate(positions: _Positions, env: int) -> None:
    positions.fingerprints[env] = fingerprint(positions.sketcher, positions.bits[env])
    draw_sketch(positions.sketcher, positions.rows[env], positions.sketches[env])


@jitable
def _key(positions: _Positions, memory: Memory, env: int) -> int:
    return grid_key(positions.grid, positions.sketches[env]) if memory.clock[0].on_grid else positions.fingerprints[env]


@jitable
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


def _advise_all(
    held: Any, is_new: bool, epsilon: float, starts: np.ndarray, masks: np.ndarray, out: np.ndarray
) -> tuple[bool, float]:
    """Return whether the trail has narrowed the masks, and the ε that is left for the rule."""
    outings, memory, positions, trail = held.item
    narrows = epsilon > 0 and state_is_hidden(trail)
    trust = HIDDEN_STATE_TRUST if narrows else 1.0
    for env in range(len(out)):
        if is_new:
            _locate(positions, env)
        legal = masks[env] if len(masks) else outings.all_legal
        if starts[env]:
            start_episode(trail, env)
        if narrows:
            allow_least_tried(trail, env, positions.fingerprints[env], legal)
            legal = trail.allowed[env]
        out[env] = advise(outings, env, _key(positions, memory, env), legal, epsilon, starts[env], trust)
    return narrows, burst_epsilon(outings, epsilon)


def _note_all(
    held: Any, masks: np.ndarray, actions: np.ndarray, rewards: np.ndarray, ended: np.ndarray, time_limits: np.ndarray
) -> bool:
    """Return whether it is time to choose the cells again."""
    outings, memory, positions, trail = held.item
    clock = memory.clock[0]
    is_exact = clock.steps > FIRST_RECOUNT and not clock.on_grid
    for env in range(len(actions)):
        row, sketched = clock.steps % len(memory.actions), clock.steps % len(memory.sketches)
        key, legal, action = _key(positions, memory, env), masks[env] if len(masks) else outings.all_legal, actions[env]
        if not 0 <= action < len(legal):
            raise ValueError("An action outside the action space was taken; mend the predict that chose it.")
        memory.actions[row] = action
        memory.endings[row] = ending_of(ended[env] and not time_limits[env], ended[env])
        _copy(legal, memory.legal[row])
        memory.fingerprints[row] = positions.fingerprints[env]
        _copy(positions.sketches[env], memory.sketches[sketched])
        _locate(positions, env)
        memory.next_fingerprints[row] = positions.fingerprints[env]
        _copy(positions.sketches[env], memory.next_sketches[sketched])
        next_key, ending = _key(positions, memory, env), memory.endings[row]
        if trail.is_pooled:
            note_picture(outings.account, env, rewards[env], not clock.on_grid)
        take_note(outings, env, key, legal, action, rewards[env], next_key, ending, is_exact)
        follow(trail, env, memory.fingerprints[row], action, rewards[env], positions.fingerprints[env], ending)
        clock.steps += 1
    return clock.steps >= clock.recount_at
