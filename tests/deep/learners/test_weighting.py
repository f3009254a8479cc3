import gymnasium as gym
import numpy as np
import pytest

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.deep.learners.weighting import new_weighting, weigh
from sb3_ou_explore.jit import call


def weighed(weighting, hidden, values, targets):
    out, values = np.array(targets, np.float32)[:, None], np.array(values, np.float32)[:, None, None]
    call(weigh, weighting, np.array(hidden, np.float32), values, np.zeros(len(out), np.int64), out)
    return out[:, 0]


@pytest.mark.parametrize("shaping_rate, expected", [(1, [1 + 4, 1 - 4 * 2 / 10]), (0.1, [5, -3])])
def test_weights_follow_the_predicted_error_and_only_under_a_shaped_reward(shaping_rate, expected):
    weighting = new_weighting(2)
    weighting.tally["shaping_rate"], weighting.tally["mean_error"], weighting.readout[:] = shaping_rate, 2, (2, 6)
    assert weighed(weighting, np.eye(2), [1, 1], [5, -3]) == pytest.approx(expected)


def test_a_noisy_state_counts_for_less_and_still_tends_to_its_mean():
    """The second state pays 20 one time in twenty. The Huber loss would settle near 0.05."""
    rng, weighting, states, values = np.random.default_rng(0), new_weighting(2), np.arange(64) // 56, np.zeros(2)
    weighting.tally["shaping_rate"], path = 1, []
    for _ in range(4000):
        targets = np.where(states, 20.0 * (rng.random(64) < 0.05), rng.normal(3, 0.1, 64))
        errors = weighed(weighting, np.eye(2)[:, states].copy(), values[states], targets) - values[states]
        values += 0.2 * np.bincount(states, errors) / (56, 8)
        path.append(values.copy())
    assert np.mean(path[500:], axis=0) == pytest.approx([3, 1], abs=0.12)
    assert weighting.readout[0] == pytest.approx(0.1 * np.sqrt(2 / np.pi), rel=0.2)
    assert weighting.readout[1] > 10 * weighting.readout[0]


@pytest.mark.parametrize("name, is_shaped", [("Taxi-v4", False), ("SwingUp-v0", False), ("LunarLander-v3", True)])
def test_only_a_reward_of_many_values_counts_as_shaped(name, is_shaped):
    assert ScoutDQN("MlpPolicy", gym.make(name), seed=0).learn(400)._learner.weighting.readout.any() == is_shaped
