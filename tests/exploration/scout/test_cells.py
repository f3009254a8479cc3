import numpy as np
import pytest
from gymnasium import spaces

from sb3_ou_explore.exploration import make_rule
from sb3_ou_explore.exploration.explorer import Explorer
from sb3_ou_explore.exploration.scout.memory import empty_memory


def shown(path):
    """A scout that has followed one env along ``path``."""
    space = spaces.Box(-np.inf, np.inf, path.shape[1:])
    explorer, never = Explorer(make_rule("scout"), 2, 1, 0, space), np.zeros(1, bool)
    for step in range(len(path) - 1):
        actions, _ = explorer.step(1.0, True, observations=path[step : step + 1])
        explorer.scout.take_note(None, actions, 0.0, path[step + 1 : step + 2], never, never)
    return explorer.scout


def cells(scout):
    return scout.graph.status[0].cells


def wander(width, steps=3000):
    return np.sin(np.random.default_rng(0).normal(0, 0.1, (steps, width)).cumsum(axis=0))


@pytest.mark.parametrize("width", [1, 2, 6, 300])
def test_n_steps_fill_about_three_root_n_cells(width):
    assert cells(shown(wander(width))) == pytest.approx(3 * 3000**0.5, rel=0.35)


def test_units_do_not_change_the_cells():
    path = (wander(3) * 1024).round() + np.arange(3000)[:, None] / 4096  # Float32 holds all three forms exactly.
    plain, *others = (shown(each).graph.tries[:300] for each in (path, path * [1024, 1, 1 / 1024], path + 1024))
    np.testing.assert_array_equal(others, [plain, plain])


@pytest.mark.parametrize("shape", [(400,), (40, 40), (3000,)])
def test_observations_that_repeat_are_never_merged(shape):
    states = np.random.default_rng(0).integers(400, size=3000)
    path = np.eye(400, np.prod(shape), dtype=np.float32)[states].reshape(-1, *shape)
    scout = shown(path)
    assert cells(scout) == len(set(states))
    assert scout.graph.tries.sum() == 2999


def test_standing_still_is_no_repeat():
    assert cells(shown(wander(2, 1000).repeat(3, axis=0))) < 250


def test_noise_is_left_out_and_rare_flags_are_not():
    rng = np.random.default_rng(1)
    scout = shown(np.c_[wander(1), rng.normal(size=3000), rng.random(3000) < 0.1, np.ones(3000)])
    assert (scout.grid.scales > 0).tolist() == [True, False, True, False]


def test_images_are_placed_by_where_they_are_bright():
    rng, places = np.random.default_rng(0), ((wander(1, 700) + 1) * 16).astype(int).ravel()
    frames = rng.random((700, 2, 40, 40), np.float32) / 100
    for frame, place in zip(frames, places, strict=True):
        frame[:, 8:16, place : place + 8] = 1
    scout = shown(frames)
    assert scout.memory.sketches.shape[1] == 100
    assert not scout.grid.scales.reshape(10, 10)[4:].any()
    assert 8 < cells(scout) < 200


@pytest.mark.parametrize("odd", [65_535, -np.inf, np.nan])
def test_one_odd_reading_leaves_the_grid_as_it_was(odd):
    path = wander(2, 700)
    usual = shown(path).grid.scales
    path[100, 0] = odd
    np.testing.assert_allclose(shown(path).grid.scales, usual, rtol=0.1)


@pytest.mark.parametrize("width, n_actions", [(1, 2), (64, 512), (2048, 5000)])
def test_the_memory_has_its_stated_bound(width, n_actions):
    assert sum(array.nbytes for array in empty_memory(width, n_actions)) < 66 * 2**20


def test_a_memory_that_has_wrapped_around_recounts_its_latest_steps():
    scout = shown(np.tile(wander(2), 1024))  # So wide that 2,048 sketches fit. The last recount is at step 2,977.
    assert scout.graph.tries[: cells(scout)].sum() == 2048 + 2999 - 2977
    assert scout.memory.actions[2977 - 2048 : 2999].sum() == scout.graph.tries[: cells(scout), 1].sum()
