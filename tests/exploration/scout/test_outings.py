import numpy as np
import pytest

from tests.exploration.scout.walks import walk


@pytest.mark.parametrize("length, n_envs", [(1, 1), (50, 1), (10**9, 1), (50, 16), (10**9, 16), (200, 200)])
def test_outings_keep_to_their_share(length, n_envs):
    out = walk(length=length, n_envs=n_envs, steps=40_000, epsilon=0.3, eagerness=0).out
    assert out[len(out) // 4 :].mean() == pytest.approx(0.3, abs=0.04)


def test_outings_are_whole_episodes():
    assert set(walk(length=100, steps=5000).out.reshape(-1, 100).mean(axis=1)) == {0, 1}


def test_an_endless_episode_is_handed_over_in_long_stretches():
    # What is owed swings by 2 × 1.5 × 500 steps, at half a step a step.
    changes = np.flatnonzero(np.diff(walk(length=10**9, steps=12_000, epsilon=0.5, eagerness=0).out.ravel()))
    assert np.diff(changes).tolist() == pytest.approx([3000] * 3, abs=5)


def test_epsilon_zero_never_scouts():
    assert not walk(length=10, steps=300, epsilon=0.0, n_states=300).explored.any()
