import inspect

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv, FakeImageEnv, SimpleMultiObsEnv
from stable_baselines3.common.vec_env import SubprocVecEnv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import Toy


def test_the_constructor_takes_the_parents_arguments_in_order(algorithm):
    ours, stock = (list(inspect.signature(kind).parameters.values()) for kind in (algorithm, algorithm.__bases__[1]))
    assert ours[:-5] == stock
    assert [parameter.name for parameter in ours[-5:]] == [
        "exploration",
        "exploration_kwargs",
        "reward_noise",
        "compiled",
        "use_masking",
    ]
    model = algorithm("MlpPolicy", "CartPole-v1", 0.5, 77)
    assert (model.learning_rate, model.buffer_size) == (0.5, 77)


@pytest.mark.parametrize(
    "policy, env, kwargs",
    [
        ("CnnPolicy", lambda: FakeImageEnv(36, 36), {"batch_size": 4}),
        ("MultiInputPolicy", SimpleMultiObsEnv, {"batch_size": 4}),
        ("MultiInputPolicy", lambda: BitFlippingEnv(4), {"replay_buffer_class": HerReplayBuffer}),
        (
            "MlpPolicy",
            lambda: make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"}),
            {},
        ),
        ("MlpPolicy", Toy, {"train_freq": (1, "episode"), "gradient_steps": -1}),
        pytest.param(
            "MlpPolicy", Toy, {"device": "cuda"}, marks=pytest.mark.skipif(not th.cuda.is_available(), reason="no GPU")
        ),
    ],
)
def test_it_trains_saves_and_loads(make, policy, env, kwargs, tmp_path):
    model = make(env(), policy, **kwargs)
    before = model.policy.parameters_to_vector()
    model.learn(48).save(tmp_path / "model")
    assert not np.array_equal(before, model.policy.parameters_to_vector())
    loaded = type(model).load(tmp_path / "model", model.get_env())
    np.testing.assert_array_equal(loaded.policy.parameters_to_vector(), model.policy.parameters_to_vector())
    model.get_env().close()


@pytest.mark.filterwarnings("ignore:rich is experimental")
def test_callbacks_tensorboard_and_progress_bar(make, tmp_path):
    evaluation = EvalCallback(make_vec_env(Toy), eval_freq=100, verbose=0)
    model = make(
        Toy(), tensorboard_log=str(tmp_path), exploration="white", exploration_final_eps=0.3, exploration_fraction=0.01
    )
    model.learn(1000, [evaluation, CheckpointCallback(500, tmp_path)], progress_bar=True)
    events = EventAccumulator(str(tmp_path / f"{type(model).__bases__[1].__name__}_1")).Reload()
    assert {"rollout/exploration_rate", "train/loss", "eval/mean_reward"} <= set(events.Tags()["scalars"])
    assert events.Scalars("rollout/explored_share")[-1].value == pytest.approx(0.31, abs=0.04)
    assert type(model).load(tmp_path / "rl_model_500_steps").num_timesteps == 500


@pytest.mark.parametrize(
    "env, kwargs, error, message",
    [
        (Toy(), {"exploration": "pink"}, ValueError, "exploration='pink'"),
        (Toy(), {"exploration_kwargs": {"thetta": 0.1}}, ValueError, "theta, gate_theta"),
        (Toy(), {"theta": 0.1}, TypeError, "exploration_kwargs={'theta': 0.1}"),
        (Toy(), {"reward_nois": 0.1}, TypeError, "did you mean reward_noise"),
        (Toy(), {"reward_noise": -1}, ValueError, "reward_noise=-1"),
        (Toy(), {"exploration_final_eps": np.nan}, ValueError, "exploration_final_eps=nan"),
        (Toy(), {"compiled": "no"}, ValueError, "compiled='no'"),
        (Toy(actions=spaces.Discrete(3, start=-1)), {}, ValueError, "TransformAction"),
        (Toy(spaces.Discrete(3, start=5)), {}, ValueError, "TransformObservation"),
        (
            Toy(spaces.Dict(a=spaces.MultiDiscrete([2], start=[1]))),
            {"policy": "MultiInputPolicy"},
            ValueError,
            "start at 0",
        ),
        (Toy(actions=spaces.Box(0, 1)), {}, ValueError, "DiscretizeAction"),
        (Toy(actions=spaces.MultiDiscrete([2, 3])), {}, ValueError, "give each combination a number"),
        (
            BitFlippingEnv(4),
            {"policy": "MultiInputPolicy", "replay_buffer_class": HerReplayBuffer, "reward_noise": 1.0},
            ValueError,
            "reward_noise=1.0 does not work with HerReplayBuffer",
        ),
    ],
)
def test_bad_input_is_refused_at_construction(make, env, kwargs, error, message):
    with pytest.raises(error, match=message):
        make(env, **kwargs)


def test_actions_have_the_dtype_of_their_space(make):
    env = gym.make("CartPole-v1")
    env.unwrapped.action_space = spaces.Discrete(2, dtype=np.int32)
    assert make(env).learn(40).num_timesteps == 40


def test_seeding_the_action_space_repeats_a_run_as_in_stock(make):
    def actions():
        env = Toy()
        model = make(env, seed=None)
        model.action_space.seed(3)
        model.learn(20)
        return env.actions

    assert actions() == actions()


def test_load_passes_on_keywords_that_are_not_ours(algorithm, tmp_path):
    class Own(algorithm):
        def __init__(self, *args, mu=0.0, **kwargs):
            super().__init__(*args, **kwargs)
            self.mu = mu

    model = Own("MlpPolicy", Toy(), buffer_size=10)
    model.save(tmp_path / "model")
    loaded = Own.load(tmp_path / "model", mu=0.3, replay_buffer=model.replay_buffer)
    assert (loaded.mu, loaded.replay_buffer) == (0.3, model.replay_buffer)
