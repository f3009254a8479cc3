"""Evaluation takes time in proportion to the training."""

import numpy as np
import pytest
from gymnasium import spaces

from tests.helpers import Toy
from tests.studies.toys import one

pytestmark = pytest.mark.usefixtures("no_pictures")


def counted(length, out, **keys):
    """One run's result on an env that pays 1 a step, and how many steps all of its envs took."""
    steps = []
    keys = {"evaluations": 20, "eval_episodes": None} | keys
    results = one(lambda: Toy(spaces.Discrete(1), length=length, reward=lambda _: steps.append(1) or 1.0), out, **keys)
    return results.tasks["t"]["a"], len(steps)


def test_long_episodes_get_fewer_evaluations_and_are_still_whole(tmp_path):
    result, steps = counted(1500, tmp_path, timesteps=3000)
    assert np.array_equal(result.greedy, np.full((1, 20), 1500))
    assert steps < 10 * 3000  # In full, the evaluations alone would take 21 × 10 × 1,500.
    assert "give eval_episodes" in result.settings["notes"][-1]


def test_an_endless_episode_is_not_waited_for_out_of_proportion(tmp_path):
    result, steps = counted(10**9, tmp_path, timesteps=1000)
    assert (result.cut_at, result.greedy[0, -1]) == (1000, 1000)
    assert steps < 60_000  # The wait for random actions alone would take 100,000.


def test_what_can_be_afforded_or_is_asked_for_is_played_in_full(tmp_path):
    default, ten = (counted(20, tmp_path, timesteps=100, eval_episodes=episodes) for episodes in (None, 10))
    assert default[1] == ten[1] > 21 * 10 * 20
    asked, steps = counted(200, tmp_path, timesteps=100, eval_episodes=2)
    assert steps > 21 * 2 * 200
    assert not any("eval_episodes" in note for result in (default[0], asked) for note in result.settings["notes"])
