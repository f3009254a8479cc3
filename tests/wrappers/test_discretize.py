import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_ou_explore import Discretize
from tests.helpers import Toy


def test_bins_by_hand():
    env = Discretize(Toy(), bins=(4, 2, 1))
    assert env.observation([-0.6, 0.0, 0.9]).tolist() == [0, 1, 0]
    assert env.observation([0.4, -7.0, np.inf]).tolist() == [2, 0, 0]
    assert Discretize(Toy(), 2, low=[None, 0, 0], high=[None, 1, 10]).observation([0.4] * 3).tolist() == [1, 0, 0]


@given(st.lists(st.floats(allow_nan=False), min_size=4, max_size=4), st.integers(1, 20))
def test_every_observation_lands_in_the_space(values, bins):
    env = Discretize(gym.make("CartPole-v1"), bins)
    assert env.observation(values) in env.observation_space


def test_cartpole_uses_the_bins_of_its_unbounded_velocities():
    env = Discretize(gym.make("CartPole-v1"), 6)
    assert env.observation([0.1, 2.5, -0.2, -1.5]).tolist() == [3, 5, 0, 1]


def test_the_spec_rebuilds_the_wrapper():
    env = Discretize(gym.make("MountainCar-v0"), bins=[5, 7])
    assert gym.make(env.spec).observation_space == gym.spaces.MultiDiscrete([5, 7])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Discretize(Toy(gym.spaces.Box(0, np.inf, (1,))), 3), "pass finite bounds"),
        (lambda: Discretize(Toy(), 3, low=2), "low below high"),
        (lambda: Discretize(Toy(), (3, 3)), "bins has 2 values"),
        (lambda: Discretize(Toy(), 0), "bins=0"),
        (lambda: Discretize(gym.make("Taxi-v4"), 3), "needs a Box"),
        (lambda: Discretize(Toy(), 3).observation([0, np.nan, 0]), "has no bin"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
