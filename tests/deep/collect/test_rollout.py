"""Our stepping and storing against SB3's, and where SB3's code has to run in their place."""

import copy
import functools
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common import buffers
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_ou_explore import OUDQN, ScoutDQN
from tests.helpers import Toy, python

ARRAYS = "observations", "next_observations", "actions", "rewards", "dones", "timeouts", "pos", "full"


class Reusing(gym.Wrapper):
    """Returns the same mutable object in every info, which a vector env has to copy."""

    def __init__(self, env):
        super().__init__(env)
        self.count = [0]

    def step(self, action):
        *result, info = self.env.step(action)
        self.count[0] += 1
        return *result, info | {"count": self.count}


class Tenth(VecNormalize):
    def get_original_reward(self):
        return 0.1 * super().get_original_reward()


def dicts():
    space = spaces.Dict(job=spaces.Discrete(4), speed=spaces.Box(0, 1, (2,)))
    return Toy(space, reward=float, truncate=True)


def spied(owner, name, calls):
    """Patch a method with one that does the same, and counts its calls."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def counted(*args, **kwargs):
        calls.append(name)
        return original(*args, **kwargs)

    return mock.patch.object(owner, name, counted)


@pytest.mark.parametrize(
    "env, kwargs",
    [
        (lambda: make_vec_env("CartPole-v1", 3, env_kwargs={"max_episode_steps": 15}), {}),
        (lambda: make_vec_env("FrozenLake-v1", wrapper_class=Reusing), {"train_freq": (2, "episode")}),
        (lambda: VecNormalize(make_vec_env("CartPole-v1", 2), clip_obs=2), {"n_steps": 3, "reward_noise": 0.1}),
        (lambda: Tenth(make_vec_env("CartPole-v1"), norm_obs=False), {}),
        (lambda: make_vec_env(dicts, 2), {"policy": "MultiInputPolicy"}),
        (lambda: VecNormalize(make_vec_env(dicts, 2), norm_obs_keys=["speed"]), {"policy": "MultiInputPolicy"}),
    ],
)
def test_a_whole_run_is_the_one_that_sb3s_code_gives(make, env, kwargs):
    def run(compiled):
        seen, callers = [], set()

        def callback(names, _):
            seen.append(
                {key: names[key] for key in ("new_obs", "rewards", "dones", "actions", "num_collected_steps", "infos")}
            )
            seen[-1]["new_obs"] = copy.copy(names["new_obs"])  # SB3's Dict buffer reshapes its entries later.
            callers.add("by_steps" in names)  # A local name of our loop only.
            return len(seen) < 120

        model = make(env(), compiled=compiled, buffer_size=100, target_update_interval=30, **kwargs)
        model.learn(1000, callback)
        for info in (info for step in seen for info in step["infos"]):
            info.get("episode", {}).pop("t", None)
        assert callers == {compiled}
        return model, seen

    ours, our_steps = run(True)
    assert ours.why_not_compiled() is None
    assert ours._route.engine is not None
    assert ours._shortcuts.stores
    calls = []
    with spied(DummyVecEnv, "step_wait", calls), spied(OffPolicyAlgorithm, "_store_transition", calls):
        stock, stock_steps = run(False)
    assert (calls.count("step_wait"), calls.count("_store_transition")) == (120, 119)
    np.testing.assert_equal(our_steps, stock_steps)
    for name in ARRAYS:
        np.testing.assert_equal(getattr(ours.replay_buffer, name), getattr(stock.replay_buffer, name))
    np.testing.assert_allclose(ours.policy.parameters_to_vector(), stock.policy.parameters_to_vector(), atol=1e-5)
    assert (ours._episode_num, ours._n_updates) == (stock._episode_num, stock._n_updates)
    assert ours.logger.name_to_value == pytest.approx(stock.logger.name_to_value, rel=1e-4)
    assert "step_wait" not in vars(ours.env.unwrapped)


class Counter(gym.Env):
    """Counts to 3 in one array, which it also puts in one info."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)

    def __init__(self):
        self.count = np.zeros(1, np.float32)
        self.info = {"count": self.count}

    def reset(self, *, seed=None, options=None):
        self.count[0] = 0
        return self.count, self.info

    def step(self, action):
        self.count += 1
        return self.count, 0.0, False, bool(self.count[0] == 3), self.info


@pytest.mark.parametrize("algorithm", [OUDQN, ScoutDQN])
@pytest.mark.parametrize("compiled", [True, False])
def test_an_env_may_change_its_observation_and_info_in_place(algorithm, compiled):
    infos = []
    model = algorithm("MlpPolicy", DummyVecEnv([Counter]), buffer_size=8, compiled=compiled)
    model.learn(8, lambda names, _: infos.extend(names["infos"]) or True)
    assert model.replay_buffer.observations.ravel().tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert model.replay_buffer.next_observations.ravel().tolist() == [1, 2, 3, 1, 2, 3, 1, 2]
    assert [info["count"][0] for info in infos] == [1, 2, 3, 1, 2, 3, 1, 2]
    assert ["terminal_observation" in info for info in infos[2:4]] == [True, False]


def test_a_vector_env_of_the_users_own_may_reuse_its_array_and_lack_get_attr():
    class Own(DummyVecEnv):
        def _obs_from_buf(self):
            return self.buf_obs[None]

        def has_attr(self, attr_name):
            raise NotImplementedError

    model = OUDQN("MlpPolicy", Own([Counter]), buffer_size=4).learn(4)
    assert model.replay_buffer.observations.ravel().tolist() == [0, 1, 2, 0]
    assert "Own._obs_from_buf" in model.why_not_compiled()


@pytest.mark.parametrize(
    "owner, name",
    [
        (OUDQN.__bases__[1], "train"),
        (OUDQN.__bases__[1], "predict"),
        (OffPolicyAlgorithm, "collect_rollouts"),
        (OffPolicyAlgorithm, "_store_transition"),
        (buffers.BaseBuffer, "sample"),
        (buffers.ReplayBuffer, "sample"),
        (buffers.ReplayBuffer, "_get_samples"),
        (buffers.ReplayBuffer, "add"),
        (DummyVecEnv, "step_wait"),
        (VecNormalize, "normalize_reward"),
        (th.nn.Linear, "forward"),
        (th.optim.Adam, "step"),
        (th.nn.functional, "smooth_l1_loss"),
        (th.nn.utils, "clip_grad_norm_"),
    ],
)
@pytest.mark.filterwarnings("ignore:Training runs on torch")
def test_a_patched_method_runs_and_is_named(owner, name):
    model, calls = OUDQN("MlpPolicy", VecNormalize(make_vec_env(Toy)), buffer_size=99, learning_starts=0).learn(8), []
    with spied(owner, name, calls):
        assert f"{owner.__name__}.{name} is not the code that we mirror" in model.learn(20).why_not_compiled()
    assert len(calls) >= 5
    assert model.why_not_compiled() is None


@pytest.mark.parametrize("owner, name", [(OUDQN.__bases__[1], "train"), (buffers.ReplayBuffer, "sample")])
@pytest.mark.filterwarnings("ignore:Training runs on torch")
def test_a_patch_in_mid_run_is_noticed_at_once(owner, name):
    model, calls = OUDQN("MlpPolicy", Toy(), buffer_size=99, learning_starts=0).learn(8), []
    with spied(owner, name, calls):
        model.train(1, 8)
    assert calls == [name]


@pytest.mark.parametrize("algorithm", [OUDQN, ScoutDQN])
@pytest.mark.parametrize("name", ["train", "predict"])
def test_a_subclasses_own_method_runs_and_is_named(algorithm, name, capsys):
    calls = []

    def method(self, *args, **kwargs):
        calls.append(name)
        return getattr(algorithm, name)(self, *args, **kwargs)

    model = type("Own", (algorithm,), {name: method})
    model = model("MlpPolicy", Toy(), buffer_size=99, learning_starts=0, verbose=1, exploration="white")
    assert f"Own.{name}" in model.learn(20).why_not_compiled()
    assert len(calls) >= 5
    assert model.why_not_compiled() in capsys.readouterr().out


def test_every_agent_trains_without_numba(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    code = """
from sb3_ou_explore import OUDQN, OUQRDQN, ScoutDQN
for kind, masks in (OUDQN, False), (OUQRDQN, True), (ScoutDQN, True):
    model = kind("MlpPolicy", "Taxi-v4", buffer_size=99, learning_starts=4, batch_size=4, use_masking=masks).learn(12)
    print(model._n_updates, model.why_not_compiled().split()[0])
"""
    assert python(code).split() == ["2", "NUMBA_DISABLE_JIT", "2", "NUMBA_DISABLE_JIT", "8", "NUMBA_DISABLE_JIT"]


def test_callbacks_see_which_envs_explored(make):
    def callback(names, _):
        model = names["self"]
        seen.append((model.explored, names["actions"] == model.predict(model._last_obs, deterministic=True)[0]))
        return True

    seen, env = [], make_vec_env(lambda: Toy(actions=spaces.Discrete(1000)), 3)
    model = make(env, exploration="white", exploration_final_eps=0.5, seed=1).learn(150, callback)
    explored, greedy = np.array(seen).swapaxes(0, 1)
    assert greedy[~explored].all()
    assert greedy[explored].mean() < 0.03
    assert 0.4 < explored.mean() == pytest.approx(model.explored_share) and explored.mean() < 0.8


def test_an_image_in_the_wrong_order_is_not_reshaped_to_fit_the_buffer():
    space = spaces.Dict(view=spaces.Box(0, 255, (36, 36, 3), np.uint8))
    # SB3 puts its transposing wrapper outside this one, and then takes the original observations from this one.
    env = VecNormalize(make_vec_env(lambda: Toy(space)), norm_obs=False)
    model = OUDQN("MultiInputPolicy", env, buffer_size=4)
    with pytest.raises(ValueError, match="could not broadcast"):
        model.learn(4)
    assert not model.replay_buffer.observations["view"].any()
