import io
import os

import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

from sb3_ou_explore import OUDQN
from sb3_ou_explore.exploration import HanRule
from tests.helpers import Sticky, Toy, python

RANDOM = {"exploration_initial_eps": 1.0, "exploration_final_eps": 1.0}
OBSERVATIONS = np.random.default_rng(0).normal(size=(50, 3))


@pytest.fixture
def saved(make, tmp_path):
    make(Toy()).learn(120).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("rule", ["ou", "ez", Sticky])
def test_the_rule_and_the_noise_go_on_after_load(make, algorithm, rule, seed, tmp_path):
    first, second = Toy(), Toy()
    model = make(first, exploration=rule, reward_noise=1.0, seed=seed, **RANDOM).learn(100)
    model.save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model", second).learn(100, reset_num_timesteps=False)
    model.learn(100, reset_num_timesteps=False)
    assert second.actions == first.actions[100:] != first.actions[:100]
    np.testing.assert_array_equal(loaded.replay_buffer.rewards[:100], model.replay_buffer.rewards[100:200])


def test_load_takes_and_checks_new_arguments(algorithm, saved):
    def actions(**kwargs):
        env = Toy(length=1000)
        algorithm.load(saved, env, learning_starts=1000, **kwargs).learn(1000)
        return np.array(env.actions).tolist()

    def repeats(**kwargs):
        return np.mean(np.diff(actions(**kwargs)) == 0)

    assert repeats(exploration_kwargs={"theta": 0.7}) < repeats() - 0.15
    assert repeats(exploration="white") == pytest.approx(1 / 3, abs=0.05)
    assert actions(seed=5) != actions() == actions()
    with pytest.raises(ValueError, match="theta=-1"):
        algorithm.load(saved, exploration_kwargs={"theta": -1})
    with pytest.raises(TypeError, match="did you mean exploration"):
        algorithm.load(saved, exploraton="ez")


def test_load_on_more_envs(algorithm, saved):
    assert algorithm.load(saved, make_vec_env(Toy, 3)).learn(120, reset_num_timesteps=False).num_timesteps == 240


def test_a_stock_zip_opens_and_trains_on(algorithm, tmp_path):
    stock = algorithm.__bases__[1]("MlpPolicy", Toy(), batch_size=4).learn(120)
    stock.save(tmp_path / "model")
    ours = algorithm.load(tmp_path / "model", Toy())
    np.testing.assert_array_equal(*(model.predict(OBSERVATIONS, deterministic=True)[0] for model in (ours, stock)))
    assert ours.learn(120).why_not_compiled() is None


def test_our_zip_opens_in_stock_sb3_without_this_package(tmp_path):
    model = OUDQN("MlpPolicy", "MountainCar-v0", exploration=HanRule, reward_noise=1.0, seed=1).learn(200)
    model.save(tmp_path / "model")
    code = """
import sys, warnings
sys.modules["sb3_ou_explore"] = None
import gymnasium as gym, numpy as np
from stable_baselines3 import DQN
warnings.simplefilter("error")
model = DQN.load(sys.argv[1], gym.make("MountainCar-v0"))
print(model.predict(np.random.default_rng(0).normal(size=(50, 3))[:, :2], deterministic=True)[0].tolist())
model.learn(120)
"""
    assert python(code, tmp_path / "model").strip() == str(
        model.predict(OBSERVATIONS[:, :2], deterministic=True)[0].tolist()
    )


@pytest.mark.parametrize("method, suffix", [("save", "zip"), ("save_replay_buffer", "pkl")])
def test_a_failed_save_leaves_the_earlier_file(make, method, suffix, tmp_path):
    class FullDisk:
        def __reduce__(self):
            raise OSError("No space left on device")

    model = make(Toy())
    getattr(model, method)(tmp_path / "run")
    earlier = (tmp_path / f"run.{suffix}").read_bytes()
    model.extra = model.replay_buffer.extra = FullDisk()
    with pytest.raises(OSError, match="No space"):
        getattr(model, method)(tmp_path / "run")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


@pytest.mark.parametrize("name", ["run", "run.v1"])
def test_saving_and_loading_beside_a_folder_of_the_same_name(make, algorithm, name, tmp_path):
    (path := tmp_path / name).mkdir()
    model = make(Toy()).learn(24)
    model.save(path)
    model.save_replay_buffer(str(path))
    loaded = algorithm.load(str(path))
    loaded.load_replay_buffer(path)
    loaded.set_parameters(path)
    assert loaded.num_timesteps == loaded.replay_buffer.pos == 24


def test_saving_follows_links_keeps_permissions_and_takes_open_files(make, algorithm, saved, tmp_path):
    (real := saved.with_suffix(".zip")).chmod(0o600)
    (link := tmp_path / "latest.zip").symlink_to(real)
    make(Toy()).learn(8).save(link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, algorithm.load(real).num_timesteps) == (True, 0o600, 8)
    make(Toy()).learn(4).save(stream := io.BytesIO())
    assert algorithm.load(stream).num_timesteps == 4


def test_a_write_protected_model_is_not_replaced(make, tmp_path):
    (path := tmp_path / "best.zip").write_bytes(b"kept")
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("This user may write to any file.")
    with pytest.raises(PermissionError):
        make(Toy()).save(path)
    assert path.read_bytes() == b"kept"
