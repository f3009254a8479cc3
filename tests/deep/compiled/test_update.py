"""The compiled update against SB3's own, from the same weights, buffer and seed."""

import copy
from functools import partial

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from sb3_ou_explore import GREEDY, OUDQN, OUQRDQN
from sb3_ou_explore.deep.compiled import activations
from tests.helpers import Toy


class OwnBuffer(ReplayBuffer):
    def sample(self, batch_size, env=None):
        data = super().sample(batch_size, env)
        return data._replace(rewards=-data.rewards)


class Halving(VecNormalize):
    def normalize_obs(self, obs):
        obs = super().normalize_obs(obs)
        return obs | {"speed": obs["speed"] / 2} if isinstance(obs, dict) else obs / 2

    def normalize_reward(self, reward):
        return super().normalize_reward(reward) / 2


def toy(space=None, n_actions=3, truncate=False):
    return Toy(copy.deepcopy(space), spaces.Discrete(n_actions), 6, lambda action: 1.5 * action - 1.0, truncate)


def assert_trains_like_stock(model, steps=3, batch_size=None):
    reference = copy.deepcopy(model)
    draws = []
    for each, train in ((model, type(model).train), (reference, type(model).__bases__[1].train)):
        np.random.seed(0)
        train(each, steps, batch_size or model.batch_size)
        draws.append(np.random.random())
    assert model._route.engine is not None, model.why_not_compiled()
    assert draws[0] == draws[1]
    for key in ("train/loss", "train/n_updates", "train/learning_rate"):
        assert model.logger.name_to_value[key] == pytest.approx(reference.logger.name_to_value[key], rel=1e-4, abs=1e-7)
    ours, theirs = model.policy.optimizer, reference.policy.optimizer
    for mine, stock in zip(ours.param_groups[0]["params"], theirs.param_groups[0]["params"], strict=True):
        th.testing.assert_close(mine, stock, rtol=1e-5, atol=2e-6)
        pairs = [
            (mine.grad, stock.grad),
            *((ours.state[mine][key], value) for key, value in theirs.state[stock].items()),
        ]
        for got, expected in pairs:
            th.testing.assert_close(got, expected, rtol=1e-4, atol=1e-4 * expected.abs().max().item() + 1e-12)


MIXED = spaces.Dict(
    speed=spaces.Box(-2, 2, (2,)),
    job=spaces.Discrete(3),
    free=spaces.MultiBinary(2),
    grid=spaces.Box(0, 9, (2, 2), int),
)
SPACES = [
    spaces.Box(-2, 2, (4,)),
    spaces.Box(-2, 2, (2, 3), np.float64),
    spaces.Box(-2, 2, (3,), np.float16),
    spaces.Box(0, 255, (1, 3, 3), np.uint8),
    spaces.Discrete(9),
    spaces.MultiDiscrete([2, 5]),
    spaces.MultiBinary(4),
    spaces.MultiBinary((2, 2)),
    spaces.Discrete(70),
    MIXED,
    spaces.Dict(state=spaces.Discrete(200), speed=spaces.Box(-2, 2, (2,))),
]
ACTIVATIONS = [nn.ReLU, nn.Tanh, partial(nn.LeakyReLU, 0.2), partial(nn.ELU, 0.7), nn.SiLU, nn.GELU]
BUFFERS = [
    {},
    {"n_steps": 4},
    {"replay_buffer_class": OwnBuffer},
    {"replay_buffer_kwargs": {"handle_timeout_termination": False}},
    {"replay_buffer_kwargs": {"handle_timeout_termination": False}, "optimize_memory_usage": True},
]


@settings(max_examples=150)
@given(data=st.data())
def test_generated_models_train_and_act_like_stock(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    algorithm, space, n_actions, truncate = pick(OUDQN, OUQRDQN), pick(*SPACES), pick(3, 2, 1, 6), pick(True, False)
    env = make_vec_env(lambda: toy(space, n_actions, truncate), pick(1, 3))
    is_dict = isinstance(space, spaces.Dict)
    if (is_dict or (isinstance(space, spaces.Box) and space.dtype != np.float16)) and pick(False, True):
        switches = {"norm_obs": pick(True, False), "norm_reward": pick(True, False)}
        keys = ["speed"] if is_dict else None
        env = pick(VecNormalize, Halving)(env, clip_obs=1.0, clip_reward=0.5, norm_obs_keys=keys, **switches)
    policy = {
        "net_arch": data.draw(st.lists(st.sampled_from([1, 5, 16, 67]), max_size=3)),
        "activation_fn": pick(*ACTIVATIONS),
        "optimizer_class": pick(th.optim.Adam, th.optim.AdamW),
        "optimizer_kwargs": {"eps": 1e-4, "betas": pick((0.9, 0.999), (0.5, 0.9)), "weight_decay": pick(0, 0.3)},
    } | ({"n_quantiles": pick(7, 1, 20)} if algorithm is OUQRDQN else {})
    model = algorithm(
        "MultiInputPolicy" if is_dict else "MlpPolicy",
        env,
        learning_rate=pick(1e-3, lambda remaining: 1e-3 * (1.5 - remaining)),
        buffer_size=pick(39, 500),
        learning_starts=pick(10, 1000),
        batch_size=pick(8, 1, 33),
        gamma=pick(0.9, 1),
        tau=pick(1.0, 0.3),
        target_update_interval=20,
        max_grad_norm=pick(10, 0.01, *([None] if algorithm is OUQRDQN else [])),
        policy_kwargs=policy,
        seed=data.draw(st.integers(0, 100)),
        **copy.deepcopy(pick(BUFFERS[0], BUFFERS[3]) if is_dict else pick(*BUFFERS)),
    ).learn(64)
    if isinstance(env, VecNormalize):  # A copy of VecNormalize loses its env, which train() does not need.
        model.env = None
    assert_trains_like_stock(model)
    actions = np.full(model.n_envs, GREEDY)
    model._route.for_acting().fill_greedy(model._last_obs, actions, None, 0)
    np.testing.assert_array_equal(actions, model.policy.predict(model._last_obs, deterministic=True)[0])


def test_her_feeds_the_compiled_update(make):
    model = make(BitFlippingEnv(4), "MultiInputPolicy", replay_buffer_class=HerReplayBuffer).learn(60)
    assert model.why_not_compiled() is None
    model.replay_buffer.__class__ = CopiedHer
    assert_trains_like_stock(model)


class CopiedHer(HerReplayBuffer):
    def __deepcopy__(self, memo):  # SB3's copy would lose the env, which computes the rewards.
        return self


@pytest.mark.parametrize("norm", [partial(nn.RMSNorm, 16), partial(nn.RMSNorm, 16, 0.1, elementwise_affine=False)])
def test_rms_normalisation(make, norm):
    assert_trains_like_stock(make(toy(), policy_kwargs={"activation_fn": norm}, learning_rate=1e-3).learn(60))


def test_predict_gives_the_policys_actions_for_any_batch(make):
    model = make(toy(), batch_size=8).learn(60)
    observations = np.random.default_rng(0).normal(0, 9, (50, 3))
    expected = model.policy.predict(observations, deterministic=True)[0]
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(model.predict(observations, deterministic=True)[0], expected, strict=True)
    assert model.predict(observations[0], deterministic=True)[0].shape == ()


@pytest.mark.parametrize("default", ["dtype", "device"])
def test_torchs_defaults_may_change_after_the_model_is_built(make, default):
    model = make(toy(), learning_starts=100).learn(60)
    reference = copy.deepcopy(model)
    np.random.seed(0)
    reference.train(3, 8)
    np.random.seed(0)
    try:
        th.set_default_dtype(th.float64) if default == "dtype" else th.set_default_device("meta")
        model.train(3, 8)
    finally:
        th.set_default_dtype(th.float32)
        th.set_default_device(None)
    np.testing.assert_array_equal(model.policy.parameters_to_vector(), reference.policy.parameters_to_vector())
    assert_trains_like_stock(model)


def scaled(model):
    return 0.5 * model.policy.parameters_to_vector()


def first_layer(model, target=False):
    return next(m for m in list(model.policy.children())[target].modules() if isinstance(m, th.nn.Linear))


CHANGES = {
    "set_parameters": lambda model: model.set_parameters(copy.deepcopy(model.get_parameters())),
    "load_from_vector": lambda model: model.policy.load_from_vector(scaled(model)),
    "share_memory": lambda model: model.policy.share_memory(),
    "dtype round trip": lambda model: model.policy.double().float(),
    "new data": lambda model: setattr(first_layer(model).weight, "data", first_layer(model).weight.data + 1),
    "new target parameter": lambda model: setattr(first_layer(model, True), "bias", th.nn.Parameter(th.ones(16))),
    "target written in place": lambda model: first_layer(model, True).bias.data.add_(1),
    "new optimizer": lambda model: setattr(
        model.policy, "optimizer", th.optim.Adam(model.policy.optimizer.param_groups[0]["params"], eps=1e-3)
    ),
    "cleared Adam state": lambda model: model.policy.optimizer.state.clear(),
    "new betas": lambda model: model.policy.optimizer.param_groups[0].update(betas=(0.1, 0.2)),
    "zero_grad": lambda model: model.policy.optimizer.zero_grad(),
    "new buffer": lambda model: setattr(model, "replay_buffer", copy.deepcopy(model.replay_buffer)),
    "new rewards": lambda model: setattr(model.replay_buffer, "rewards", model.replay_buffer.rewards + 3),
    "new gamma": lambda model: setattr(model, "gamma", 0.1),
    "new batch size": lambda model: setattr(model, "batch_size", 5),
    "torch for a while": lambda model: type(model).__bases__[1].train(model, 2, 8),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_follows_every_change_to_the_model(make, change):
    model = make(toy(spaces.Discrete(4)), learning_rate=1e-3).learn(100)
    CHANGES[change](model)
    assert_trains_like_stock(model)


def test_greedy_actions_follow_new_weights(make):
    model, actions = make(toy()).learn(100), np.zeros(1, int)
    for best in range(3):
        model.policy.load_from_vector(0 * scaled(model))
        model.policy.optimizer.param_groups[0]["params"][-1].data[best] = 1
        actions[:] = GREEDY
        model._route.for_acting().fill_greedy(model._last_obs, actions, None, 0)
        assert actions == [best]


def test_a_loaded_model_and_a_copy_have_memory_of_their_own(make, algorithm, tmp_path):
    model = make(toy()).learn(100)
    model.save(tmp_path / "model")
    before = model.policy.parameters_to_vector()
    for other in (copy.deepcopy(model), algorithm.load(tmp_path / "model", toy())):
        assert_trains_like_stock(other.learn(50))
    np.testing.assert_array_equal(model.policy.parameters_to_vector(), before)


def test_idle_units_follow_stock_through_a_long_decay(make):
    model = make(toy(), policy_kwargs={"net_arch": [16, 16]}, learning_rate=1e-4).learn(60)
    first_layer(model).bias.data[3:9] = -100
    model.train(900, 8)
    assert not model.policy.optimizer.state[first_layer(model).weight]["exp_avg"][3:9].any()
    assert_trains_like_stock(model)


@pytest.mark.parametrize(
    "array, value", [("actions", 3), ("actions", -1), ("observations", 4), ("next_observations", -1)]
)
@pytest.mark.parametrize("compiled", [True, False])
def test_values_out_of_range_raise(make, array, value, compiled):
    model = make(toy(spaces.Discrete(4)), compiled=compiled).learn(40)
    getattr(model.replay_buffer, array)[:] = value
    with pytest.raises(RuntimeError):
        model.train(1, 8)


@pytest.mark.parametrize("activation", [th.nn.ReLU, th.nn.Tanh])
@pytest.mark.parametrize("target", [False, True])
def test_a_diverged_network_shows_nan_as_stock_does(make, activation, target):
    shown = []
    for compiled in (True, False):
        model = make(toy(), compiled=compiled, policy_kwargs={"activation_fn": activation}, max_grad_norm=10).learn(40)
        first_layer(model, target).weight.data[0, 0] = np.nan
        model.train(1, 8)
        assert np.isnan(model.logger.name_to_value["train/loss"])
        shown.append(np.isnan(model.policy.parameters_to_vector()))
    np.testing.assert_array_equal(*shown)


@pytest.mark.parametrize("name, module", [("elu", nn.ELU(0.7)), ("silu", nn.SiLU()), ("gelu", nn.GELU())])
def test_activations_and_their_slopes_are_accurate_to_float32(name, module):
    x = th.linspace(-30, 30, 401, dtype=th.float64, requires_grad=True)
    (y := module(x)).sum().backward()
    options = [np.float32(0.7)] if name == "elu" else []
    ours = [getattr(activations, name)(point, *options) for point in x.detach().float().numpy()]
    np.testing.assert_allclose(ours, th.stack([y.detach(), x.grad], 1), rtol=1e-6, atol=5e-6)


def test_tanh_is_accurate_to_float32():
    points = np.r_[np.linspace(-12, 12, 2001), 1e-20, np.inf].astype(np.float32)
    np.testing.assert_allclose([activations.tanh(x) for x in points], np.tanh(points.astype(float)), rtol=6e-7)
