import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from sb3_ou_explore.exploration.coverage import MAX_HASHES, Coverage


def count(space, observations):
    coverage = Coverage(space)
    for observation in observations:
        coverage.add(observation)
    return coverage.cells


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(0, 4), st.integers(0, 4))))
def test_whole_numbers_are_their_own_cells(rows):
    space = spaces.Dict(a=spaces.Discrete(7, start=-3), b=spaces.Box(0, 10**6, (2,), int), c=spaces.Text(5))
    assert count(space, [{"a": a, "b": np.array(b), "c": "x"} for a, *b in rows]) == len(set(rows))


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_two_bounded_numbers_have_64_bins_each(scale):
    points = np.random.default_rng(0).random((30_000, 2)) * [0.25, 1] * scale
    assert count(spaces.Box(0, scale, (2,), float), points) == 16 * 64


def test_unbounded_numbers_and_an_array_changed_in_place():
    coverage, observation = Coverage(spaces.Box(-np.inf, np.inf, (1,))), np.zeros(1)
    for value in (0, 1e-9, -1, 1, 1000, 1000.001, 1e30):
        observation[0] = value
        coverage.add(observation)
    assert coverage.cells == 5


@pytest.mark.parametrize("channels_first", [False, True])
def test_images_differ_by_large_things_only(channels_first):
    images = np.zeros((4, 84, 84, 3), np.uint8)
    images[1, 0, 0] = images[2, :10, :10] = images[3, 40:50, :10] = 255
    images = images.transpose(0, 3, 1, 2) if channels_first else images
    assert count(spaces.Box(0, 255, images.shape[1:], np.uint8), images) == 3


def test_memory_is_bounded_and_the_estimate_close():
    coverage = Coverage(spaces.Dict(n=spaces.Discrete(10**6)))
    coverage.add_batch({"n": np.arange(3)})
    assert coverage.cells == 3
    coverage = Coverage(spaces.Discrete(10**6))
    coverage.add_batch(np.arange(200_000))
    assert coverage.cells == pytest.approx(200_000, rel=0.02)
    assert len(coverage.hashes) == MAX_HASHES
