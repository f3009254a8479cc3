"""The targets against values worked by hand."""

import numpy as np
import pytest

from sb3_ou_explore.deep.learners.targets import advantage_learning, q_learning
from sb3_ou_explore.deep.recipe import Recipe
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


@pytest.mark.parametrize(
    "masks, recipe, expected",
    [
        ({}, Recipe(advantage=0.5), 4 / 2 + 0.5 * min(3, 6) - 0.5 * (7 - 1)),
        ({}, Recipe(advantage=0, double=False), 4 / 2 + 0.5 * 9),
        (
            {"legal": (1, 1, 0), "next_legal": (0, 1, 1)},
            Recipe(advantage=0.5),
            4 / 2 + 0.5 * min(2, -4) - 0.5 * (2 - 1),
        ),
    ],
)
def test_advantage_learning(masks, recipe, expected):
    next_online, next_target, target = np.array([[3, 2, 1], [6, -4, 9], [2, 1, 7]], np.float32)[:, None, None]
    out, batch = np.zeros((1, 1)), one_step(**masks)
    advantage_learning(batch, next_online, next_target, target, recipe, 2.0, out)
    assert out[0, 0] == expected
    assert batch.off_policy[0]


@pytest.mark.parametrize("value, expected", [(8, 4 + 0.5 * 0.75 * 8), (-8, 4 + 0.5 * -8)])
def test_closing_a_loop_never_gains(value, expected):
    out, batch, outputs = np.zeros((1, 1)), one_step(), np.full((1, 1, 3), value, np.float32)
    batch.loops[:] = True
    advantage_learning(batch, outputs, outputs, outputs, Recipe(loop_discount=0.25), 1.0, out)
    assert out[0, 0] == expected
