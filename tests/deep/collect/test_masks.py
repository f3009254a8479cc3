import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import EvalCallback, EveryNTimesteps
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import SubprocVecEnv, VecCheckNan, VecEnv, VecEnvWrapper

from sb3_ou_explore import OUDQN, OUQRDQN, ScoutDQN
from tests.helpers import Toy

N = 4


class Ring(gym.Env):
    """State s allows actions s and s + 1 of 0 to 3, and never action 4. Its one mask is changed in place."""

    observation_space, action_space = spaces.Discrete(N), spaces.Discrete(N + 1)

    def __init__(self, length=3, terminate=False):
        self.length, self.terminate, self.mask = length, terminate, np.zeros(N + 1, np.int8)

    def enter(self, state):
        self.state, self.mask[:] = state, LEGAL[state]
        return state

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.enter(int(self.np_random.integers(N))), {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action], "An illegal action was taken."
        self.t += 1
        state, end = self.enter((self.state + 1) % N), self.t == self.length
        if end and self.terminate:
            self.mask[:] = 0
        return state, 1.0, end and self.terminate, end, {"action_mask": self.mask}


LEGAL = np.array([[action in (state, (state + 1) % N) for action in range(N + 1)] for state in range(N)])


def with_method(**kwargs):
    return ActionMasker(Ring(**kwargs), lambda env: env.mask)


def in_processes(env):
    return make_vec_env(env, 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})


@pytest.fixture(params=[OUDQN, OUQRDQN, ScoutDQN])
def algorithm(request):
    return request.param


@pytest.fixture
def masked(make):
    return partial(make, use_masking=True, batch_size=8)


def stored(model, name):
    return getattr(model.replay_buffer, name)[: model.replay_buffer.pos]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("terminate", [False, True])
@pytest.mark.parametrize("env", [Ring, with_method])
def test_only_legal_actions_are_taken_and_the_true_masks_are_stored(masked, env, terminate, compiled):
    model = masked(VecCheckNan(make_vec_env(lambda: env(terminate=terminate), 2)), compiled=compiled)
    model.learn(40)
    np.testing.assert_array_equal(stored(model, "legal"), LEGAL[stored(model, "observations")[..., 0]])
    goes_on = stored(model, "dones") == stored(model, "timeouts")
    expected = LEGAL[stored(model, "next_observations")[..., 0]] & goes_on[..., None]
    np.testing.assert_array_equal(stored(model, "next_legal"), expected)


class OneArray(gym.ObservationWrapper):
    observation_space, array = spaces.MultiDiscrete([N]), np.zeros(1, np.int64)

    def observation(self, state):
        self.array[0] = state
        return self.array


@pytest.mark.parametrize("env", [Ring, with_method])
def test_a_last_state_or_mask_that_a_reset_in_another_process_overwrote_is_marked(masked, env):
    model = masked(in_processes(lambda: OneArray(env()))).learn(20).learn(20, reset_num_timesteps=False)
    model.env.close()
    reached, kept = (stored(model, "observations")[..., 0] + 1) % N, ~stored(model, "lost")
    assert stored(model, "timeouts").any() and (kept == (stored(model, "timeouts") == 0)).all()
    np.testing.assert_array_equal(stored(model, "next_observations")[kept, 0], reached[kept])
    np.testing.assert_array_equal(stored(model, "next_legal")[kept], LEGAL[reached[kept]])


def test_a_time_limit_in_another_process_is_not_given_the_value_of_the_state_before():
    """Each step pays the number of its state. The value before the last step would be wrong after it."""

    class Paying(gym.Wrapper):
        def step(self, action):
            pay, (state, _, *rest) = self.unwrapped.state, self.env.step(action)
            return state, pay, *rest

    env = in_processes(lambda: Paying(with_method(length=2)))
    settings = {"gamma": 0.5, "learning_rate": 0.003, "target_update_interval": 20, "gradient_steps": 8, "seed": 0}
    model = OUDQN("MlpPolicy", env, use_masking=True, buffer_size=999, exploration_final_eps=1, **settings).learn(900)
    env.close()
    exact = np.linalg.solve(np.eye(N) - 0.5 * np.roll(np.eye(N), 1, axis=1), np.arange(N))
    assert model.q_net(th.arange(N)).detach().numpy()[LEGAL] == pytest.approx(exact.repeat(2), abs=0.05)


def test_a_run_whose_every_last_mask_is_lost_is_refused(masked):
    with pytest.raises(ValueError, match="use DummyVecEnv"):
        masked(in_processes(lambda: with_method(length=1))).learn(40)


@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize(
    "env", [Ring, with_method, partial(in_processes, Ring), partial(in_processes, with_method)], ids=range(4)
)
def test_no_illegal_action_is_bootstrapped_from(masked, algorithm, env, n_steps):
    """Each illegal action is worth 1000 to both networks. A target that saw one would give a far larger loss."""
    linear = {"net_arch": []}
    model = masked(env(), policy_kwargs=linear, n_steps=n_steps, learning_rate=0.0, learning_starts=0).learn(60)
    model.env.close()
    for weight, bias in zip(*[iter(model.policy.parameters())] * 2, strict=True):
        rows = th.tensor(1000.0 * ~LEGAL.T).repeat(len(weight) // (N + 1), 1)
        if algorithm is ScoutDQN:  # The state's value, then the advantages.
            rows = th.cat([rows.mean(0, keepdim=True), rows / (1 - model.policy.recipe.advantage)])
        weight.data[:] = rows
        bias.data[:] = 0
    losses, buffer = [], model.replay_buffer
    for model.compiled in (True, False):
        model.replay_buffer = copy.deepcopy(buffer)  # ScoutDQN's update writes to it.
        np.random.seed(0)
        model.train(1, 256)
        losses.append(model.logger.name_to_value["train/loss"])
        assert (model.why_not_compiled() is None) == model.compiled
    assert 0 < losses[0] == pytest.approx(losses[1], rel=1e-3) and losses[0] < (1 if algorithm is ScoutDQN else 10)


@pytest.mark.parametrize("env", [with_method, partial(in_processes, with_method)], ids=range(2))
def test_a_time_limit_is_no_true_end(env):
    settings = {"gamma": 0.5, "learning_rate": 0.01, "target_update_interval": 20, "gradient_steps": 8, "seed": 0}
    model = OUDQN("MlpPolicy", env(), use_masking=True, buffer_size=999, exploration_final_eps=1, **settings).learn(500)
    model.env.close()
    assert model.q_net(th.arange(N)).detach().numpy()[LEGAL] == pytest.approx(1 / (1 - 0.5), abs=0.05)


@pytest.mark.parametrize("algorithm", [OUDQN, OUQRDQN])
@pytest.mark.parametrize("compiled", [True, False])
def test_masks_that_allow_everything_change_nothing(make, compiled):
    def run(**kwargs):
        env = (
            ActionMasker(Toy(reward=float, truncate=True), lambda _: [True] * 3)
            if kwargs
            else Toy(reward=float, truncate=True)
        )
        return make(env, n_steps=2, compiled=compiled, **kwargs).learn(60).policy.parameters_to_vector()

    np.testing.assert_allclose(run(use_masking=True), run(), atol=1e-6)


@pytest.mark.parametrize("compiled", [True, False])
def test_predict(masked, compiled):
    model, states = masked(with_method(), compiled=compiled).learn(40), np.arange(40) % N
    values = model._learner.networks(model)[0](th.tensor(states)).detach().numpy().reshape(40, -1, N + 1).mean(axis=1)
    for masks in (LEGAL[states], ~LEGAL[states]):
        best = np.where(masks, values, -np.inf).argmax(axis=1)
        np.testing.assert_array_equal(model.predict(states, deterministic=True, action_masks=masks)[0], best)
    assert model.predict(1, deterministic=True, action_masks=[0, 0, 0, 0, 1])[0].tolist() == 4
    model.exploration_rate = 1.0
    assert set(model.predict(0 * states, action_masks=LEGAL[0 * states])[0]) == {0, 1}
    with pytest.raises(ValueError, match="action_masks is missing"):
        model.predict(states, deterministic=True)


def test_sb3_contribs_evaluation(masked):
    callback = MaskableEvalCallback(make_vec_env(with_method), eval_freq=20, verbose=0)
    model = masked(with_method()).learn(40, callback)
    assert (
        callback.best_mean_reward == evaluate_policy(model, make_vec_env(with_method, 2), deterministic=False)[0] == 3
    )


@pytest.mark.parametrize("env", [Ring, with_method])
def test_it_goes_on_legally_after_a_stop_a_copy_and_a_load(masked, algorithm, env, tmp_path):
    model = masked(env(length=7)).learn(40, lambda names, _: names["self"].num_timesteps < 30)
    for _ in range(4):
        model.learn(5, reset_num_timesteps=False)
    copy.deepcopy(model).learn(5, reset_num_timesteps=False)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = algorithm.load(tmp_path / "model", model.env, force_reset=False)
    loaded.load_replay_buffer(tmp_path / "buffer")
    loaded.learn(20, reset_num_timesteps=False)
    assert loaded.replay_buffer.pos == model.replay_buffer.pos + 20
    np.testing.assert_array_equal(stored(loaded, "legal"), LEGAL[stored(loaded, "observations")[..., 0]])


def test_a_buffer_without_masks_is_refused_and_the_old_one_kept(masked, tmp_path):
    DQN("MlpPolicy", Toy(), buffer_size=9).learn(8).save_replay_buffer(tmp_path / "buffer")
    model = masked(Ring()).learn(8)
    with pytest.raises(ValueError, match="filled without them"):
        model.load_replay_buffer(tmp_path / "buffer")
    assert stored(model, "legal").shape == (8, 1, N + 1)


class Doubling(ReplayBuffer):
    def add(self, obs, next_obs, action, reward, done, infos):
        super().add(obs, next_obs, action, 2 * reward, done, infos)


class OwnSamples(ReplayBuffer):
    def _get_samples(self, batch_inds, env=None):
        return super()._get_samples(batch_inds, env)


def test_users_buffers_work_or_are_refused_by_name(masked):
    assert (stored(masked(Ring(), replay_buffer_class=Doubling).learn(40), "rewards") == 2).all()
    with pytest.raises(ValueError, match=r"OwnSamples\._get_samples would never run"):
        masked(Ring(), replay_buffer_class=OwnSamples)
    with pytest.raises(ValueError, match="HerReplayBuffer"):
        masked(BitFlippingEnv(4), "MultiInputPolicy", replay_buffer_class=HerReplayBuffer)


def test_an_override_that_cannot_see_the_masks_is_refused():
    class Blind(OUDQN):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            return super().predict(observation, state, episode_start, deterministic)

    class Double(OUDQN):
        def train(self, gradient_steps, batch_size=100):
            self.policy.train()
            self.q_net(self.replay_buffer.sample(batch_size).observations).sum().backward()
            self.policy.optimizer.step()

    for kind, message in ((Blind, "Blind.predict takes no action_masks"), (Double, "Double.train computes its own")):
        model = kind("MlpPolicy", Ring(), buffer_size=9, learning_starts=0, use_masking=True)
        before = model.policy.parameters_to_vector()
        with pytest.raises(ValueError, match=message):
            model.learn(8)
        np.testing.assert_array_equal(model.policy.parameters_to_vector(), before)


def test_a_train_that_hands_over_now_and_then_is_accepted(algorithm):
    class Late(algorithm):
        def train(self, *args, **kwargs):
            if self.num_timesteps > 20:
                super().train(*args, **kwargs)

    model = Late("MlpPolicy", Ring(), buffer_size=99, learning_starts=0, train_freq=4, use_masking=True)
    assert model.learn(40)._n_updates > 0


@pytest.mark.parametrize("wrap", [lambda inner: inner, lambda inner: [inner], lambda inner: EveryNTimesteps(9, inner)])
def test_an_evaluation_without_masks_is_refused_before_the_first_step(masked, wrap):
    model = masked(with_method())
    with pytest.raises(ValueError, match="MaskableEvalCallback"):
        model.learn(40, wrap(EvalCallback(make_vec_env(with_method), eval_freq=10**6)))
    assert model.num_timesteps == 0


def test_the_defaults():
    assert [ScoutDQN("MlpPolicy", env(), buffer_size=9).use_masking for env in (Ring, with_method)] == [False, True]
    with pytest.warns(UserWarning, match="use_masking=True"):
        OUDQN("MlpPolicy", ActionMasker(Toy(), lambda _: [1, 1, 0]), buffer_size=9).learn(4)


@pytest.mark.parametrize("mask, message", [([0, 0, 0], "no legal action"), ([1, 1], "wrong length")])
def test_bad_masks_in_mid_episode(masked, mask, message):
    with pytest.raises(ValueError, match=message):
        masked(ActionMasker(Toy(), lambda env: mask if env.t == 5 else [1, 1, 1])).learn(8)


class Mending(OUDQN):
    def predict(self, observation, *args, **kwargs):
        actions = super().predict(observation, *args, **kwargs)[0]
        return np.where(LEGAL[observation, actions], actions, observation), None


class Choosing(OUDQN):
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        explores = not deterministic and np.random.rand() < self.exploration_rate
        return (observation + explores * np.random.randint(2, size=len(observation))) % N, None


@pytest.mark.parametrize("kind", [Mending, Choosing])
def test_a_predict_that_masks_is_obeyed_on_exploring_steps_too(kind):
    model = kind(
        "MlpPolicy", make_vec_env(Ring, 2), buffer_size=999, learning_starts=0, exploration_final_eps=0.7, seed=0
    )
    offsets = (stored(model.learn(300), "actions") - stored(model, "observations")) % N
    assert set(offsets.ravel()) == {0, 1}


def test_a_step_that_a_subclass_keeps_from_us_is_refused_before_its_stale_mask_is_used(algorithm):
    class Skipping(algorithm):
        def _store_transition(self, *args):
            if self.num_timesteps != 5:
                super()._store_transition(*args)

    model = Skipping("MlpPolicy", with_method(length=99), use_masking=True, buffer_size=99, seed=0)
    with pytest.raises(ValueError, match=r"Skipping\._store_transition did not pass"):
        model.learn(20)
    assert model.num_timesteps == 5


class Foreign:
    """Another library's vector env, whose ``get_attr`` answers to any name."""

    num_envs, observation_space, action_space = 2, Ring.observation_space, Ring.action_space

    def get_attr(self, name, indices=None):
        return [getattr(self, name, None)] * 2

    def env_method(self, name, *args, indices=None):
        return [getattr(self, name)()] * 2

    def step_async(self, actions):
        pass


class ForeignWithMasks(Foreign):
    def action_masks(self):
        return LEGAL[0]


class Adapter(VecEnvWrapper):
    def reset(self):
        return np.zeros(2, int)

    def step_wait(self):
        return self.reset(), np.ones(2), np.zeros(2, bool), [{}, {}]


class AdapterWithHasAttr(Adapter):
    has_attr = VecEnv.has_attr


@pytest.mark.parametrize(
    "adapter, inner, actions",
    [(Adapter, Foreign, 5), (AdapterWithHasAttr, Foreign, 5), (AdapterWithHasAttr, ForeignWithMasks, 2)],
)
def test_another_librarys_vector_env_trains_with_masks_only_if_it_has_them(adapter, inner, actions):
    model = ScoutDQN("MlpPolicy", adapter(inner()), buffer_size=200).learn(100)
    assert model.use_masking == (inner is ForeignWithMasks)
    assert np.unique(stored(model, "actions")).tolist() == list(range(actions))


def test_a_predict_that_explores_is_obeyed_even_if_at_first_it_has_no_choice():
    class Own(OUDQN):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            explores = not deterministic and np.random.rand() < self.exploration_rate
            return np.array([np.random.randint(2) if explores and self.num_timesteps > 20 else 0]), state

    env = Toy()
    Own("MlpPolicy", env, buffer_size=99, learning_starts=0, exploration_final_eps=1.0, seed=0).learn(99)
    assert set(env.actions) == {0, 1}


def test_a_predict_that_is_only_ever_greedy_leaves_exploring_to_the_rule():
    class Own(OUDQN):
        def predict(self, observation, state=None, episode_start=None, deterministic=False):
            return np.zeros(1, int), state

    env, settings = Toy(), {"exploration": "white", "exploration_final_eps": 1.0, "seed": 0}
    Own("MlpPolicy", env, buffer_size=99, learning_starts=0, **settings).learn(120)
    assert set(env.actions[-60:]) == {0, 1, 2}
