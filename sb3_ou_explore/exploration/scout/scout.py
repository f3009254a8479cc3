"""One agent's scout, and what of it is saved."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sb3_ou_explore.exploration.rules.scout import ScoutRule
from sb3_ou_explore.exploration.scout.contest import empty_contest
from sb3_ou_explore.exploration.scout.graph import BY_CELL, END, Graph, empty_graph, slot_of
from sb3_ou_explore.exploration.scout.outings import Outings
from sb3_ou_explore.exploration.scout.shaping import empty_shaping
from sb3_ou_explore.exploration.scout.share import FIRST_DISCOVERY_RATE, LEDGER, Account
from sb3_ou_explore.jit import call

#: Saved arrays have this before their names.
PREFIX = "scout_"


class Scout:
    """The scout of an agent that numbers its states itself, as tabular ones do. A state's number is its cell's key."""

    def __init__(self, n_actions: int, n_envs: int = 1, n_states: float = math.inf) -> None:
        self.graph = empty_graph(n_actions, n_states)
        self.ledger, self.contest, self.shaping = np.zeros(1, LEDGER), empty_contest(n_envs), empty_shaping()
        self.ledger["discovery_rate"] = FIRST_DISCOVERY_RATE
        self.is_out, self.preferences = np.zeros(n_envs, bool), np.zeros((n_envs, n_actions))

    def outings(self, rule: ScoutRule, rng: np.random.Generator) -> Outings:
        """The scout as compiled code takes it."""
        arguments = rule.max_share, rule.eagerness, rule.trust_shaping
        account = Account(self.ledger, self.contest, self.shaping, *arguments)
        all_legal = np.ones(self.preferences.shape[1], bool)
        return Outings(self.graph, account, self.is_out, self.preferences, all_legal, rule.decay, rng)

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
        own = {name: getattr(self, name) for name in ("ledger", "is_out", "preferences")}
        return graph | own | self.contest._asdict() | self.shaping._asdict()

    def _restore(self, saved: Mapping[str, Any]) -> None:
        graph, (cells, turn) = self.graph, saved["status"][0].tolist()
        # Compiled code checks no bounds.
        led_to = saved["next_cells"][saved["next_counts"] != 0]
        if not (0 <= turn <= cells <= len(graph.keys) and ((led_to >= END) & (led_to < cells)).all()):
            raise ValueError("its graph leads to cells that it does not have")
        graph.status[:] = saved["status"]
        for name in set(LEDGER.names or ()) & set(saved["ledger"].dtype.names):  # Formats 3 and 4 have no debt.
            self.ledger[name] = saved["ledger"][name]
        for name in BY_CELL:
            getattr(graph, name)[:cells] = saved[name]
        call(_index, graph)
        envs = min(len(self.is_out), len(saved["is_out"]))
        self.is_out[:envs], self.preferences[:envs] = saved["is_out"][:envs], saved["preferences"][:envs]
        self.ledger["envs_out"] = self.is_out.sum()
        if "standing" in saved:  # Nor a contest.
            self.contest.scores[:], self.contest.standing[:] = saved["scores"], saved["standing"]
            self.shaping.moments[:], self.shaping.known[:] = saved["moments"], saved["known"]
            self.contest.trials[:envs] = saved["trials"][:envs]


def _index(graph: Graph) -> None:
    """Fill the hash table, which is not saved."""
    for cell in range(graph.status[0].cells):
        graph.slots[slot_of(graph, graph.keys[cell])] = cell + 1
