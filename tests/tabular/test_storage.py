import gymnasium as gym
import numpy as np
import pytest

from sb3_ou_explore import UCBQ, QLearning
from sb3_ou_explore.tabular import storage
from tests.helpers import Sticky


@pytest.fixture
def saved(tmp_path):
    QLearning("FrozenLake-v1", seed=0).learn(2000).save(tmp_path / "agent")
    return tmp_path / "agent.npz"


@pytest.mark.parametrize(
    "agent_class, kwargs",
    [
        (QLearning, {"epsilon": lambda remaining: remaining**2, "reward_noise": 1.0}),
        (QLearning, {"exploration": "ez", "exploration_kwargs": {"mu": np.float64(1.5)}}),
        (QLearning, {"use_masking": True, "epsilon": 1.0}),
        (UCBQ, {}),
        (UCBQ, {"horizon": 20}),
    ],
)
def test_a_loaded_agent_goes_on_as_the_original_does(agent_class, kwargs, tmp_path):
    agent = agent_class("Taxi-v4", seed=0, **kwargs).learn(5003)
    agent.save(tmp_path / "agent")
    loaded = agent_class.load(tmp_path / "agent", "Taxi-v4")
    for each in (agent, loaded):
        each.learn(5000, reset_num_timesteps=False)
    np.testing.assert_array_equal(agent.q_table, loaded.q_table)
    np.testing.assert_array_equal(agent.episode_lengths, loaded.episode_lengths)


def test_it_predicts_without_an_env_and_trains_on_one_through_step(saved):
    agent = QLearning.load(saved)
    assert agent.predict(14, deterministic=True)[0] == np.load(saved, allow_pickle=False)["q"][0, 14].argmax()
    with pytest.raises(ValueError, match="env is missing"):
        agent.learn(1)
    agent.set_env(gym.Wrapper(gym.make("FrozenLake-v1")))
    assert agent.learn(10, reset_num_timesteps=False).num_timesteps == 2010


def test_load_takes_and_checks_new_arguments(saved):
    assert QLearning.load(saved, exploration_kwargs={"theta": 0.7})._rule.theta == 0.7
    with pytest.raises(ValueError, match="theta=-1"):
        QLearning.load(saved, exploration_kwargs={"theta": -1})
    with pytest.raises(ValueError, match="holds a QLearning"):
        UCBQ.load(saved)
    with pytest.raises(ValueError, match="not the agent's"):
        QLearning.load(saved, "Taxi-v4")


def test_a_users_rule_is_passed_again_and_keeps_its_arguments(tmp_path):
    QLearning("Taxi-v4", exploration=Sticky, exploration_kwargs={"keep": 0.5}).save(tmp_path / "agent")
    with pytest.raises(ValueError, match="'Sticky' is unknown"):
        QLearning.load(tmp_path / "agent")
    assert QLearning.load(tmp_path / "agent", exploration=Sticky)._rule.keep == 0.5


def test_damage_is_reported_or_harmless(saved):
    whole, table = saved.read_bytes(), QLearning.load(saved).q_table
    for size in (0, 10, len(whole) // 2):
        saved.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="damaged"):
            QLearning.load(saved)
    for position in range(0, len(whole), 37):
        saved.write_bytes(whole[:position] + bytes([whole[position] ^ 0xFF]) + whole[position + 1 :])
        try:
            np.testing.assert_array_equal(QLearning.load(saved).q_table, table)
        except ValueError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize("name", ["q", "counts", "progress", "log", "rule_state", "stand_in"])
def test_a_missing_array_is_reported(saved, name):
    header, arrays = storage.read(saved)
    del arrays[name]
    storage.write(saved, header, arrays)
    with pytest.raises(ValueError, match=f"damaged.*{name}"):
        QLearning.load(saved)


def test_arrays_that_do_not_fit_and_newer_formats_are_refused(saved):
    header, arrays = storage.read(saved)
    storage.write(saved, header, arrays | {"q": arrays["q"][:, :3]})
    with pytest.raises(ValueError, match="damaged"):
        QLearning.load(saved)
    storage.write(saved, header | {"format": 99}, arrays)
    with pytest.raises(ValueError, match="upgrade"):
        QLearning.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def fail(file, **_):
        file.write(b"half")
        raise OSError("disk full")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        QLearning("Taxi-v4").save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


@pytest.mark.parametrize("name", ["run", "lr-0.1"])
def test_a_folder_of_the_same_name_is_no_obstacle(name, tmp_path):
    (tmp_path / name).mkdir()
    QLearning("ChainWorld-v0").learn(7).save(tmp_path / name)
    assert QLearning.load(tmp_path / name).num_timesteps == 7
    (tmp_path / name).rmdir()
    assert QLearning.load(tmp_path / name).num_timesteps == 7


def test_a_rule_that_was_changed_is_saved_with_its_own_state(saved):
    agent = QLearning.load(saved)
    agent.exploration = "han"
    agent.save(saved)
    assert storage.read(saved)[1]["rule_state"].tolist() == [0]
