"""The scaling follows what is typical, and a new one leaves the policy as it was."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.deep.learners import rescaling
from tests.helpers import Toy

PICTURE = spaces.Box(0, 255, (1, 36, 36), np.uint8)
MIXED = spaces.Dict(job=spaces.Discrete(3), picture=PICTURE, speed=spaces.Box(5, 9, (2,)))


@given(odd=st.floats(1e3, 1e30), count=st.integers(0, 8), sign=st.sampled_from([-1, 1]))
def test_odd_readings_do_not_count(odd, count, sign):
    usual = np.linspace(-1, 1, 101, dtype=np.float32)
    (mean,), (spread,), _ = rescaling.typical(np.r_[usual, np.full(count, sign * odd, np.float32)][:, None], 0.1)
    assert (mean, spread) == pytest.approx((0, usual.std()), abs=1e-5)


def test_a_rare_flag_is_no_odd_reading():
    (mean,), (spread,), _ = rescaling.typical(np.r_[np.zeros(999), 7.0][:, None], 0.1)
    assert (mean, spread) == pytest.approx((0.007, 0.7))


@pytest.mark.parametrize(
    "rewards, horizon, unit",
    [([0, 0], 9, 0), ([0, 1, 1, -1e6], 1, 1), ([-1e-4] * 99 + [1], 1, 1), ([-1, -1, -20], 1, 20), ([-2, -2], 100, 40)],
)
def test_the_unit_of_values(rewards, horizon, unit):
    assert rescaling.value_unit(np.array(rewards, np.float32), horizon) == pytest.approx(unit)


def trained(space, **kwargs):
    policy = "MultiInputPolicy" if isinstance(space, spaces.Dict) else "MlpPolicy"
    env = Toy(copy.deepcopy(space), reward=lambda action: action - 1.5)
    return ScoutDQN(policy, env, learning_starts=20, buffer_size=99, batch_size=4, seed=0, **kwargs).learn(50)


def values(model, observations):
    tensors = model.policy.obs_to_tensor(observations)[0]
    with th.no_grad():
        mean, target = model.q_net(tensors), model.q_net_target(tensors)
        with model._learner.average.latest(model.q_net):
            return th.stack([mean, target, model.q_net(tensors)])


@pytest.mark.parametrize("space", [spaces.Box(5, 9, (2,)), MIXED])
def test_new_statistics_leave_every_networks_values_as_they_were(space):
    model = trained(space, learning_rate=0.003)
    observations, n = model._replay.spread_sample(50)
    before, gains = values(model, observations), model.policy.scaling.gains.clone()
    other = observations | {"speed": 0.3 * observations["speed"] + 6} if space is MIXED else 0.3 * observations + 6
    model.policy.recipe = model.policy.recipe._replace(clip=99.0)
    rescaling.rescale_observations(model.policy, model._learner.average.leads, other, n)
    assert (model.policy.scaling.gains > 2 * gains).all()
    th.testing.assert_close(values(model, observations), before, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("factor, tolerance", [(0.2, 0.1), (50, 0.1), (1e-6, np.inf)])
def test_a_new_unit_keeps_every_choice(factor, tolerance):
    model = trained(spaces.Box(5, 9, (2,)), learning_rate=0.003)
    observations, unit = model._replay.spread_sample(50)[0], factor * model.policy.scaling.unit.item()
    before = values(model, observations)
    rescaling.rescale_values(model.policy, model._learner.average.leads, observations, unit, 1.0)
    assert model.policy.scaling.unit.item() == pytest.approx(unit)
    assert th.equal(values(model, observations).argmax(2), before.argmax(2))
    assert (values(model, observations) - before)[0].abs().max() < tolerance * before[0].abs().max()


def test_a_cloned_controller_outlives_the_first_statistics():
    model = ScoutDQN("MlpPolicy", gym.make("CartPole-v1"), seed=0, learning_rate=1e-9)
    states = th.randn(500, 4) * th.tensor([0.2, 0.6, 0.1, 0.9])
    wanted, adam = (states[:, 2] + 0.5 * states[:, 3] > 0).long(), th.optim.Adam(model.q_net.parameters(), 0.003)
    for _ in range(150):
        adam.zero_grad()
        th.nn.functional.cross_entropy(model.q_net(states), wanted).backward()
        adam.step()
    cloned = model.predict(states.numpy(), deterministic=True)[0]
    assert np.mean(cloned == wanted.numpy()) > 0.97
    for steps in (290, 300):
        np.testing.assert_array_equal(model.learn(steps).predict(states.numpy(), deterministic=True)[0], cloned)
    assert model._n_updates and model.policy.scaling.gains.max() > 5


@pytest.mark.parametrize("steps", [10, 50])
def test_a_few_steps_after_a_load_are_not_taken_for_what_is_typical(steps, tmp_path):
    ScoutDQN("MlpPolicy", gym.make("CartPole-v1"), seed=0).learn(1000).save(tmp_path / "model")
    model = ScoutDQN.load(tmp_path / "model", gym.make("CartPole-v1"))
    factors, n_updates = model.policy.scaling.factors.clone(), model._n_updates
    assert model.learn(steps)._n_updates > n_updates
    assert th.equal(model.policy.scaling.factors, factors)
