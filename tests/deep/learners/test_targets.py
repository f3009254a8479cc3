"""The targets against values worked by hand."""

import numpy as np
import pytest

from sb3_ou_explore.deep.learners.targets import best_values, mark_off_policy, q_learning, relative_errors
from sb3_ou_explore.deep.replay.batch import empty_batch


def one_step(legal=(1, 1, 1), next_legal=(1, 1, 1)):
    batch = empty_batch(1, 3)
    batch.rewards[:], batch.discounts[:], batch.actions[:] = 4, 0.5, 1
    batch.legal[:], batch.next_legal[:] = legal, next_legal
    return batch


@pytest.mark.parametrize("next_legal, expected", [((1, 1, 1), [5, 8]), ((1, 0, 1), [8.5, 4]), ((0, 0, 0), [4, 4])])
def test_q_learning_takes_the_quantiles_of_the_best_legal_mean(next_legal, expected):
    out = np.zeros((1, 2))
    q_learning(one_step(next_legal=next_legal), np.array([[[9, 2, 1], [0, 8, 1]]], np.float32), out)
    assert out.tolist() == [expected]


@pytest.mark.parametrize("legal, expected", [((1, 1, 1), 9), ((1, 1, 0), 6), ((0, 0, 0), 0)])
def test_the_best_legal_value(legal, expected):
    best_values(np.array([[[6, -4, 9]]], np.float32), np.array([legal], bool), out := np.ones(1))
    assert out[0] == expected


def error(value, bootstrap, limit=None, loops=False):
    batch, out, limit = one_step(), np.zeros(1), np.full(1, 99.0) if limit is None else limit
    batch.loops[:] = loops
    relative_errors(batch, np.full(1, value), np.full(1, bootstrap), 3.0, 1.0, 0.25, limit, out)
    return out[0]


@pytest.mark.parametrize("value, expected", [(4, (4 + 0.5 * 8 - 4) / 3), (-4, (4 + 0.5 * 8 + 4) / 5)])
def test_an_error_is_relative_to_the_unit_and_to_a_negative_value(value, expected):
    assert error(value, 8) == pytest.approx(expected)


@pytest.mark.parametrize("bootstrap, expected", [(8, 4 + 0.5 * 0.75 * 8), (-10, 4 + 0.5 * -10)])
def test_closing_a_loop_never_gains(bootstrap, expected):
    assert error(0, bootstrap, loops=True) == pytest.approx(expected / 3)


def test_a_huge_error_is_cut_at_first_and_counts_in_full_if_it_keeps_coming():
    limit = np.full(1, 3.0)
    errors = [error(0, 5992, limit) for _ in range(400)]
    assert (errors[0], errors[-1]) == (3, 1000)


@pytest.mark.parametrize(
    "gap, mean_error, n_updates, is_cut",
    [
        (0.01, 0.02, 0, False),
        (0.03, 0.02, 0, True),
        (0.01, 0.02, 10**6, True),
        (0, 0.5, 0, True),
        (0, 0.5, 10**6, False),
    ],
)
def test_which_gaps_cut_a_return(gap, mean_error, n_updates, is_cut):
    batch = one_step(legal=(0, 1, 1))
    mark_off_policy(batch, np.array([[[9, 1, 1 + gap]]], np.float32), np.full(1, -mean_error), n_updates)
    assert batch.off_policy[0] == is_cut
