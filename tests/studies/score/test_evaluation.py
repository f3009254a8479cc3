"""A score is the return of whole, real episodes."""

from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.atari_wrappers import ClipRewardEnv, EpisodicLifeEnv

from sb3_ou_explore import FiniteEnv, FiniteMDP
from sb3_ou_explore.envs.inspection import mdp_of
from sb3_ou_explore.mdp import policy_value
from sb3_ou_explore.studies.plan import resolving
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.score import exact, playing
from tests.helpers import Toy
from tests.studies.toys import one, score

pytestmark = pytest.mark.usefixtures("no_pictures")
SIMULATOR = {"t": 0}


class Day(gym.Env):
    """Pays 7 at its last step."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t += 1
        return 0, 7.0 * (self.t == self.length), self.t == self.length, False, {}


class Game(Day):
    """Three lives of four steps, each of which pays 5."""

    def __init__(self):
        self.ale = SimpleNamespace(lives=lambda: 3 - self.t // 4)

    def step(self, action):
        self.t += 1
        return 0, 5.0, self.t == 12, False, {}


class OwnLives(gym.Wrapper):
    def reset(self, **kwargs):
        return (0, {}) if getattr(self.unwrapped, "t", 0) % 12 else self.env.reset(**kwargs)

    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, self.unwrapped.t % 4 == 0, truncated, info


class Shared(Day):
    def reset(self, *, seed=None, options=None):
        SIMULATOR["t"] = 0
        return 0, {}

    def step(self, action):
        SIMULATOR["t"] += 1
        return 0, 1.0, SIMULATOR["t"] >= self.length, False, {}


class InPlace(gym.ObservationWrapper):
    array = np.zeros(2, np.float32)

    def observation(self, observation):
        self.array[:] = observation
        return self.array


@pytest.mark.parametrize("length", [1440, 11_000])
def test_a_long_episode_is_played_to_its_end(length, tmp_path):
    result = one(partial(Day, length), tmp_path, eval_episodes=1).tasks["t"]["a"]
    assert (result.greedy.item(), result.cut_at) == (7, None)


def test_a_long_episode_has_its_exact_value_and_threshold(tmp_path):
    to = np.minimum(np.arange(1441) + 1, 1440)[:, None, None]
    result = one(partial(FiniteEnv, FiniteMDP(to, 1.0, to == 1440, to == 1440), None), tmp_path).tasks["t"]["a"]
    assert (result.greedy.item(), result.cut_at, result.settings["solved"]) == (1, None, 0.9)
    result = one("CliffWalking-v1", tmp_path).tasks["t"]["a"]
    assert (result.cut_at, result.settings["solved"]) == (1000, -14.3)
    assert result.greedy.item() / 1000 in (-1, -100)  # The untrained agent walks into a wall, or off the cliff.


@pytest.mark.parametrize(
    "env, wrappers",
    [
        (Game, [EpisodicLifeEnv, ClipRewardEnv]),
        (lambda: ClipRewardEnv(EpisodicLifeEnv(Game())), []),
        (lambda: OwnLives(Game()), []),
    ],
)
def test_a_lost_life_ends_no_episode(env, wrappers, tmp_path):
    result = one(env, tmp_path, wrappers=wrappers, timesteps=40, evaluations=4).tasks["t"]["a"]
    assert {*result.greedy.ravel(), *result.training_return} == {60}


@pytest.mark.parametrize("env, wrappers", [(Game, [EpisodicLifeEnv]), (lambda: EpisodicLifeEnv(Game()), [])])
def test_the_time_limit_is_for_a_whole_game(env, wrappers, tmp_path):
    result = one(env, tmp_path, wrappers=wrappers, timesteps=40, max_episode_steps=6).tasks["t"]["a"]
    assert ({*result.greedy.ravel(), *result.training_return}, result.cut_at) == ({30}, None)


@pytest.mark.parametrize("agent, length", [("q-learning", 2), ("q-learning", 6), ("dqn", 6)])
def test_envs_that_share_a_state_are_scored_apart_from_training(agent, length, tmp_path):
    result = one(partial(Shared, length), tmp_path, agent=agent, timesteps=20, evaluations=4).tasks["t"]["a"]
    assert {*result.greedy.ravel(), *result.training_return} == {length}
    if agent == "dqn":
        assert "share their state" in one(partial(Shared, length), tmp_path, agent=agent, n_envs=2).failures[0]


def test_an_array_that_is_changed_in_place_gives_the_same_run(tmp_path):
    def car():
        return gym.make("MountainCar-v0", max_episode_steps=30).env

    fresh, reused = (
        one(env, tmp_path, agent="dqn", timesteps=90, max_episode_steps=30) for env in (car, lambda: InPlace(car()))
    )
    assert np.array_equal(fresh.tasks["t"]["a"].visits, reused.tasks["t"]["a"].visits)
    assert fresh.tasks["t"]["a"].cells == reused.tasks["t"]["a"].cells > 3
    players = [playing.Player(resolving.resolve(Setup(lambda: InPlace(car())))) for _ in range(2)]
    for seed, player in enumerate(players):
        player.start(seed)
    assert players[0].observation.tolist() == car().reset(seed=0)[0].tolist()


@pytest.mark.parametrize("wrappers", [[], [gym.Wrapper]])
def test_the_time_limit_replaces_a_factorys_own(wrappers, tmp_path):
    def taxi():
        return gym.make("Taxi-v4")

    assert score(taxi, tmp_path, wrappers=wrappers, timesteps=1, max_episode_steps=300) == [pytest.approx(-300)]
    short_table = {"agent": "ucbq", "settings": {"horizon": 5, "c": 0}, "wrappers": wrappers, "timesteps": 1}
    assert score(taxi, tmp_path, **short_table)[0] <= -199.99


def test_an_entry_point_may_apply_a_lambda(tmp_path, monkeypatch):
    def creator():
        return gym.wrappers.TransformReward(Day(3), lambda reward: 2 * reward)

    monkeypatch.setitem(gym.registry, "Doubled-v0", gym.envs.registration.EnvSpec("Doubled-v0", creator))
    assert score("Doubled-v0", tmp_path) == [14]


def test_a_large_grid_is_scored_exactly_and_has_a_threshold(tmp_path, monkeypatch):
    monkeypatch.setattr(playing.Player, "start", None)
    result = one("SparseGrid-v0", tmp_path, env_kwargs={"size": 300}).tasks["t"]["a"]
    assert (result.settings["solved"], result.greedy.item()) == (0.9, 0)


def test_a_goal_that_is_out_of_reach_is_not_solved(tmp_path):
    result = one("FrozenLake-v1", tmp_path, max_episode_steps=3).tasks["t"]["a"]
    assert (result.greedy.item(), result.settings["solved"], result.summary["solved"].value) == (0, 0.7, 0)


@given(st.lists(st.integers(0, 3), min_size=16, max_size=16))
def test_the_reached_states_give_the_whole_value(policy):
    mdp, policy = mdp_of(gym.make("FrozenLake-v1")), np.array(policy)
    assert exact.score(mdp, policy, 100) == (pytest.approx(policy_value(mdp, policy, 100)), None)


def test_only_the_parts_that_an_agent_can_take_are_used(tmp_path):
    results = one("minigrid:MiniGrid-Empty-5x5-v0", tmp_path, agent="dqn", max_episode_steps=3)
    assert "no agent takes the others: direction, image" in results.tasks["t"]["a"].settings["notes"][-1]
    assert results.best_env().observation_space["image"].shape == (147,)
    with pytest.raises(ValueError, match="no agent can take"):
        one(partial(Toy, spaces.Text(3)), tmp_path)
