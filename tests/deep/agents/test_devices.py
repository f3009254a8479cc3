"""``device="auto"`` on a machine that claims to have a GPU. The meta device stands in for it."""

import pytest
import torch as th

from sb3_ou_explore import OUDQN, OUQRDQN, ScoutDQN
from sb3_ou_explore.deep.agents import devices
from tests.helpers import Toy


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setattr(devices, "get_device", lambda asked: th.device("meta" if asked == "auto" else asked))


@pytest.mark.parametrize("algorithm", [OUDQN, OUQRDQN, ScoutDQN])
@pytest.mark.parametrize(
    "kwargs, device",
    [
        ({}, "cpu"),
        ({"policy_kwargs": {"net_arch": [1024, 1024]}}, "meta"),
        ({"batch_size": 8192}, "meta"),
        ({"policy_kwargs": {"activation_fn": th.nn.Softplus}}, "meta"),
        ({"compiled": False}, "meta"),
        ({"compiled": False, "device": "cpu"}, "cpu"),
    ],
)
def test_auto_is_the_cpu_only_for_small_compiled_models(algorithm, kwargs, device):
    model = algorithm("MlpPolicy", Toy(), buffer_size=9, **kwargs)
    assert model.device.type == model.policy.device.type == model.replay_buffer.device.type == device


def test_load_chooses_likewise_and_the_choice_changes_no_weight(tmp_path):
    model, plain = (OUDQN("MlpPolicy", Toy(), buffer_size=9, seed=0, device=device) for device in ("auto", "cpu"))
    assert (model.policy.parameters_to_vector() == plain.policy.parameters_to_vector()).all()
    model.save(tmp_path / "model")
    assert OUDQN.load(tmp_path / "model").device.type == "cpu"
    with pytest.warns(UserWarning, match="meta"):
        assert OUDQN.load(tmp_path / "model", compiled=False).device.type == "meta"
