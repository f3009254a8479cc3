"""The model that is kept of each arm."""

import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image

from sb3_ou_explore import QLearning, Results, compare
from sb3_ou_explore.studies.report import advice, plots, tables
from tests.helpers import Sticky, Toy
from tests.studies.toys import QUIET, NoScreen, one

pytestmark = pytest.mark.usefixtures("no_pictures")


def test_a_model_with_hindsight_replay_opens(tmp_path):
    settings = {"replay_buffer_class": "stable_baselines3:HerReplayBuffer", "buffer_size": 50}
    keys = {"settings": settings, "env_kwargs": {"n_bits": 3}}
    results = one("stable_baselines3.common.envs:BitFlippingEnv", tmp_path, agent="dqn", **keys)
    assert results.best_model().num_timesteps == 12


def test_the_best_env_has_the_training_statistics(tmp_path):
    wrappers = [gym.wrappers.NormalizeObservation]
    env = one(lambda: Toy(spaces.Box(1000, 1001, (3,))), tmp_path, agent="dqn", wrappers=wrappers).best_env()
    assert env.obs_rms.mean == pytest.approx(1000.5, abs=0.5)
    assert not env.update_running_mean


def test_one_model_of_each_arm_is_kept(tmp_path):
    def study(**keys):
        return compare("FrozenLake-v1", agent="q-learning", timesteps=3000, seeds=3, out=tmp_path, **QUIET, **keys)

    results = study(settings={"exploration": Sticky})
    arms = results.tasks["FrozenLake-v1"]
    assert list(arms) == ["Sticky", "white", "ez", "scout", "UCBQ"]
    assert len(list(tmp_path.rglob("*.npz"))) == 5
    for arm, result in arms.items():
        assert result.greedy[results.best_model(arm=arm).seed, -1] == result.greedy[:, -1].max()
    best = results.best_model(arm="ez")
    alone = QLearning("FrozenLake-v1", exploration="ez", seed=best.seed).learn(3000)
    assert np.array_equal(best.q_table, alone.q_table)
    shutil.rmtree(next(tmp_path.glob(f"runs/{arms['ez'].settings['key']}/best/*")))
    assert np.array_equal(study().best_model(arm="ez").q_table, alone.q_table)


@pytest.mark.parametrize("keys", [{}, {"agent": "A2C", "n_envs": 2}, {"agent": "dqn", "wrappers": [gym.Wrapper]}])
def test_the_printed_lines_run_and_the_page_has_an_animation(keys, tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(plots, "write_plots", lambda results: None)
    results = one("ChainWorld-v0", tmp_path, max_episode_steps=4 if keys else None, **keys)
    *loading, afresh = advice.code_lines(Results(results.folder), "t")
    names = {}
    exec("\n".join(loading), names)
    loaded = names["model"]
    assert loaded.predict(names["env"].reset()[0])[0] in (0, 1)
    exec(afresh.removeprefix("# "), names)
    assert names["model"] is not loaded
    assert type(names["model"]) is type(loaded)
    assert names["model"].num_timesteps >= 12
    assert Image.open(next(tmp_path.rglob("*.gif"))).n_frames > 1
    assert "data:image/gif" in results._repr_html_()


def test_a_renderer_that_crashes_costs_only_the_animation(tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(plots, "write_plots", lambda results: None)
    assert (one(NoScreen, tmp_path).folder / "report.html").exists()
    assert not list(tmp_path.rglob("*.gif"))


class Coin(gym.Env):
    """Pays 1 or 0 by the toss of a coin, whatever is done."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.np_random.random() < 0.5), True, False, {}


class Sign(Coin):
    """The action that says whether the reading is over 1,000 pays 1."""

    observation_space = gym.spaces.Box(999, 1001, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(999, 1001, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        return self.x, float(action == (self.x[0] > 1000)), True, False, {}


def test_the_kept_model_is_scored_on_episodes_that_did_not_pick_it(tmp_path):
    results = one(Coin, tmp_path, seeds=8, timesteps=500, eval_episodes=1)
    arm = results.tasks["t"]["a"]
    value, low, high, episodes = arm.kept_score
    assert arm.greedy.max() == 1
    assert (episodes, value, high - low) == (400, pytest.approx(0.5, abs=0.08), pytest.approx(2 * 1.96 / 40, 0.02))
    assert f"is {value:.3g} [{low:.3g}, {high:.3g}] on 400 fresh episodes." in advice.code_lines(results, "t")[0]
    assert ["  on fresh episodes", "400"] in tables.task_table(results.tasks["t"])


def test_a_kept_model_has_its_exact_value_where_that_is_known(tmp_path):
    results = one("ChainWorld-v0", tmp_path, timesteps=2000)
    assert advice.code_lines(results, "t")[0].endswith("is 4, computed exactly.")


@pytest.mark.parametrize("agent", ["scoutdqn", "dqn"])
def test_a_model_that_was_kept_with_normalize_goes_on_learning(agent, tmp_path):
    def share_right():
        readings = np.linspace(999, 1001, 200, dtype=np.float32)
        return np.mean(model.predict(readings[:, None], deterministic=True)[0] == (readings > 1000))

    results = one(Sign, tmp_path, agent=agent, normalize=True, timesteps=900, settings={"learning_starts": 100})
    model = results.best_model(env=results.best_env())
    assert share_right() > 0.9
    model.learn(400, reset_num_timesteps=False)
    assert share_right() > 0.9


def test_a_kept_model_opens_after_its_class_has_moved(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "sb3_ou_explore.once", sys.modules[QLearning.__module__])
        patch.setattr(QLearning, "__module__", "sb3_ou_explore.once")
        results = one("ChainWorld-v0", tmp_path)
    setup = next(tmp_path.rglob("recipe.pkl"))
    assert b"sb3_ou_explore.once" in setup.read_bytes()
    assert type(results.new_model()) is QLearning
    setup.unlink()
    assert type(results.best_model()) is QLearning


def test_format_3_opens_with_its_fresh_score():
    results = Results(Path(__file__).parents[2] / "fixtures/format-3/results/chain-466b110e")
    arm = results.tasks["chain"]["table"]
    assert (arm.greedy[:, -1].tolist(), arm.kept_score) == ([4, 4], (4, 4, 4, 400))
    assert results.best_model().predict(4, deterministic=True)[0] == 1
    assert results.best_env().observation_space.n == 7
