import math
from unittest.mock import Mock

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from sb3_ou_explore.envs import everyday
from sb3_ou_explore.envs.everyday.choices import TASTES
from sb3_ou_explore.envs.everyday.four_in_a_row import AGENT, OPPONENT, has_four


def started(env, **draws):
    """``env`` after a reset, with a generator whose methods return the given values in turn."""
    env.np_random = Mock(**{f"{method}.side_effect": values for method, values in draws.items()})
    env.reset()
    return env


def play(env, actions):
    """The last observation, all rewards, and whether the last step terminated."""
    steps = [env.step(action) for action in actions]
    return steps[-1][0], [step[1] for step in steps], steps[-1][2]


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", everyday.__all__)
def test_gymnasiums_checker_passes(name):
    check_env(getattr(everyday, name)(), skip_render_check=True)


@pytest.mark.parametrize(
    "name, length, terminates",
    [("LostSales", 200, 0), ("Dispatch", 200, 0), ("Battery", 96, 1), ("Knapsack", 50, 1), ("Offers", 1, 1)],
)
def test_every_episode_has_the_same_length_and_end(name, length, terminates):
    env = getattr(everyday, name)()
    for seed in range(2):
        env.reset(seed=seed)
        ends = [env.step(1)[2:4] for _ in range(length)]
        assert ends == [(False, False)] * (length - 1) + [(terminates, not terminates)]


def test_an_order_arrives_after_the_lead_and_unmet_demand_is_lost():
    env = started(everyday.LostSales(), poisson=[5, 9, 4, 1])
    seen, rewards, _ = play(env, [10, 0, 1, 2])
    assert rewards == [-2, -4 * 3, 0, -3]  # From stocks of 7, 2 + 4, 0 + 4 and 0 + 4.
    assert seen.tolist() == [3 + 10, 0, 1, 2]


def test_the_battery_trades_at_the_price_shown_and_sells_only_what_it_has():
    env = started(everyday.Battery(), normal=[10, 0, 0, 0])
    seen, rewards, _ = play(env, [3, 0, 0])
    assert rewards == pytest.approx([-1.08 * 70, 0.92 * (68 + 20 * math.sin(math.radians(15))), 0])
    assert seen == pytest.approx([0, 65.12 + 20 * math.sqrt(0.5), 3, 3])


def test_a_full_battery_buys_nothing():
    seen, rewards, _ = play(started(everyday.Battery(), normal=[0] * 26), [4] * 25)
    assert np.count_nonzero(rewards) == 4
    assert seen[[0, 2, 3]].tolist() == [8, 1, 25]


def test_the_knapsack_pays_for_items_that_are_taken_and_fit():
    items = [(0.9, 0.5)] * 8 + [(0.25, 0.125), (0.5, 0.75)]
    seen, rewards, _ = play(started(everyday.Knapsack(), random=items), [0] + [1] * 8)
    assert rewards == [0] + [0.5] * 6 + [0, 0.125]
    assert seen == pytest.approx([6 - 5.4 - 0.25, 41, 0.5, 0.75])


@pytest.mark.parametrize("appeal, draw, reward", [(0, 0.11, 1), (0, 0.12, 0), (2, 0.49, 1), (2, 0.51, 0)])
def test_an_offer_is_taken_with_a_logistic_chance(appeal, draw, reward):
    customer = appeal * TASTES[3] / (TASTES[3] @ TASTES[3])
    assert started(everyday.Offers(), standard_normal=[customer], random=[draw]).step(3)[1] == reward


def test_jobs_cost_until_their_server_finishes_them():
    draws = [np.full(6, draw) for draw in (0.9, 0.9, 0.9, 0.35, 0.04)]
    seen, rewards, _ = play(started(everyday.Dispatch(), random=draws), [0, 5, 4, 0, 1])
    assert rewards == [-1, -2, -3, -3, -1]
    assert seen.tolist() == [1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "places, expected",
    [
        ([(2, 0), (3, 0), (4, 0), (5, 0)], True),
        ([(5, 3), (5, 4), (5, 5), (5, 6)], True),
        ([(0, 0), (1, 1), (2, 2), (3, 3)], True),
        ([(3, 0), (2, 1), (1, 2), (0, 3)], True),
        ([(0, 0), (0, 1), (0, 3), (0, 4)], False),
        ([(4, 0), (5, 0), (0, 1), (1, 1)], False),
    ],
)
def test_a_line_is_straight_and_unbroken(places, expected):
    assert has_four(sum(1 << (7 * column + row) for row, column in places)) is expected


def test_the_opponent_blocks_one_end_of_an_open_three():
    board, rewards, over = play(started(everyday.FourInARow(), integers=[6, 6]), [1, 2, 3, 4])
    assert (rewards, over) == ([0, 0, 0, 1], True)
    assert board[0, :, AGENT].tolist() == [0, 1, 1, 1, 1, 0, 0]
    assert np.argwhere(board[..., OPPONENT]).tolist() == [[0, 0], [0, 6], [1, 6]]


def test_the_opponent_would_rather_win_than_block():
    _, rewards, over = play(started(everyday.FourInARow(), integers=[6, 6, 6]), [3, 0, 0, 0])
    assert (rewards, over) == ([0, 0, 0, -1], True)


def test_a_stone_for_a_full_column_goes_into_the_emptiest():
    board, _, _ = play(started(everyday.FourInARow(), integers=[0, 0, 0, 5]), [0, 0, 0, 0])
    assert board[0, 1, AGENT] == board[0, 6, OPPONENT] == 1


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="lead=1"):
        everyday.LostSales(lead=1)
    with pytest.raises(ValueError, match="action=-1"):
        started(everyday.Dispatch()).step(-1)


def test_a_snake_grows_by_each_apple_and_dies_on_itself_or_a_wall():
    draws = [np.array([2, 2]), 2 * 8 + 2, 2 * 8 + 3, 0]  # The first apple would lie under the head.
    seen, rewards, ended = play(started(everyday.Snake(), integers=draws), [1, 0, 2])
    assert (rewards, ended) == ([1, 0, -1], True)
    assert np.argwhere(seen).tolist() == [[0, 0, 2], [2, 3, 1], [3, 3, 0]]
    assert play(started(everyday.Snake(), integers=draws), [2, 2, 2])[1:] == ([0, 0, -1], True)
