"""One agent's scout, and what of it is saved."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sb3_ou_explore.exploration.rules.scout import ScoutRule
from sb3_ou_explore.exploration.scout.graph import BY_CELL, END, Graph, empty_graph, slot_of
from sb3_ou_explore.exploration.scout.outings import FIRST_DISCOVERY_RATE, LEDGER, Outings
from sb3_ou_explore.exploration.shaping import KNOWN_REWARDS
from sb3_ou_explore.jit import call

#: Saved arrays have this before their names.
PREFIX = "scout_"


class Scout:
    """The scout of an agent that numbers its states itself, as tabular ones do. A state's number is its cell's key."""

    def __init__(self, n_actions: int, n_envs: int = 1, n_states: float = math.inf) -> None:
        self.graph = empty_graph(n_actions, n_states)
        self.ledger, self.known_rewards = np.zeros(1, LEDGER), np.zeros(KNOWN_REWARDS)
        self.ledger["discovery_rate"] = FIRST_DISCOVERY_RATE
        self.is_out, self.preferences = np.zeros(n_envs, bool), np.zeros((n_envs, n_actions))

    def outings(self, rule: ScoutRule, rng: np.random.Generator) -> Outings:
        """The scout as compiled code takes it."""
        arrays = self.graph, self.ledger, self.known_rewards, self.is_out, self.preferences
        all_legal = np.ones(self.preferences.shape[1], bool)
        return Outings(*arrays, all_legal, rule.decay, rule.max_share, rule.eagerness, rule.trust_shaping, rng)

    def get_arrays(self) -> dict[str, np.ndarray]:
        """All that :meth:`set_arrays` needs to go on."""
        return {PREFIX + name: array for name, array in self._state().items()}

    def set_arrays(self, saved: Mapping[str, np.ndarray]) -> None:
        """Go on from ``saved``, if it has a scout. Envs that it lacks start afresh."""
        if f"{PREFIX}status" not in saved:
            return
        try:
            self._restore({name.removeprefix(PREFIX): array for name, array in saved.items()})
        except (KeyError, ValueError, TypeError) as error:
            raise ValueError(f"The saved scout is damaged ({error}); restore the model from a copy.") from error

    def _state(self) -> dict[str, np.ndarray]:
        cells = self.graph.status[0].cells
        graph = {name: getattr(self.graph, name)[:cells] for name in BY_CELL} | {"status": self.graph.status}
        return graph | {name: getattr(self, name) for name in ("ledger", "known_rewards", "is_out", "preferences")}

    def _restore(self, saved: Mapping[str, Any]) -> None:
        graph, (cells, turn) = self.graph, saved["status"][0].tolist()
        # Compiled code checks no bounds.
        led_to = saved["next_cells"][saved["next_counts"] != 0]
        if not (0 <= turn <= cells <= len(graph.keys) and ((led_to >= END) & (led_to < cells)).all()):
            raise ValueError("its graph leads to cells that it does not have")
        graph.status[:], self.ledger[:], self.known_rewards[:] = (
            saved["status"],
            saved["ledger"],
            saved["known_rewards"],
        )
        for name in BY_CELL:
            getattr(graph, name)[:cells] = saved[name]
        call(_index, graph)
        envs = min(len(self.is_out), len(saved["is_out"]))
        self.is_out[:envs], self.preferences[:envs] = saved["is_out"][:envs], saved["preferences"][:envs]
        self.ledger["envs_out"] = self.is_out.sum()


def _index(graph: Graph) -> None:
    """Fill the hash table, which is not saved."""
    for cell in range(graph.status[0].cells):
        graph.slots[slot_of(graph, graph.keys[cell])] = cell + 1
