"""Observations that are mostly noise."""

import gymnasium as gym
import numpy as np
import pytest

from sb3_ou_explore.studies.distractors import AppendNoise


def test_appended_noise_is_standard_seeded_and_leaves_the_task_alone():
    def first_steps(env, seed):
        return np.array([env.reset(seed=seed)[0], *(env.step(step % 2)[0] for step in range(15))])

    env = AppendNoise(gym.make("CartPole-v1"), count=500)
    seen = first_steps(env, 0)
    assert all(row in env.observation_space for row in seen)
    assert np.array_equal(seen[:, :4], first_steps(gym.make("CartPole-v1"), 0))
    assert (seen[:, 4:].mean(), seen[:, 4:].var(axis=0, ddof=1).mean()) == pytest.approx((0, 1), abs=0.05)
    assert np.array_equal(seen, first_steps(env, 0))
    assert not np.array_equal(seen[:, 4:], first_steps(env, 1)[:, 4:])
    with pytest.raises(ValueError, match="FlattenObservation"):
        AppendNoise(gym.make("Taxi-v4"), count=1)
