"""A collector by itself, and what is stored when ``learn`` is stopped at any moment."""

import contextlib
import sys
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_ou_explore import OUDQN, ScoutDQN
from sb3_ou_explore.deep.collect.collector import Collector
from sb3_ou_explore.exploration import WhiteRule
from sb3_ou_explore.exploration.explorer import Explorer


class Counter(gym.Env):
    """Counts from 0 to 9, and pays 1 a step."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        return np.float32([self.count]), 1.0, False, self.count >= 9, {}


def test_each_step_reaches_the_replay_and_the_observers_as_it_truly_was():
    env, replay, seen = DummyVecEnv([Counter]), mock.Mock(), []
    collector = Collector(Explorer(WhiteRule(), 2, 1, seed=0), replay, seed=0)
    collector.observers.append(seen.append)
    collector.start(env, observations := env.reset(), masked=False, was_reset=True)
    for _ in range(10):
        result = env.step(actions := collector.explore(env, observations, 1.0, False)[0])
        collector.observe(collector.read(env, observations, actions, result, 0.0), "buffer")
        observations = result[0]
    assert [(step.observations.item(), step.next_observations.item()) for step in seen[-2:]] == [(8, 9), (0, 1)]
    assert [step.time_limits.item() for step in seen] == [False] * 8 + [True, False]
    assert [call.args[1] for call in replay.add.call_args_list] == seen


@contextlib.contextmanager
def interrupted_after(lines):
    """Ctrl-C, so many lines of Python after the first step has begun."""
    left = None

    def trace(frame, event, _):
        nonlocal left
        left = lines if left is None and frame.f_code.co_name == "_sample_action" else left
        if left is not None and event == "line" and (left := left - 1) < 0:
            raise KeyboardInterrupt
        return trace

    earlier = sys.gettrace()
    try:
        sys.settrace(trace)
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        sys.settrace(earlier)


@pytest.mark.parametrize("algorithm, n_steps", [(OUDQN, 1), (OUDQN, 3), (ScoutDQN, 3)])
def test_no_transition_that_never_happened_is_stored_wherever_learn_is_interrupted(algorithm, n_steps):
    model = algorithm("MlpPolicy", Counter(), buffer_size=16, n_steps=n_steps, gamma=1, learning_starts=10**6).learn(20)
    model.set_logger(model.logger)
    for lines in range(0, 260, 2):
        with interrupted_after(lines):
            model.learn(4, reset_num_timesteps=False)
        model.learn(4, reset_num_timesteps=False)
        if algorithm is OUDQN:
            sample = model.replay_buffer.sample(64)
            rewards = sample.rewards
        else:
            sample = next(model._replay.samples(1, 64))
            rewards = sample.batch.rewards
        np.testing.assert_array_equal((sample.next_observations - sample.observations).ravel(), rewards.ravel())
