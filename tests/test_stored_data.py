"""Files that a released version wrote. They are never rewritten."""

import json
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sb3_ou_explore import OUDQN, OUQRDQN, UCBQ, QLearning
from sb3_ou_explore.studies import tables
from sb3_ou_explore.studies.results import Results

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
        kind.load(folder / name, gym.make("ChainWorld-v0")).save(tmp_path / name)
        return saved_rule_state(tmp_path / name)

    age, owed, gate, left, right = saved_rule_state(FORMAT_1 / name)
    assert reopened(FORMAT_1) == [age, owed, gate, 0, 0, 0, right > left, left, right]
    assert reopened(FORMAT_2) == saved_rule_state(FORMAT_2 / name)


def test_a_masked_model_of_format_3_opens_and_trains_on():
    model = OUDQN.load(FORMAT_1.with_name("format-3") / "oudqn", gym.make("Taxi-v4"))
    assert (model.use_masking, model.explored_share) == (True, 0.34)
    actions, _ = model.predict(np.arange(7), deterministic=True, action_masks=np.ones((7, 6)))
    assert actions.tolist() == [3, 4, 3, 4, 4, 3, 4]
    assert model.learn(20, reset_num_timesteps=False).num_timesteps == 420


def test_results_open_and_give_the_same_runs(tmp_path):
    shutil.copytree(FORMAT_1 / "results", tmp_path, dirs_exist_ok=True)
    results = Results(next(tmp_path.glob("chain-*")))
    assert results.tasks["chain"]["white"].greedy.tolist() == [[1, 1, 1, 1], [1, 1, 1, 4]]
    before = (results.folder / "runs.csv").read_text()
    tables.write_tables(results)
    assert (results.folder / "runs.csv").read_text() == before
