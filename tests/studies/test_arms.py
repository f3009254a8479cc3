"""Any algorithm as an arm, its masks, and the model that is kept of it."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_ou_explore import OUDQN, QLearning, Results, compare, run_study
from sb3_ou_explore.studies import advice, building, comparison, families, plots, sb3, zoo_settings
from sb3_ou_explore.studies.distractors import AppendNoise
from sb3_ou_explore.studies.spec import Cell
from tests.helpers import Sticky, Toy
from tests.studies.toys import QUIET, Jobs, JobsWithMethod, NoScreen, one, score

pytestmark = pytest.mark.usefixtures("no_pictures")
SHORT = {"n_steps": 8, "batch_size": 8, "n_epochs": 1}


class Mine(OUDQN):
    def __init__(self, *args, pick=0, **kwargs):
        self.pick = pick
        super().__init__(*args, **kwargs)

    def predict(self, observation, *args, **kwargs):
        return np.full(len(observation), self.pick), None


class Nested(FlattenExtractor):
    def __init__(self, space):
        super().__init__(space)
        self.flatten = FlattenExtractor(space)


def test_names():
    names = ["dqn", "DQN", "qrdqn", "QRDQN", "ppo", "UCBQ", "tests.studies.test_arms:Mine"]
    classes = ["OUDQN", "DQN", "OUQRDQN", "QRDQN", "PPO", "UCBQ", "Mine"]
    assert [families.agent_class(name).__name__ for name in names] == classes


@pytest.mark.parametrize("agent", ["DQN", "QRDQN", "A2C", "TRPO", "ARS"])
def test_stock_algorithms_run_with_their_own_defaults(agent, tmp_path):
    results = one(lambda: Toy(reward=lambda _: 1.0, length=3), tmp_path, agent=agent, timesteps=20, evaluations=2)
    cell = results.tasks["t"]["a"]
    assert (cell.steps.tolist(), cell.greedy.tolist(), cell.settings["settings"]) == ([[10, 20]], [[3, 3]], {})
    assert type(results.best_model()).__name__ == agent


def test_a_users_subclass_is_scored_by_its_own_predict(tmp_path):
    assert score(lambda: Toy(reward=float), tmp_path, agent=Mine, settings={"pick": 2}) == [20]


def test_a_recurrent_policy_is_scored_with_its_memory(tmp_path, monkeypatch):
    agent, calls = families.agent_class("RecurrentPPO"), []

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        calls.append((state, np.asarray(episode_start).tolist()))
        return np.ones(len(observation), int), (state or 0) + 1

    monkeypatch.setattr(agent, "predict", predict)
    assert score("ChainWorld-v0", tmp_path, agent=agent, settings=SHORT) == [4]
    assert calls[1:4] == [(None, [True] * 2), (1, [False] * 2), (2, [False] * 2)]


@pytest.mark.parametrize("env", [Jobs, JobsWithMethod])
@pytest.mark.parametrize("agent", ["q-learning", "ucbq", "dqn", "scoutdqn", "MaskablePPO"])
def test_no_illegal_action_is_taken(agent, env, tmp_path):
    settings = SHORT if agent == "MaskablePPO" else {"use_masking": True} if env is Jobs else {}
    assert score(env, tmp_path, agent=agent, settings=settings) == [6]


@pytest.mark.parametrize("env, settings", [(JobsWithMethod, {}), (Jobs, {"use_masking": True})])
@pytest.mark.parametrize("agent", ["DQN", "QRDQN", "PPO"])
def test_an_algorithm_without_masks_is_refused_before_any_training(agent, env, settings, tmp_path):
    with pytest.raises(ValueError, match=f"{agent} takes no action masks.*MaskablePPO.*use_masking=False"):
        compare(env, add=agent, settings=settings, timesteps=1, seeds=1, out=tmp_path, **QUIET)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("agent", ["DQN", "MaskablePPO"])
def test_masks_can_be_turned_off_for_any_algorithm(agent, tmp_path):
    def env():
        toy = Toy(spaces.Discrete(2), reward=float)
        toy.action_masks = lambda: [True, False, False]
        return toy

    cell = one(env, tmp_path, agent=agent, settings={"use_masking": False}).tasks["t"]["a"]
    assert cell.training_return > 0
    assert "illegal actions were taken" in cell.settings["notes"][0]


def test_maskable_ppo_runs_on_an_env_without_masks(tmp_path):
    assert score(lambda: Toy(reward=lambda _: 1.0), tmp_path, agent="MaskablePPO", settings=SHORT) == [10]


@pytest.mark.parametrize(
    "keys, shape, policy",
    [
        ({"agent": "scoutdqn"}, (3, 36, 40), "CnnPolicy"),
        ({"agent": "RecurrentPPO"}, (36, 36, 1), "CnnLstmPolicy"),
        ({"agent": "PPO"}, (7, 7, 3), "MlpPolicy"),
        ({"agent": "PPO", "normalize": True}, (36, 36, 1), "MlpPolicy"),
        ({"agent": "ARS"}, (36, 36, 1), "MlpPolicy"),
    ],
)
def test_the_policy_fits_the_image(keys, shape, policy):
    family = sb3.SB3(building.resolve(Cell(Toy, **keys)))
    assert family.settings(Toy(spaces.Box(0, 255, shape, np.uint8)))["policy"] == policy


def test_images_get_convolutions_and_a_buffer_that_fits_the_run(tmp_path):
    model = one(lambda: Toy(spaces.Box(0, 255, (36, 36, 3), np.uint8), length=2), tmp_path, agent="dqn").best_model()
    assert (type(model.q_net.features_extractor), model.buffer_size) == (NatureCNN, 14)


def test_a_policy_that_needs_its_arguments_stays_with_the_chosen_agent():
    settings = {"policy": "CnnPolicy", "policy_kwargs": {"features_extractor_class": Nested}, "gamma": 0.9}
    assert comparison.arms("dqn", settings, [])["ScoutDQN"]["settings"] == {"gamma": 0.9}


@pytest.mark.parametrize("agent", ["q-learning", "dqn"])
def test_exact_values_keep_to_taxis_masks(agent, tmp_path):
    results = one("Taxi-v4", tmp_path, agent=agent, settings={"use_masking": True}, max_episode_steps=5)
    model, env, returns = results.best_model(), gym.make("Taxi-v4").unwrapped, []
    for start in np.flatnonzero(env.initial_state_distrib):
        env.s = start
        returns.append(0)
        for _ in range(5):
            action = model.predict(env.s, deterministic=True, action_masks=env.action_mask(env.s))[0]
            returns[-1] += env.step(int(action))[1]
    assert results.tasks["t"]["a"].greedy.item() == pytest.approx(np.mean(returns)) == pytest.approx(-5, abs=1)


def test_the_report_says_why_a_model_was_not_compiled(tmp_path):
    results = one("CartPole-v1", tmp_path, agent="dqn", settings={"compiled": False})
    assert "a: trained without the compiled route, since compiled=False" in advice.task_notes(results.tasks["t"])[-1]


def test_the_zoos_settings_with_its_envs_and_normalisation(tmp_path):
    results = one("MountainCar-v0", tmp_path, agent="PPO", zoo=True, timesteps=32, max_episode_steps=3)
    fresh = results.new_model()
    assert (fresh.n_envs, fresh.n_steps, fresh.gae_lambda) == (16, 16, 0.98)
    assert fresh.get_vec_normalize_env().norm_obs
    schedule = zoo_settings.cell_keys(zoo_settings.entry(PPO, gym.spec("CartPole-v1")))["settings"]["learning_rate"]
    assert [schedule(1), schedule(0.5)] == pytest.approx([1e-3, 5e-4])
    assert "has no settings" in one("ChainWorld-v0", tmp_path, agent="A2C", zoo=True).settings["cells"][0]["notes"][0]


def test_frames_are_stacked_as_in_sb3():
    ours, theirs = zoo_settings.stack_frames(Toy(), 3), VecFrameStack(DummyVecEnv([Toy]), 3)
    theirs.seed(0)
    assert ours.reset(seed=0)[0].tolist() == theirs.reset()[0].tolist()
    assert ours.step(0)[0].tolist() == theirs.step([0])[0][0].tolist()


@pytest.mark.parametrize("agent, nested", [("PPO", True), ("PPO", False), ("scoutdqn", False), ("ARS", False)])
def test_a_saved_model_holds_its_normalisation(agent, nested, tmp_path):
    box = spaces.Box(1000, 1001, (3,))
    space = spaces.Dict(x=box, n=spaces.Discrete(2)) if nested else box
    settings = {"PPO": SHORT, "scoutdqn": {"learning_starts": 0}, "ARS": {"zero_policy": False, "n_delta": 1}}[agent]
    if agent == "PPO" and not nested:
        settings = settings | {"policy_kwargs": {"features_extractor_class": Nested}}
    normalize = {"norm_obs_keys": ["x"]} if nested else True
    family = sb3.SB3(building.resolve(Cell(Toy, agent=agent, settings=settings, normalize=normalize)))
    trained = family.build([Toy(space)], 0).learn(16)
    family.save(trained, tmp_path / "model.zip")
    observations = DummyVecEnv([lambda: Toy(space)] * 50).reset()

    def features(model, inputs):
        seen = []
        extractor = next(module for module in model.policy.modules() if isinstance(module, BaseFeaturesExtractor))
        extractor.register_forward_hook(lambda *args: seen.append(args[-1]))
        model.predict(inputs, deterministic=True)
        return seen[0]

    right = features(trained, trained.env.normalize_obs(observations))
    type(trained).load(tmp_path / "model.zip").save(tmp_path / "again.zip")
    np.testing.assert_allclose(features(type(trained).load(tmp_path / "again.zip"), observations), right, atol=1e-4)
    assert not np.allclose(features(trained, observations), right, atol=1)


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
    for arm, cell in arms.items():
        assert cell.greedy[results.best_model(arm=arm).seed, -1] == cell.greedy[:, -1].max()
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


def test_tensorboard_gets_curves_by_task_arm_and_seed(tmp_path):
    settings = {"tensorboard_log": str(tmp_path / "logs")}
    study = {"tasks": {"pole": {"env": "CartPole-v1"}}, "arms": {"σ": {}}, "settings": settings, "timesteps": 200}
    for reused in (0, 1):
        results = run_study(study | {"evaluations": 2}, seeds=1, out=tmp_path, **QUIET)
        assert results.settings["reused"] == reused
    log = EventAccumulator(str(tmp_path / "logs/pole/σ/seed-0_1")).Reload()
    assert [event.step for event in log.Scalars("eval/mean_reward")] == [100, 200]
    assert log.Scalars("rollout/ep_rew_mean")


def test_appended_noise_is_standard_seeded_and_leaves_the_task_alone():
    def first_steps(env, seed):
        return np.array([env.reset(seed=seed)[0], *(env.step(step % 2)[0] for step in range(15))])

    env = AppendNoise(gym.make("CartPole-v1"), count=500)
    seen = first_steps(env, 0)
    assert all(row in env.observation_space for row in seen)
    assert np.array_equal(seen[:, :4], first_steps(gym.make("CartPole-v1"), 0))
    assert (seen[:, 4:].mean(), seen[:, 4:].var(axis=0, ddof=1).mean()) == pytest.approx((0, 1), abs=0.05)
    assert np.array_equal(seen, first_steps(env, 0))
    assert not np.array_equal(seen[:, 4:], first_steps(env, 1)[:, 4:])
    with pytest.raises(ValueError, match="FlattenObservation"):
        AppendNoise(gym.make("Taxi-v4"), count=1)
