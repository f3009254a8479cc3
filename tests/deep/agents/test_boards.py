"""ScoutDQN on boards and pictures, as users meet it."""

import warnings

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from torch.overrides import TorchFunctionMode

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.deep.networks.extractors import PooledConvolutions
from sb3_ou_explore.deep.policies import CnnPolicy
from tests.helpers import Toy

CODES = spaces.Box(0, 3, (3, 4), np.int64)
SMALL = {"exploration": "ou", "learning_starts": 10, "batch_size": 4, "buffer_size": 50, "compiled": False, "seed": 0}


def toy(space):
    return Toy(space, length=4, reward=float)


def values(policy, observation):
    return policy.q_net(policy.obs_to_tensor(observation)[0]).detach().numpy()


@pytest.mark.parametrize(
    "space",
    [
        CODES,
        spaces.MultiBinary((3, 3, 2)),
        spaces.Box(0, 1, (2, 6, 7), bool),
        spaces.Box(-np.inf, np.inf, (5, 9), np.float64),
        spaces.Box(0, 255, (7, 7, 3), np.uint8),
        spaces.Box(0, 255, (67, 40, 3), np.uint8),
        spaces.Box(0, 1, (2, 8, 8, 3)),
        spaces.Dict(view=spaces.Box(0, 255, (7, 7, 3), np.uint8), board=CODES, turn=spaces.Discrete(2)),
    ],
)
def test_any_board_trains_loads_and_exports(space, tmp_path):
    is_dict = isinstance(space, spaces.Dict)
    model = ScoutDQN("MultiInputPolicy" if is_dict else "CnnPolicy", toy(space), **SMALL).learn(20)
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy")
    model.export(tmp_path / "model")
    expected = values(model.policy, observation := space.sample())
    assert np.ptp(expected) > 0
    for policy in ScoutDQN.load(tmp_path / "model").policy, type(model.policy).load(tmp_path / "policy"):
        np.testing.assert_array_equal(values(policy, observation), expected)
    inputs = {key: np.array([part]) for key, part in (observation if is_dict else {"observation": observation}).items()}
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["action_values"], inputs)[0]
    np.testing.assert_allclose(exported, expected, rtol=1e-3, atol=1e-5)


class Beside(gym.Env):
    """Say on which side of the mark the prize lies. Training never shows the top row."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(-3, 3, (4, 5, 2))

    def __init__(self, rows):
        self.rows = rows

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, (column, self.side) = self.np_random.choice(self.rows), self.np_random.integers([1, 0], [4, 2])
        self.board = np.zeros((4, 5, 2), np.float32)
        self.board[row, column, 0] = self.board[row, column + 2 * self.side - 1, 1] = 1
        return self.board, {}

    def step(self, action):
        return self.board, float(action == self.side), True, False, {}


def test_a_lesson_holds_at_places_that_training_never_showed():
    model = ScoutDQN("CnnPolicy", Beside([1, 2, 3]), seed=0).learn(1000)
    assert (model.why_not_compiled(), model._n_updates, model.batch_size) == (None, 350, 32)
    assert evaluate_policy(model, make_vec_env(lambda: Beside([0]), seed=0), 50)[0] == 1


@pytest.mark.parametrize("n_envs, given, updates", [(1, {}, 15), (3, {}, 15), (1, {"gradient_steps": -1}, 30)])
def test_convolutions_make_one_update_for_two_transitions(n_envs, given, updates):
    model = ScoutDQN("CnnPolicy", make_vec_env(lambda: toy(CODES), n_envs), **SMALL | given | {"learning_starts": 0})
    assert model.learn(30)._n_updates == updates


def test_it_says_what_it_assumed_and_what_may_do_better():
    cube = spaces.Box(0, 1, (4, 4, 4))
    with pytest.warns(UserWarning, match='"CnnPolicy" may learn much better'):
        ScoutDQN("MlpPolicy", toy(CODES), **SMALL)
    with pytest.warns(UserWarning, match=r"axes \(0, 1\) are taken.*picture_axes"):
        ScoutDQN("CnnPolicy", toy(cube), **SMALL)
    with warnings.catch_warnings(action="error"):
        chosen = {"features_extractor_kwargs": {"picture_axes": (1, 2)}}
        assert ScoutDQN("CnnPolicy", toy(cube), policy_kwargs=chosen, **SMALL).policy.pictures[None].axes == (1, 2)


@pytest.mark.parametrize(
    "space, options, message",
    [
        (spaces.Box(0, 1, (9,)), {}, 'at least 3×3.*use "MlpPolicy"'),
        (spaces.Box(0, 1, (4, 4, 2)), {"picture_axes": (1, 3)}, r"picture_axes=\(1, 3\) does not fit"),
        (CODES, {"features_dim": 64}, "features_dim.*'pool': False"),
        (CODES, {"by_place": "yes"}, "by_place='yes'"),
    ],
)
def test_what_does_not_fit_is_refused(space, options, message):
    with pytest.raises(ValueError, match=message):
        ScoutDQN("CnnPolicy", toy(space), policy_kwargs={"features_extractor_kwargs": options}, **SMALL)


def test_behind_vec_normalize_whole_numbers_are_amounts(tmp_path):
    ScoutDQN("CnnPolicy", toy(CODES), **SMALL).save(tmp_path / "model")
    with pytest.raises(ValueError, match="reads its board as codes"):
        ScoutDQN.load(tmp_path / "model", VecNormalize(make_vec_env(lambda: toy(CODES))))
    model = ScoutDQN("CnnPolicy", VecNormalize(make_vec_env(lambda: toy(CODES))), **SMALL).learn(20)
    assert np.ptp(values(model.policy, np.random.default_rng(0).normal(size=(2, 3, 4))), axis=0).all()


def test_sb3s_cnn_can_still_be_chosen():
    image, chosen = spaces.Box(0, 255, (1, 36, 36), np.uint8), {"recipe": {"pool": False}}
    model = ScoutDQN(CnnPolicy, toy(image), policy_kwargs=chosen, **SMALL).learn(14)
    assert (type(model.q_net.features_extractor), model._n_updates) == (NatureCNN, 4)


def test_a_table_in_a_dict_is_standardised_number_by_number_beside_a_board():
    space = spaces.Dict(board=CODES, prices=spaces.Box(0, np.inf, (10, 3)))
    policy = ScoutDQN("MultiInputPolicy", toy(space), **SMALL).learn(14).policy
    assert (list(policy.pictures), policy.scaling.width) == (["board"], 30)


def test_a_subclass_of_the_extractor_is_scaled_like_it():
    class Own(PooledConvolutions):
        pass

    image, kinds = spaces.Box(0, 255, (5, 5, 1), np.uint8), (PooledConvolutions, Own)
    models = [
        ScoutDQN("CnnPolicy", toy(image), policy_kwargs={"features_extractor_class": kind}, **SMALL).learn(20)
        for kind in kinds
    ]
    np.testing.assert_array_equal(*(values(model.policy, np.full((5, 5, 1), 9, np.uint8)) for model in models))


def test_a_number_of_updates_or_a_rate_that_is_given_later_counts(tmp_path):
    ScoutDQN("CnnPolicy", toy(CODES), **SMALL | {"learning_starts": 0}).save(tmp_path / "model")
    model = ScoutDQN.load(tmp_path / "model", toy(CODES), gradient_steps=-1)
    model.lr_schedule = ConstantSchedule(1e-5)
    assert (model.learn(6)._n_updates, model.policy.optimizer.param_groups[0]["lr"]) == (6, 1e-5)


def test_atari_needs_only_sb3s_wrappers():
    gym.register_envs(pytest.importorskip("ale_py"))
    model = ScoutDQN("CnnPolicy", VecFrameStack(make_atari_env("PongNoFrameskip-v4", seed=0), 4), seed=0).learn(320)
    assert (model.why_not_compiled(), model._n_updates) == (None, 10)
    assert model.q_net.features_extractor.shifts[:, 20, 20].tolist() == [87] * 4  # The grey of the court.


class Reads(TorchFunctionMode):
    """Counts the calls that would wait for a GPU."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += function.__name__ in ("cpu", "item", "tolist", "__bool__", "__float__", "__int__")
        return function(*args, **kwargs or {})


def test_an_update_on_torch_reads_from_the_device_once():
    plain = {"optimizer_class": th.optim.SGD}  # Adam reads its count of steps, which it keeps on the CPU.
    model = ScoutDQN("CnnPolicy", toy(CODES), policy_kwargs=plain, **SMALL).learn(20)
    with Reads() as reads:
        model._learner.train(model._replay.samples(5, 4))
    assert reads.count == 5


@pytest.mark.skipif(not th.cuda.is_available(), reason="no GPU")
def test_a_gpu_makes_the_cpus_update():
    models = [ScoutDQN("CnnPolicy", toy(CODES), device=device, **SMALL).learn(10) for device in ("cpu", "cuda")]
    models[1].set_parameters(models[0].get_parameters())
    for model in models:
        np.random.seed(0)
        model.train(1, 4)
    heads = [model.q_net.q_net[-2].weight.grad.cpu() for model in models]
    th.testing.assert_close(*heads, rtol=1e-2, atol=1e-3)
