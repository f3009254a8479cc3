import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


class Reusing(gym.Wrapper):
    """Returns the same mutable object in every info, which a vector env has to copy."""

    def __init__(self, env):
        super().__init__(env)
        self.count = [0]

    def step(self, action):
        *result, info = self.env.step(action)
        self.count[0] += 1
        return *result, info | {"count": self.count}


@pytest.mark.parametrize(
    "env, kwargs",
    [
        (lambda: make_vec_env("CartPole-v1", 3, env_kwargs={"max_episode_steps": 15}), {}),
        (lambda: make_vec_env("FrozenLake-v1", wrapper_class=Reusing), {"train_freq": (2, "episode")}),
        (lambda: VecNormalize(make_vec_env("CartPole-v1", 2), clip_obs=2), {"n_steps": 3, "reward_noise": 0.1}),
        (lambda: VecNormalize(make_vec_env("CartPole-v1"), norm_obs=False), {}),
    ],
)
def test_a_whole_run_is_the_one_that_sb3s_code_gives(make, env, kwargs):
    def run(compiled):
        seen = []

        def callback(names, _):
            seen.append(
                {key: names[key] for key in ("new_obs", "rewards", "dones", "actions", "num_collected_steps", "infos")}
            )
            return len(seen) < 150

        model = make(env(), compiled=compiled, buffer_size=100, target_update_interval=30, **kwargs).learn(
            1000, callback
        )
        for info in (info for step in seen for info in step["infos"]):
            info.get("episode", {}).pop("t", None)
        return model, seen

    (ours, our_steps), (stock, stock_steps) = run(True), run(False)
    np.testing.assert_equal(our_steps, stock_steps)
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts", "pos", "full"):
        np.testing.assert_array_equal(getattr(ours.replay_buffer, name), getattr(stock.replay_buffer, name))
    np.testing.assert_allclose(ours.policy.parameters_to_vector(), stock.policy.parameters_to_vector(), atol=1e-5)
    assert (ours._episode_num, ours._n_updates) == (stock._episode_num, stock._n_updates)
    assert ours.logger.name_to_value == pytest.approx(stock.logger.name_to_value, rel=1e-4)
