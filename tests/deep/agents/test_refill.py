import gymnasium as gym
import pytest

from sb3_ou_explore import ScoutDQN


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model that has learned to go right."""
    folder = tmp_path_factory.mktemp("saved")
    model = ScoutDQN("MlpPolicy", gym.make("ChainWorld-v0", length=61), seed=0).learn(4000)
    model.save(folder / "model")
    model.save_replay_buffer(folder / "buffer")
    return folder


def load(folder):
    return ScoutDQN.load(folder / "model", gym.make("ChainWorld-v0", length=61))


def test_a_model_that_resumes_without_its_buffer_keeps_its_policy(saved):
    def goes_right(*_):
        if model.num_timesteps in (4300, 4300 + before):  # Soon after resuming, and soon after the refill.
            assert model.predict(list(range(30, 60)), deterministic=True)[0].all()
        return True

    before = (model := load(saved))._n_updates
    model.learn(8000, goes_right, reset_num_timesteps=False)
    assert model._n_updates - before == pytest.approx(8000 - before, abs=1)


@pytest.mark.parametrize("with_buffer, updates", [(True, 200), (False, 100)])
def test_a_short_call_still_learns(saved, with_buffer, updates):
    before = (model := load(saved))._n_updates
    if with_buffer:
        model.load_replay_buffer(saved / "buffer")
    assert model.learn(200, reset_num_timesteps=False)._n_updates - before == pytest.approx(updates, abs=1)


def test_train_trains_after_a_stop_in_the_refill(saved):
    before = (model := load(saved))._n_updates
    model.learn(200, lambda *_: model.num_timesteps < 4010, reset_num_timesteps=False)
    model.train(3, 8)
    assert model._n_updates == before + 3
