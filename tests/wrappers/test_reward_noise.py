import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ou_explore import RewardNoise, VecRewardNoise
from tests.helpers import Toy


def play(env, seed, steps=2000):
    env.reset(seed=seed)
    results = []
    for step in range(steps):
        results.append(env.step(step % 4))
        if results[-1][2] or results[-1][3]:
            env.reset()
    return results


def noise(results):
    return np.array([result[1] - result[4]["clean_reward"] for result in results])


def test_noise_has_the_stated_law_and_leaves_the_states_alone():
    noisy, clean = play(RewardNoise(gym.make("FrozenLake-v1"), 2.0), 0), play(gym.make("FrozenLake-v1"), 0)
    assert [(r[0], r[4]["clean_reward"]) for r in noisy] == [r[:2] for r in clean]
    assert (noise(noisy).mean(), noise(noisy).std()) == pytest.approx((0, 2), abs=0.12)
    assert not np.allclose(noise(noisy)[:5], 2 * np.random.default_rng(0).standard_normal(5))


def test_the_seed_decides_the_noise():
    first, again, other = (noise(play(RewardNoise(gym.make("FrozenLake-v1")), seed)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.08


def test_logged_returns_are_clean_outside_monitor():
    model = A2C("MlpPolicy", RewardNoise(Monitor(Toy(reward=lambda _: 1.0)))).learn(50)
    assert {episode["r"] for episode in model.ep_info_buffer} == {10}


def test_the_spec_rebuilds_the_wrapper():
    rebuilt = gym.make(RewardNoise(gym.make("ChainWorld-v0", length=9), sigma=0.3).spec)
    assert (type(rebuilt), rebuilt.sigma, rebuilt.observation_space.n) == (RewardNoise, 0.3, 9)


def test_vector_noise_is_independent_seeded_and_reaches_vec_normalize():
    def rewards():
        env = VecNormalize(VecRewardNoise(make_vec_env(lambda: Toy(reward=lambda _: 1.0), 2, seed=3), 0.5))
        env.reset()
        steps = [(env.step([0, 0])[3][1]["clean_reward"], *env.get_original_reward()) for _ in range(1000)]
        return np.transpose(steps)

    clean, first, second = rewards()
    assert (clean == 1).all()
    assert (first.mean(), first.std(), np.corrcoef(first, second)[0, 1]) == pytest.approx((1, 0.5, 0), abs=0.08)
    np.testing.assert_array_equal(first, rewards()[1])


def test_bad_use_is_refused():
    with pytest.raises(ValueError, match=r"VecNormalize\(VecRewardNoise\(venv\)\)"):
        VecRewardNoise(VecNormalize(make_vec_env(Toy)))
    with pytest.raises(ValueError, match="use VecRewardNoise"):
        RewardNoise(make_vec_env(Toy))
    with pytest.raises(ValueError, match="sigma=-1"):
        RewardNoise(Toy(), -1)
    with pytest.raises(ValueError, match="sigma=nan"):
        VecRewardNoise(make_vec_env(Toy), np.nan)


def test_a_vector_env_that_reuses_its_infos_gets_each_steps_clean_reward():
    inner, infos = make_vec_env("ChainWorld-v0"), [{}]
    step_wait = inner.step_wait
    inner.step_wait = lambda: (*step_wait()[:3], infos)
    env = VecRewardNoise(inner)
    env.reset()
    assert [env.step(np.array([1]))[3][0]["clean_reward"] for _ in range(3)] == [-1, 0, 5]
