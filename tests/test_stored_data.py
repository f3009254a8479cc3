"""Files that a released version wrote. They are never rewritten."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sb3_ou_explore import OUDQN, OUQRDQN, UCBQ, QLearning
from sb3_ou_explore.studies import tables
from sb3_ou_explore.studies.results import Results

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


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


def test_results_open_and_give_the_same_runs(tmp_path):
    shutil.copytree(FORMAT_1 / "results", tmp_path, dirs_exist_ok=True)
    results = Results(next(tmp_path.glob("chain-*")))
    assert results.tasks["chain"]["white"].greedy.tolist() == [[1, 1, 1, 1], [1, 1, 1, 4]]
    before = (results.folder / "runs.csv").read_text()
    tables.write_tables(results)
    assert (results.folder / "runs.csv").read_text() == before
