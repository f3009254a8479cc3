import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_ou_explore.exploration.scout.graph import (
    GOES_ON,
    MAX_PAIRS,
    TIME_LIMIT,
    TRUE_END,
    cell_of,
    count,
    empty_graph,
    promise,
    sweep,
)

BOTH, FIRST = np.array([True, True]), np.array([True, False])


def promises(steps):
    """U for each cell, once it has settled. A step is (key, legal, action, next key, ending)."""
    graph = empty_graph(2, 10)
    for step in steps:
        count(graph, *step)
    sweep(graph, 600 * graph.status[0].cells)
    return [[promise(graph, cell, action) for action in range(2)] for cell in range(graph.status[0].cells)]


def test_values_follow_a_hand_worked_graph():
    # From 7, action 0 ends the episode 3 times in 4 and else reaches 8, where nothing is known. Action 1 always does.
    steps = [(7, BOTH, 0, 7, TRUE_END)] * 30 + [(7, BOTH, 0, 8, GOES_ON)] * 10 + [(7, BOTH, 1, 8, GOES_ON)] * 3
    np.testing.assert_allclose(promises(steps), [[0.99 / 4, 0.99], [1, 1]])


def test_the_scout_has_no_wish_to_stay_alive():
    # A sum of bonuses would value the loop at 100/√16, far above the fatal action.
    steps = [(7, BOTH, 0, 7, GOES_ON)] * 15 + [(7, BOTH, 1, 7, TRUE_END)] * 8
    np.testing.assert_allclose(promises(steps), [[0.99 / 3, 1 / 3]])


def test_a_time_limit_leads_on_only_to_a_cell_that_is_known():
    steps = [(7, BOTH, 0, 8, GOES_ON)] * 3 + [(7, BOTH, 0, 8, TIME_LIMIT)] * 5 + [(7, BOTH, 1, 9, TIME_LIMIT)] * 8
    np.testing.assert_allclose(promises(steps), [[0.99, 1 / 3], [1, 1]])


def test_an_action_that_is_never_legal_promises_nothing_from_afar():
    steps = [(7, FIRST, 0, 8, GOES_ON)] * 99 + [(8, FIRST, 0, 8, TRUE_END)] * 24
    assert promises(steps)[0][0] == pytest.approx(0.99 / 5)


def test_a_common_outcome_outlasts_many_rare_ones():
    graph = empty_graph(1, 100)
    for rare in range(2, 60):
        for next_key in (1, rare):
            count(graph, 0, BOTH[:1], 0, next_key, GOES_ON)
    assert graph.next_counts[0, 0, graph.next_cells[0, 0] == cell_of(graph, 1)].tolist() == [58]


@given(st.lists(st.integers(0, 2**62 - 1) | st.integers(0, 9).map(lambda n: n << 20), max_size=40))
def test_cells_are_numbered_as_a_dict_would(keys):
    graph, numbers = empty_graph(2, 40), {}
    assert [cell_of(graph, key) for key in keys] == [numbers.setdefault(key, len(numbers)) for key in keys]


def test_a_full_graph_starts_again():
    graph = empty_graph(2, 5)
    for key in range(0, 100, 2):
        cell = count(graph, key, BOTH, 1, key + 1, GOES_ON)
        assert (graph.keys[cell], graph.tries[cell].tolist()) == (key, [0, 1])


@pytest.mark.parametrize("n_actions", [1, 2, 18, 5000])
def test_the_graph_has_its_stated_bound(n_actions):
    graph = empty_graph(n_actions, math.inf)
    assert graph.tries.size <= MAX_PAIRS + 2 * n_actions
    assert sum(array.nbytes for array in graph) < 64 * 2**20
