import copy

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn import MlpPolicy
from torch import nn
from torch.nn.utils import parametrize

from sb3_ou_explore import OUDQN, mirrors
from sb3_ou_explore.deep.compiled.route import RECHECK_INTERVAL
from tests.helpers import Toy

IMAGE = spaces.Box(0, 255, (3, 36, 36), np.uint8)


class OwnExtractor(FlattenExtractor):
    pass


class OwnPolicy(MlpPolicy):
    pass


def adam(**kwargs):
    return {"policy_kwargs": {"optimizer_class": th.optim.Adam, "optimizer_kwargs": kwargs}}


def mlp(model, target=False):
    return list(list(model.policy.children())[target].children())[-1]


def assert_falls_back(model, reason):
    """The next update is bit for bit SB3's own."""
    reference = copy.deepcopy(model)
    for each, train in ((model, type(model).train), (reference, type(model).__bases__[1].train)):
        np.random.seed(0)
        th.manual_seed(0)
        train(each, 1, 8)
    assert model._route.engine is None or not model.compiled
    assert reason in model.why_not_compiled()
    assert all(map(th.equal, model.policy.parameters(), reference.policy.parameters()))


@pytest.mark.parametrize(
    "kwargs, reason",
    [
        ({"compiled": False}, "compiled=False"),
        ({"policy_kwargs": {"activation_fn": nn.Softplus}}, "Softplus"),
        ({"policy_kwargs": {"features_extractor_class": OwnExtractor}}, "OwnExtractor"),
        ({"policy_kwargs": {"optimizer_class": th.optim.RMSprop}}, "RMSprop"),
        ({"policy_kwargs": {"activation_fn": lambda: nn.GELU("tanh")}}, "approximate='tanh'"),
        (adam(amsgrad=True), "amsgrad"),
        (adam(maximize=True), "maximize"),
        (adam(betas=(th.tensor(0.9), th.tensor(0.99))), "tensors"),
    ],
)
def test_other_models_run_sb3s_code(make, kwargs, reason):
    assert_falls_back(make(**{"env": Toy()} | kwargs).learn(40), reason)


@pytest.mark.parametrize("space", [IMAGE, spaces.Dict(image=IMAGE)])
def test_a_cnn_takes_torchs_faster_routes_to_the_same_update(make, space, monkeypatch):
    policy = "CnnPolicy" if space is IMAGE else "MultiInputPolicy"
    model, layouts = make(Toy(space, reward=float), policy, **adam(eps=1e-4), batch_size=4).learn(24), []
    assert "only MLPs are compiled" in model.why_not_compiled()
    reference, forward = copy.deepcopy(model), nn.Conv2d.forward
    monkeypatch.setattr(nn.Conv2d, "forward", lambda self, x: layouts.append(x.is_contiguous()) or forward(self, x))
    for each, train in ((model, type(model).train), (reference, type(model).__bases__[1].train)):
        np.random.seed(0)
        train(each, 2, 4)
    assert (layouts[0], layouts[-3]) == (False, True)
    th.testing.assert_close(model.policy.state_dict(), reference.policy.state_dict(), rtol=1e-5, atol=2e-6)
    assert (
        model.policy.optimizer.state_dict()["param_groups"] == reference.policy.optimizer.state_dict()["param_groups"]
    )
    assert not any(module._forward_pre_hooks for module in model.policy.modules())


def transpose_memory(model):
    mlp(model)[0].weight.data = mlp(model)[0].weight.data.t().contiguous().t()


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda model: setattr(model, "compiled", False), "compiled=False"),
        (lambda model: mlp(model)[0].bias.requires_grad_(False), "frozen"),
        (lambda model: mlp(model)[0].register_forward_hook(lambda *_: None), "hook"),
        (lambda model: mlp(model, True)[1].register_forward_pre_hook(lambda *_: None), "hook"),
        (lambda model: mlp(model)[2].register_full_backward_hook(lambda *_: None), "hook"),
        (lambda model: mlp(model)[0].weight.register_hook(lambda _: None), "hook"),
        (lambda model: model.policy.optimizer.register_step_post_hook(lambda *_: None), "hook"),
        (lambda model: parametrize.register_parametrization(mlp(model)[0], "weight", nn.Tanh()), "plain Linear"),
        (lambda model: mlp(model).append(nn.Dropout()), "plain Linear"),
        (lambda model: mlp(model).__setitem__(1, nn.Sigmoid()), "Sigmoid"),
        (lambda model: mlp(model, True).__setitem__(1, nn.Tanh()), "not built like"),
        (lambda model: setattr(mlp(model)[1], "forward", th.sin), "replaced"),
        (lambda model: model.policy.optimizer.add_param_group({"params": [th.zeros(1)]}), "one group"),
        (lambda model: model.policy.optimizer.param_groups[0].update(maximize=True), "maximize"),
        (transpose_memory, "contiguous"),
    ],
)
def test_a_change_in_mid_run_is_noticed_at_once(make, change, reason):
    model = make(Toy()).learn(40)
    assert model.why_not_compiled() is None
    change(model)
    assert_falls_back(model, reason)


@pytest.mark.parametrize("to, reason", [(th.float64, "float64"), ("meta", "not the CPU")])
def test_other_dtypes_and_devices(make, to, reason):
    model = make(Toy())
    model.policy.to(to)
    assert reason in model.why_not_compiled()


def test_a_users_policy():
    assert_falls_back(OUDQN(OwnPolicy, Toy()).learn(40), "OwnPolicy")


def test_it_returns_to_the_compiled_update_when_the_obstacle_is_gone(make):
    model, calls = make(Toy()), []
    with nn.modules.module.register_module_forward_hook(lambda *_: calls.append(1)), pytest.warns() as said:
        model.learn(40).learn(40)
    assert calls
    assert ["hook is registered for all modules" in str(each.message) for each in said] == [True]
    assert model._route.engine is None
    for _ in range(RECHECK_INTERVAL + 1):  # Not through learn(), which always looks again.
        model.train(1, 8)
    assert model._route.engine is not None


def test_a_base_classes_own_train_is_not_bypassed():
    class Counting(DQN):
        calls = 0

        def train(self, *args, **kwargs):
            self.calls += 1

    class Both(OUDQN, Counting):
        pass

    assert Both("MlpPolicy", Toy(), learning_starts=0).learn(40).calls == 10


@pytest.mark.filterwarnings("error")
def test_a_newer_release_with_the_same_update_stays_compiled_and_gives_the_same_run(make, monkeypatch):
    tested = make(Toy(reward=float)).learn(60)
    monkeypatch.setattr(mirrors, "is_newer", lambda _: True)
    newer = make(Toy(reward=float)).learn(60)
    assert (newer.why_not_compiled(), newer._n_updates) == (None, tested._n_updates)
    np.testing.assert_array_equal(newer.policy.parameters_to_vector(), tested.policy.parameters_to_vector())


def test_a_newer_release_with_another_update_runs_itself_and_says_so_once(monkeypatch):
    monkeypatch.setattr(mirrors, "is_newer", lambda library: library == "torch")
    monkeypatch.setattr(mirrors, "_is_original", lambda *_: True)  # As if the release had written what follows.
    monkeypatch.setattr(nn.functional, "smooth_l1_loss", nn.functional.mse_loss)
    with pytest.warns(UserWarning, match="the update of torch .* differs from ours") as said:
        model = OUDQN("MlpPolicy", Toy(reward=float), buffer_size=99, learning_starts=0).learn(40).learn(40)
    assert len(said) == 1
    assert_falls_back(model, "upgrade sb3-ou-explore")
