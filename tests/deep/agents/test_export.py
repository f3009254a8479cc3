import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ou_explore import OUDQN, OUQRDQN, ScoutDQN
from tests.helpers import Toy

PICTURE = spaces.Box(0, 255, (8, 8, 3), np.uint8)
MIXED = spaces.Dict(job=spaces.Discrete(3), speed=spaces.Box(5, 9, (2,), np.float64))


@pytest.fixture(params=[OUDQN, OUQRDQN, ScoutDQN])
def algorithm(request):
    return request.param


def run(path, **inputs):
    return onnxruntime.InferenceSession(path).run(["action", "action_values"], inputs)


def values(model, observations):
    return model._learner.action_values(model.policy, model.policy.obs_to_tensor(observations)[0]).detach()


def test_the_file_takes_a_picture_as_the_env_gives_it(make, algorithm, tmp_path):
    make(Toy(PICTURE, reward=float)).learn(40).save(tmp_path / "model")
    with pytest.raises(ValueError, match="export needs the env"):
        algorithm.load(tmp_path / "model").export(tmp_path / "policy")
    (model := algorithm.load(tmp_path / "model", Toy(PICTURE))).export(tmp_path / "policy")
    actions, exported = run(tmp_path / "policy.onnx", observation=(pictures := batch_space(PICTURE, 7).sample()))
    np.testing.assert_allclose(exported, values(model, pictures), rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(actions, model.predict(pictures, deterministic=True)[0])


def test_the_file_normalises_and_keeps_to_masks(make, tmp_path):
    env = make_vec_env(lambda: ActionMasker(Toy(MIXED, reward=float), lambda _: [1, 1, 1]))
    model = make(env := VecNormalize(env, norm_obs_keys=["speed"]), "MultiInputPolicy", use_masking=True).learn(40)
    model.export(tmp_path / "policy.onnx")
    raw, masks = batch_space(MIXED, 3).sample(), np.eye(3, dtype=bool)
    actions, exported = run(tmp_path / "policy.onnx", **raw, action_masks=masks)
    np.testing.assert_allclose(exported, values(model, env.normalize_obs(raw)), rtol=1e-4, atol=1e-5)
    assert actions.tolist() == [0, 1, 2]
