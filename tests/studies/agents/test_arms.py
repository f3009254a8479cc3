"""Any algorithm as an arm, with its masks and its settings."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_ou_explore import OUDQN, ScoutDQN, compare, run_study
from sb3_ou_explore.studies import normalizing, zoo_settings
from sb3_ou_explore.studies.agents import sb3
from sb3_ou_explore.studies.plan import comparison, resolving
from sb3_ou_explore.studies.plan.names import agent_class
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.report import advice
from tests.helpers import Toy
from tests.studies.toys import QUIET, Jobs, JobsWithMethod, one, score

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
    names = ["dqn", "DQN", "qrdqn", "QRDQN", "ppo", "UCBQ", "tests.studies.agents.test_arms:Mine"]
    classes = ["OUDQN", "DQN", "OUQRDQN", "QRDQN", "PPO", "UCBQ", "Mine"]
    assert [agent_class(name).__name__ for name in names] == classes


@pytest.mark.parametrize("agent", ["DQN", "QRDQN", "A2C", "TRPO", "ARS"])
def test_stock_algorithms_run_with_their_own_defaults(agent, tmp_path):
    results = one(lambda: Toy(reward=lambda _: 1.0, length=3), tmp_path, agent=agent, timesteps=20, evaluations=2)
    result = results.tasks["t"]["a"]
    assert (result.steps.tolist(), result.greedy.tolist(), result.settings["settings"]) == ([[10, 20]], [[3, 3]], {})
    assert type(results.best_model()).__name__ == agent


def test_a_users_subclass_is_scored_by_its_own_predict(tmp_path):
    assert score(lambda: Toy(reward=float), tmp_path, agent=Mine, settings={"pick": 2}) == [20]


def test_a_recurrent_policy_is_scored_with_its_memory(tmp_path, monkeypatch):
    agent, calls = agent_class("RecurrentPPO"), []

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

    result = one(env, tmp_path, agent=agent, settings={"use_masking": False}).tasks["t"]["a"]
    assert result.training_return > 0
    assert "illegal actions were taken" in result.settings["notes"][0]


def test_maskable_ppo_runs_on_an_env_without_masks(tmp_path):
    assert score(lambda: Toy(reward=lambda _: 1.0), tmp_path, agent="MaskablePPO", settings=SHORT) == [10]


@pytest.mark.parametrize(
    "keys, shape, policy",
    [
        ({"agent": "scoutdqn"}, (3, 36, 40), "CnnPolicy"),
        ({"agent": "scoutdqn"}, (7, 7, 3), "CnnPolicy"),
        ({"agent": "scoutdqn"}, (4, 4), "CnnPolicy"),
        ({"agent": "scoutdqn"}, (2, 9), "MlpPolicy"),
        ({"agent": "RecurrentPPO"}, (36, 36, 1), "CnnLstmPolicy"),
        ({"agent": "PPO"}, (7, 7, 3), "MlpPolicy"),
        ({"agent": "PPO", "normalize": True}, (36, 36, 1), "MlpPolicy"),
        ({"agent": "ARS"}, (36, 36, 1), "MlpPolicy"),
    ],
)
def test_the_policy_fits_the_image(keys, shape, policy):
    family = sb3.SB3(resolving.resolve(Setup(Toy, **keys)))
    assert family.settings(Toy(spaces.Box(0, 255, shape, np.uint8)))["policy"] == policy


@pytest.mark.parametrize("agent, shape", [("scoutdqn", (7, 7, 3)), ("dqn", (147,))])
def test_only_scout_dqn_keeps_a_dicts_small_picture(agent, shape):
    env = Toy(spaces.Dict(view=spaces.Box(0, 255, (7, 7, 3), np.uint8)))
    assert sb3.SB3(resolving.resolve(Setup(Toy, agent=agent))).fit(env).observation_space["view"].shape == shape


@pytest.mark.parametrize("was_flattened", [False, True])
def test_a_kept_scout_dqn_gets_its_env_as_it_was_trained_on_it(was_flattened, tmp_path, monkeypatch):
    space = spaces.Dict(view=spaces.Box(0, 255, (4, 4, 1), np.uint8))
    with monkeypatch.context() as older:
        if was_flattened:
            older.setattr(sb3.SB3, "fit", lambda _, env: sb3.flattened(env))
        results = one(lambda: Toy(space), tmp_path, agent="scoutdqn", settings={"compiled": False})
    observation = results.best_env().reset()[0]
    assert observation["view"].shape == ((16,) if was_flattened else (4, 4, 1))
    assert results.best_model().predict(observation, deterministic=True)[0] == 0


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
    schedule = zoo_settings.setup_keys(zoo_settings.entry(PPO, gym.spec("CartPole-v1")))["settings"]["learning_rate"]
    assert [schedule(1), schedule(0.5)] == pytest.approx([1e-3, 5e-4])
    assert "has no settings" in one("ChainWorld-v0", tmp_path, agent="A2C", zoo=True).settings["cells"][0]["notes"][0]


def test_frames_are_stacked_as_in_sb3():
    ours, theirs = zoo_settings.stack_frames(Toy(), 3), VecFrameStack(DummyVecEnv([Toy]), 3)
    theirs.seed(0)
    assert ours.reset(seed=0)[0].tolist() == theirs.reset()[0].tolist()
    assert ours.step(0)[0].tolist() == theirs.step([0])[0][0].tolist()


@pytest.mark.parametrize("agent, nested", [("PPO", True), ("PPO", False), ("dqn", True), ("ARS", False)])
def test_a_saved_model_holds_its_normalisation(agent, nested, tmp_path):
    box = spaces.Box(1000, 1001, (3,))
    space = spaces.Dict(x=box, n=spaces.Discrete(2)) if nested else box
    settings = {"PPO": SHORT, "dqn": {"learning_starts": 0}, "ARS": {"zero_policy": False, "n_delta": 1}}[agent]
    if agent == "PPO" and not nested:
        settings = settings | {"policy_kwargs": {"features_extractor_class": Nested}}
    normalize = {"norm_obs_keys": ["x"]} if nested else True
    family = sb3.SB3(resolving.resolve(Setup(Toy, agent=agent, settings=settings, normalize=normalize)))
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


def test_a_policy_with_statistics_sends_no_float64_to_its_device(monkeypatch):
    """Earlier studies kept ScoutDQN in this form too."""
    env = VecNormalize(DummyVecEnv([lambda: Toy(spaces.Box(10, 11, (3,)))]))
    trained = ScoutDQN("MlpPolicy", env, learning_starts=0, device="cpu").learn(30)
    policy = normalizing.with_statistics(trained.policy_class, env)
    kept = ScoutDQN(policy, Toy(env.observation_space), device="cpu")
    kept.set_parameters(trained.get_parameters())
    raw = np.float32([[10.1, 10.5, 10.9]])

    def seen(model, observations):
        inputs = []
        extractor = next(module for module in model.q_net.modules() if isinstance(module, BaseFeaturesExtractor))
        extractor.register_forward_hook(lambda *args: inputs.append(args[-1]))
        model.q_net(th.from_numpy(observations))
        return inputs[0]

    right, sent, real = seen(trained, env.normalize_obs(raw)), [], th.as_tensor
    monkeypatch.setattr(th, "as_tensor", lambda *args, **kwargs: sent.append(real(*args, **kwargs)) or sent[-1])
    np.testing.assert_allclose(seen(kept, raw), right, atol=1e-4)
    assert {tensor.dtype for tensor in sent} == {th.float32}


def test_scout_dqn_has_its_own_zoo_entry(tmp_path):
    results = one("MountainCar-v0", tmp_path, agent="scoutdqn", zoo=True, max_episode_steps=3)
    tuned, plain = results.new_model(), ScoutDQN("MlpPolicy", "MountainCar-v0")
    for name in ("target_update_interval", "learning_rate", "gradient_steps", "batch_size", "gamma"):
        assert getattr(tuned, name) == getattr(plain, name)
    assert not any("zoo" in note for note in results.tasks["t"]["a"].settings["notes"])
    atari = zoo_settings.entry(ScoutDQN, gym.envs.registration.EnvSpec("Pong-v0", "ale_py.env:AtariEnv"))
    assert (atari["train_freq"], atari["gradient_steps"]) == (4, 1)


def test_tensorboard_gets_curves_by_task_arm_and_seed(tmp_path):
    settings = {"tensorboard_log": str(tmp_path / "logs")}
    study = {"tasks": {"pole": {"env": "CartPole-v1"}}, "arms": {"σ": {}}, "settings": settings, "timesteps": 200}
    for reused in (0, 1):
        results = run_study(study | {"evaluations": 2}, seeds=1, out=tmp_path, **QUIET)
        assert results.settings["reused"] == reused
    log = EventAccumulator(str(tmp_path / "logs/pole/σ/seed-0_1")).Reload()
    assert [event.step for event in log.Scalars("eval/mean_reward")] == [100, 200]
    assert log.Scalars("rollout/ep_rew_mean")
