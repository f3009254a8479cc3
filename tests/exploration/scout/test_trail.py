import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from minigrid.wrappers import ImgObsWrapper
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_ou_explore import OUDQN, ScoutDQN
from sb3_ou_explore.exploration.scout.graph import GOES_ON
from sb3_ou_explore.exploration.scout.trail import (
    allow_least_tried,
    empty_trail,
    follow,
    start_episode,
    state_is_hidden,
)
from sb3_ou_explore.jit import call


def hidden_trail():
    trail = empty_trail(3, 2, True)
    trail.mismatches["between"] = 100
    return trail


def walk(trail, places, actions=None, env=0, reward=0.0):
    """Whether each step closed a loop."""
    looped = []
    for place, action, next_place in zip(places, actions or [0] * len(places), places[1:], strict=False):
        call(follow, trail, env, int(place), int(action), reward, int(next_place), GOES_ON)
        looped.append(bool(trail.looped[env]))
    return looped


def allowed(trail, place, legal=(1, 1, 1), env=0):
    call(allow_least_tried, trail, env, place, np.array(legal, bool))
    return np.flatnonzero(trail.allowed[env]).tolist()


def test_a_step_back_to_an_observation_closes_a_loop_until_a_reward_or_a_new_episode():
    trail = hidden_trail()
    assert walk(trail, [1, 2, 3, 2, 2, 4], [0, 0, 0, 1, 0], reward=-1.0) == [False, False, True, True, False]
    assert walk(trail, [4, 1], env=1) == [False]
    assert walk(trail, [4, 1], reward=1.0) + walk(trail, [1, 2, 1]) == [False, False, True]
    start_episode(trail, 0)
    assert walk(trail, [1, 2]) == [False]


def test_no_step_is_a_loop_until_state_is_known_to_be_hidden():
    assert walk(empty_trail(3, 1, True), [1, 1, 1]) == [False, False]


def test_only_the_least_tried_legal_actions_are_allowed():
    trail = hidden_trail()
    walk(trail, [7, 7, 7, 7], [0, 0, 1])
    assert [allowed(trail, 7), allowed(trail, 7, legal=(1, 1, 0))] == [[2], [1]]
    assert allowed(trail, 8) == allowed(trail, 7, env=1) == [0, 1, 2]


def test_an_action_that_has_worked_may_be_repeated_in_vain_and_for_longer_if_waiting_has_paid():
    trail = hidden_trail()
    for before, waits in ([7, 8], 4), ([7, 7, 8], 500):
        walk(trail, before)
        start_episode(trail, 0)
        assert not any(walk(trail, [7] * (waits + 1)))
        assert allowed(trail, 7) == [0, 1, 2]
        assert (walk(trail, [7, 7]), allowed(trail, 7)) == ([True], [1, 2])
        start_episode(trail, 0)


def test_going_round_to_an_action_that_sometimes_pays_is_no_loop():
    trail = hidden_trail()
    walk(trail, [2, 1], reward=1.0)
    start_episode(trail, 0)
    assert not any(walk(trail, [1, 2] * 20))


def verdicts(chances_in, seed, episodes=60, trail=None):
    """After each episode of a walk, which ends at the last place, with ``chances_in(rng)[place, action]``."""
    rng, trail = np.random.default_rng(seed), trail or empty_trail(2, 1, True)
    for _ in range(episodes):
        start_episode(trail, 0)
        chances, places = np.cumsum(chances_in(rng), axis=2), [0]
        actions = rng.integers(2, size=30).tolist()
        while len(places) < 30 and places[-1] < len(chances):
            places.append(np.searchsorted(chances[places[-1], actions[len(places) - 1]], rng.random()))
        walk(trail, places, actions)
        yield state_is_hidden(trail)


@settings(max_examples=15)
@given(seed=st.integers(0, 999), places=st.integers(1, 4), evenness=st.sampled_from([0.02, 0.3, 5]))
def test_no_markov_task_is_taken_to_hide_state(seed, places, evenness):
    chances = np.random.default_rng(seed).dirichlet([evenness] * (places + 1), (places, 2))
    assert not any(verdicts(lambda _: chances, seed))


@pytest.mark.parametrize("chance", [0.02, 0.1, 0.3])
def test_waiting_for_a_rare_event_is_not_hidden_state(chance):
    assert not any(verdicts(lambda _: np.tile([1 - chance, chance], (1, 2, 1)), seed=0, episodes=150))


def test_a_layout_that_changes_between_episodes_is_hidden_state():
    assert all(list(verdicts(lambda rng: np.eye(4)[rng.integers(3, size=(3, 2))], seed=0))[15:])


def test_the_verdict_follows_the_env():
    def layout(rng):
        return np.eye(11)[rng.integers(10, size=(10, 2))]

    trail, fixed = empty_trail(2, 1, True), layout(np.random.default_rng(1))
    phases = (layout, 30), (lambda _: fixed, 600), (layout, 30)
    assert [list(verdicts(chances, 0, episodes, trail))[-1] for chances, episodes in phases] == [True, False, True]


class Wall(gym.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 0.0, False, False, {}


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("epsilon, mind_loops, takes_turns", [(0.1, True, True), (0, True, False), (0.1, False, False)])
def test_greedy_steps_keep_to_the_trail_unless_told_not_to(compiled, epsilon, mind_loops, takes_turns, tmp_path):
    rule = {"exploration": "scout", "exploration_kwargs": {"mind_loops": mind_loops}, "compiled": compiled}
    rates = {"exploration_initial_eps": epsilon, "exploration_final_eps": epsilon}
    model = OUDQN("MlpPolicy", Wall(), learning_starts=0, gradient_steps=0, buffer_size=40, seed=0, **rule | rates)
    model._collector.explorer.scout.trail.mismatches["between"] = 100
    model.save(tmp_path / "model")
    actions = OUDQN.load(tmp_path / "model", Wall()).learn(40).replay_buffer.actions
    assert (np.sort(actions.reshape(10, 4)) == range(4)).all() == takes_turns


def test_scout_dqn_finds_the_key_and_the_door():
    env = Monitor(gym.wrappers.FlattenObservation(ImgObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0"))))
    model = ScoutDQN("MlpPolicy", env, seed=1000).learn(8000)
    assert model.replay_buffer.loops.any()
    assert evaluate_policy(model, env, 10)[0] > 0.85


class Stop(gym.Env):
    """Waiting (0) pays 1 one time in ten, and walking (1) 0.5. A side room (2) shows a coin tossed each episode."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.coin = 0, self.np_random.integers(2)
        return 0, {}

    def step(self, action):
        reward = 0.0 if self.place else [float(self.np_random.random() < 0.1), 0.5, 0.0][action]
        self.place = 1 + self.coin if (self.place, action) == (0, 2) else 0
        return self.place, reward, reward > 0, False, {}


def test_scout_dqn_waits_at_a_stop_although_state_is_hidden():
    model = ScoutDQN("MlpPolicy", gym.wrappers.TimeLimit(Stop(), 100), seed=1000)
    model._collector.explorer.scout.trail.mismatches["between"] = 1000
    assert model.learn(4000).predict(0, deterministic=True)[0] == 0


def test_with_a_pooled_network_loops_count_at_once_and_until_outcomes_show_chance():
    trail = empty_trail(3, 1, True)._replace(is_pooled=True)
    assert walk(trail, [1, 2] * 20) == [False] + [True] * 38
    walk(trail, [2, 3, 2, 4] * 4)
    assert not state_is_hidden(trail)
