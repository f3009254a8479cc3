"""Files that a released version wrote. They are never rewritten."""

import json
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from minigrid.wrappers import ImgObsWrapper

from sb3_ou_explore import OUDQN, OUQRDQN, UCBQ, QLearning, ScoutDQN
from sb3_ou_explore.deep.policies import ScoutPolicy
from sb3_ou_explore.envs.everyday import Snake
from sb3_ou_explore.studies import api
from sb3_ou_explore.studies.report import tables
from sb3_ou_explore.studies.report.results import Results

FORMAT_1, FORMAT_2 = (Path(__file__).parent / "fixtures" / f"format-{version}" for version in (1, 2))


@pytest.mark.parametrize(
    "kind, name, settings, actions, share",
    [
        (OUDQN, "oudqn", {"exploration_kwargs": {"theta": 0.1}}, [1, 0, 1, 0, 1, 1, 0], 0.3575),
        (OUQRDQN, "ouqrdqn", {"exploration": "ez", "reward_noise": 0.5}, [0] * 7, 0.2625),
        (QLearning, "q_learning", {"exploration": "ou"}, [0, 0, 1, 1, 1, 1, 0], 0.705),
        (UCBQ, "ucbq", {"horizon": 5}, [0] * 7, 0),
    ],
)
def test_models_open_and_train_on(kind, name, settings, actions, share):
    model = kind.load(FORMAT_1 / name, gym.make("ChainWorld-v0"))
    assert {key: getattr(model, key) for key in settings} == settings
    assert model.predict(np.arange(7), deterministic=True)[0].tolist() == actions
    assert model.explored_share == share
    assert model.learn(20, reset_num_timesteps=False).num_timesteps == 420


def saved_rule_state(path):
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return arrays["rule_state"].tolist()
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("data"))["_ou_state"]["explorer"]["states"][0]


@pytest.mark.parametrize("kind, name", [(OUDQN, "oudqn.zip"), (QLearning, "q_learning.npz")])
def test_the_ou_rule_keeps_its_state(kind, name, tmp_path):
    def reopened(folder):
        kind.load(folder / name).save(tmp_path / name)
        return saved_rule_state(tmp_path / name)

    age, owed, gate, left, right = saved_rule_state(FORMAT_1 / name)
    assert reopened(FORMAT_1) == [age, owed, gate, 0, 0, 0, -1, 0, 0, left, right]
    for folder in FORMAT_2, FORMAT_1.with_name("format-3"):
        saved = saved_rule_state(folder / name)
        assert reopened(folder) == [*saved[:7], 0, 0, *saved[7:]]
    saved = saved_rule_state(FORMAT_1.with_name("format-4") / name)
    assert reopened(FORMAT_1.with_name("format-4")) == [*saved[:6], -1, 0, 0, *saved[6:]]  # It has no leader.


def test_a_masked_model_of_format_3_opens_and_trains_on():
    model = OUDQN.load(FORMAT_1.with_name("format-3") / "oudqn", gym.make("Taxi-v4"))
    assert (model.use_masking, model.explored_share) == (True, 0.34)
    actions, _ = model.predict(np.arange(7), deterministic=True, action_masks=np.ones((7, 6)))
    assert actions.tolist() == [3, 4, 3, 4, 4, 3, 4]
    assert model.learn(20, reset_num_timesteps=False).num_timesteps == 420


def test_scouts_of_format_3_open_with_their_memory_and_train_on():
    deep = ScoutDQN.load(FORMAT_1.with_name("format-3") / "scoutdqn", gym.make("MountainCar-v0"))
    values = deep.q_net(deep.policy.obs_to_tensor(np.array([-0.5, 0.01]))[0])
    assert values[0].tolist() == pytest.approx([-22.1061, -22.3578, -22.8790], abs=1e-3)
    assert (deep.policy.recipe.loop_discount, deep.policy.recipe.weight_decay) == (0, 0)
    table = QLearning.load(FORMAT_1.with_name("format-3") / "q_learning", "ChainWorld-v0")
    assert table.predict(np.arange(7), deterministic=True)[0].tolist() == [0, 1, 1, 1, 1, 1, 0]
    for model, graph, cells, steps in (
        (deep, deep._collector.explorer.scout.graph, 69, 600),
        (table, table._scout.graph, 5, 400),
    ):
        assert (graph.status[0].cells, graph.tries.sum()) == (cells, steps)
        model.learn(20, reset_num_timesteps=False)
        assert graph.tries.sum() == steps + 20


@pytest.mark.parametrize(
    "kind, name, actions, share",
    [(OUDQN, "oudqn", [1] * 7, 0.4775), (QLearning, "q_learning", [0, 0, 0, 1, 1, 1, 0], 0.3125)],
)
def test_models_of_format_4_open_and_train_on(kind, name, actions, share):
    model = kind.load(FORMAT_1.with_name("format-4") / name, gym.make("ChainWorld-v0"))
    assert (model.predict(np.arange(7), deterministic=True)[0].tolist(), model.explored_share) == (actions, share)
    assert model.learn(20, reset_num_timesteps=False).num_timesteps == 420


def test_scout_dqn_of_format_4_opens_with_its_trail():
    env = gym.wrappers.FlattenObservation(ImgObsWrapper(gym.make("MiniGrid-Empty-Random-5x5-v0")))
    model = ScoutDQN.load(FORMAT_1.with_name("format-4") / "scoutdqn", env)
    values = model.q_net(model.policy.obs_to_tensor(env.reset(seed=0)[0])[0])
    assert values[0, :3].tolist() == pytest.approx([0.6415, 0.7661, 0.8926], abs=1e-3)
    assert model._collector.explorer.scout.trail.mismatches.tolist() == [(7, 16)]
    assert model.learn(20, reset_num_timesteps=False).num_timesteps == 1520


def test_a_format_1_report_is_written_again_and_has_no_model(tmp_path):
    shutil.copytree(FORMAT_1 / "results", tmp_path, dirs_exist_ok=True)
    results = api.report(next(tmp_path.glob("chain-*")))
    assert "1. ou: 2.88 over training, 4 at the end; solved 2 of 2" in (results.folder / "report.html").read_text()
    with pytest.raises(ValueError, match="No model of arm 'ou' was kept"):
        results.best_model()


def test_format_2_results_open_with_their_models():
    results = Results(next((FORMAT_2 / "results").glob("chain-*")))
    table = results.tasks["chain"]["table"]
    assert (table.greedy.tolist(), table.cells.tolist()) == ([[4, 4]] * 2, [[5, 5]] * 2)
    assert table.best_return.tolist() == [4, 4]
    assert results.best_model("chain", "table").predict(4, deterministic=True)[0] == 1
    assert results.best_env("chain", "table").observation_space.n == 7
    policy = results.best_model("pole", "net").policy
    mean_and_one_deviation = policy.obs_to_tensor(np.array([0.03405, 0.15169, 0.00608, 0.61671]))[0]
    assert policy.extract_features(mean_and_one_deviation)[0].tolist() == pytest.approx([0, 0, 0, 1], abs=1e-3)


def test_results_open_and_give_the_same_runs(tmp_path):
    shutil.copytree(FORMAT_1 / "results", tmp_path, dirs_exist_ok=True)
    results = Results(next(tmp_path.glob("chain-*")))
    assert results.tasks["chain"]["white"].greedy.tolist() == [[1, 1, 1, 1], [1, 1, 1, 4]]
    before = (results.folder / "runs.csv").read_text()
    tables.write_tables(results)
    assert (results.folder / "runs.csv").read_text() == before


@pytest.mark.parametrize(
    "kind, name, actions, share",
    [
        (OUDQN, "oudqn", [1, 1, 1, 1, 1, 1, 1], 0.4825),
        (QLearning, "q_learning", [0, 1, 1, 1, 1, 1, 0], 0.7675),
    ],
)
def test_models_of_format_5_open_and_train_on(kind, name, actions, share):
    model = kind.load(FORMAT_1.with_name("format-5") / name, gym.make("ChainWorld-v0"))
    assert (model.predict(np.arange(7), deterministic=True)[0].tolist(), model.explored_share) == (actions, share)
    assert model.learn(20, reset_num_timesteps=False).num_timesteps == 420


def test_scout_dqn_of_format_5_opens_with_its_latest_weights_too():
    model = ScoutDQN.load(FORMAT_1.with_name("format-5") / "scoutdqn", gym.make("MountainCar-v0"))
    assert model.q_net(th.tensor([[-0.5, 0.01]]))[0].tolist() == pytest.approx([-36.0717, -36.3553, -36.0487], abs=1e-3)
    assert model._learner.average.leads[0][0, 0].item() == pytest.approx(-0.0005242, rel=1e-3)
    assert model.learn(20, reset_num_timesteps=False).num_timesteps == 620


def test_an_older_head_without_dueling_gives_its_values_and_learns_a_huge_penalty():
    path = FORMAT_1.with_name("format-4") / "no-dueling"
    env = gym.wrappers.TransformReward(gym.make("ChainWorld-v0"), lambda reward: -1e6 if reward < 0 else reward)
    model = ScoutDQN.load(path, env, buffer_size=5000)
    for policy in model.policy, ScoutPolicy.load(path.with_suffix(".pt")):
        assert policy.q_net(th.tensor([3]))[0].tolist() == pytest.approx([1.0127, 2.0478], abs=1e-3)
    assert model.learn(4000).q_net(th.arange(7)).min() < -1e4


def test_format_3_results_open_with_their_models():
    results = Results(FORMAT_1.with_name("format-3") / "results" / "chain-b0ea527b")
    assert results.tasks["chain"]["table"].greedy[:, -1].tolist() == [4, 4]
    assert results.best_model("chain", "table").predict(4, deterministic=True)[0] == 1


@pytest.mark.parametrize(
    "name, observation, values",
    [
        ("cnn", np.full((1, 36, 36), 200, np.uint8), [5.0066, 2.0026, 2.0026]),
        ("board-in-dict", {"board": np.eye(3, dtype=np.float32)}, [2.3092, 0.9237, 0.9237]),
    ],
)
def test_pictures_of_format_4_keep_sb3s_extractors(name, observation, values):
    model = ScoutDQN.load(FORMAT_1.with_name("format-4") / name)
    assert model.q_net(model.policy.obs_to_tensor(observation)[0])[0].tolist() == pytest.approx(values, abs=1e-3)


def test_convolutions_of_format_5_open_and_train_on():
    model = ScoutDQN.load(FORMAT_1.with_name("format-5") / "snake", Snake())
    board = th.as_tensor(Snake().reset(seed=0)[0])[None]
    assert model.q_net(board)[0].tolist() == pytest.approx([-0.5202, -0.5059, -0.5134, -0.5125], abs=1e-4)
    model.compiled = False
    assert model.learn(20, reset_num_timesteps=False)._n_updates > 150
