import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sb3_ou_explore.studies.metrics import CellResult, format_metric
from sb3_ou_explore.studies.score.statistics import estimate, holm, interquartile_mean, p_value


def test_the_interquartile_mean_drops_both_quarters():
    assert estimate([-100, 0, 1, 2, 3, 10, 20, 900], interquartile_mean).value == 4


def test_bootstrap_intervals():
    # Of the 27 resamples of (0, 0, 3), 8 have mean 0 and one, or 3.7%, has mean 3.
    assert estimate([0, 0, 3]) == (1, 0, 3)
    assert estimate([4, 4, 4]) == (4, 4, 4)
    assert np.isnan(estimate([4]).low)
    mean, low, high = estimate(np.tile([[-1, 0], [1, 4]], (200, 1)))
    np.testing.assert_allclose([mean - low, high - mean], [[1.96 / 20, 1.96 * 2 / 20]] * 2, rtol=0.1)


def test_the_permutation_test_counts_splits():
    # Of the 20 ways to split six values in two, this one and its mirror image are the most extreme.
    assert p_value(np.array([1, 2, 3.0]), np.array([7, 8, 9.0])) == pytest.approx(2 / 20)
    assert p_value(np.full(20, 0.3), np.full(20, 0.1 + 0.2)) == 1


@example([-198.76, -199.27, -199.8], 1)
@given(st.lists(st.floats(-199.9, -190), min_size=3, max_size=3), st.sampled_from([1e-3, 0.1, 1e3]))
def test_rounding_breaks_no_ties(values, scale):
    # Only three values differ from the rest, and 21 of the 252 splits put all three in the first half.
    first = np.insert(values, 2, [-200, -200]) * scale
    assert p_value(first, np.full(5, -200 * scale)) == pytest.approx(2 * 21 / 252)


def test_holms_correction():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_a_streak_solves_and_an_unsolved_run_counts_twice():
    settings = {"solved": 0.3, "checkpoints": [10, 20, 30, 40], "solved_streak": 2, "unsolved_factor": 2}
    greedy, unused = np.array([[1, 0, 0.7 - 0.4, 1], [0, 1, 0, 1]]), np.zeros(2)
    result = CellResult(settings, [0, 1], np.tile([10, 20, 30, 40], (2, 1)), greedy, *[unused] * 4, None, [])
    assert result.per_seed["steps_to_solve"].tolist() == [30, 80]


def test_the_metrics_of_a_cell():
    settings = {"solved": 5, "checkpoints": [10, 20, 40]}
    greedy, unused = np.array([[0, 6, 2], [0, 0, 4], [8, 8, 8.0]]), np.zeros(3)
    result = CellResult(settings, [0, 1, 2], np.tile([10, 20, 40], (3, 1)), greedy, *[unused] * 4, None, [])
    assert result.per_seed["mean_return"].tolist() == [2.5, 2, 8]
    assert result.per_seed["solved"].tolist() == [1, 0, 1]
    assert result.per_seed["steps_to_solve"].tolist() == [20, 40, 10]
    assert (format_metric(result, "solved"), format_metric(result, "steps_to_solve")) == ("67%", "20 [10, 40]")
