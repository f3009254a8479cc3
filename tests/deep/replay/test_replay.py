"""A replay by itself, while others write to its buffer too."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer

from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.deep.replay import replay as module
from sb3_ou_explore.deep.replay.batch import empty_batch
from sb3_ou_explore.deep.replay.scout import ScoutReplay
from sb3_ou_explore.deep.replay.steps import Step, write_step

NO = np.zeros(1, bool)


@pytest.fixture
def replay():
    buffer = ReplayBuffer(8, spaces.Box(0, 99, (1,)), spaces.Discrete(2))
    settings = {"use_masking": False, "gamma": 1.0, "n_steps": 3, "_vec_normalize_env": None}
    return ScoutReplay(SimpleNamespace(replay_buffer=buffer, policy=SimpleNamespace(recipe=Recipe()), **settings))


def add(replay, place):
    """A step from one number to the next, which pays 1."""
    here, one = np.full((1, 1), place), np.ones(1)
    replay.add(replay.agent.replay_buffer, Step(here, np.zeros(1), NO, one, one, here + 1, NO, NO))


def add_by_hand(replay, reward=100.0):
    replay.agent.replay_buffer.add(np.full((1, 1), 50), np.full((1, 1), 51), np.zeros(1), reward, NO, [{}])


def returns(replay):
    """Each return in the buffer, as its first number, its last and its sum."""
    replay.catch_up(replay.agent.replay_buffer)
    sampler = replay.sampler(batch := empty_batch(200, 2))
    sampler.draw(*replay.horizon())
    return set(zip(*(each.ravel().tolist() for each in (*sampler.observations(), batch.rewards)), strict=True))


@pytest.mark.parametrize("earlier", [0, 6, 7, 11])
def test_a_transition_added_by_hand_is_joined_to_nothing(replay, earlier):
    for place in range(-earlier, 2):
        add(replay, place)
    add_by_hand(replay)
    add(replay, 2)
    add(replay, 3)
    assert {each for each in returns(replay) if each[0] >= 0} == {
        (0, 2, 2),
        (1, 2, 1),
        (50, 51, 100),
        (2, 4, 2),
        (3, 4, 1),
    }
    assert (replay.n_added, replay.rewards().max()) == (earlier + 5, 100)


def test_a_buffer_that_was_emptied_and_filled_by_hand_keeps_no_flag(replay):
    for place in range(10):
        add(replay, place)
    replay.agent.replay_buffer.reset()
    for _ in range(4):
        add_by_hand(replay)
    assert returns(replay) == {(50, 51, 100)}


def test_a_nan_added_by_hand_is_named(replay):
    add(replay, 0)
    add_by_hand(replay, np.nan)
    with pytest.raises(ValueError, match=r"position 1 gave rewards\[0\] = nan"):
        add(replay, 1)


def test_a_write_that_is_interrupted_is_finished(replay):
    def half(buffer, position, step):
        buffer.observations[position], patch.side_effect = step.observations, write_step
        raise KeyboardInterrupt

    for place in range(8):
        add(replay, place)
    with mock.patch.object(module, "write_step", side_effect=half) as patch, pytest.raises(KeyboardInterrupt):
        add(replay, 8)
    assert all(last - first == total for first, last, total in returns(replay))
