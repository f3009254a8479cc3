import pickle

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.deep.replay.frames import buffer_class_for
from tests.helpers import Toy

FRAMES = spaces.Box(0, 255, (2, 32, 33), np.uint8)


@pytest.mark.parametrize(
    "space, stock",
    [
        (FRAMES, ReplayBuffer),
        (spaces.Box(-1, 1, (32, 32, 3)), ReplayBuffer),
        (spaces.Dict(view=FRAMES, speed=spaces.Box(0, 1, (2,))), DictReplayBuffer),
    ],
)
def test_it_gives_sb3s_samples_also_when_full_and_after_pickling(space, stock):
    env, samples = make_vec_env(lambda: Toy(space), 2, seed=0), []
    buffers = [kind(14, space, env.action_space, n_envs=2) for kind in (buffer_class_for(space), stock)]
    before = env.reset()
    for _ in range(12):
        after, rewards, dones, infos = env.step(np.zeros(2))
        for buffer in buffers:
            buffer.add(before, after, np.zeros(2), rewards, dones, infos)
        before = after
    for buffer in buffers:
        np.random.seed(0)
        data = pickle.loads(pickle.dumps(buffer)).sample(30)
        pair = data.observations, data.next_observations
        samples.append([np.asarray(each["view"] if stock is DictReplayBuffer else each) for each in pair])
    assert type(buffers[0]) is not stock
    np.testing.assert_array_equal(*samples, strict=True)


def test_a_stacked_frame_is_stored_once_and_the_default_buffer_counts_on_that():
    screen = spaces.Box(0, 255, (84, 84, 1), np.uint8)
    env = VecFrameStack(make_vec_env(lambda: Toy(screen, length=25), 2), 4)
    assert ScoutDQN("CnnPolicy", env).buffer_size == 2**31 // 84**2
    assert ScoutDQN("CnnPolicy", Toy(FRAMES)).buffer_size == 1_000_000
    assert ScoutDQN("CnnPolicy", Toy(spaces.Box(0, 255, (84, 84, 3), np.uint8))).buffer_size == 2**31 // (3 * 84**2)
    floats = VecFrameStack(make_vec_env(lambda: Toy(spaces.Box(0, 1, (3, 32, 32)))), 4)  # Stacked along the last axis.
    assert ScoutDQN("CnnPolicy", floats).buffer_size == 2**31 // (4 * 3 * 32 * 32 * 4)
    buffer = ScoutDQN("CnnPolicy", env, buffer_size=200, exploration="ou").learn(200).replay_buffer
    assert 200 < len(pickle.dumps([buffer.observations, buffer.next_observations])) / 84**2 < 240
    np.testing.assert_array_equal(buffer.observations[5, 1, :3], buffer.observations[4, 1, 1:])
    with pytest.raises(TypeError, match="replay_buffer_class=ReplayBuffer"):
        buffer.observations[5, 0] = 0
