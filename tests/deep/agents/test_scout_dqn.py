import copy
import inspect

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.logger import configure
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ou_explore import OUDQN, ScoutDQN
from sb3_ou_explore.deep.learners.targets import TOLERANT_UPDATES
from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.deep.replay.batch import empty_batch
from tests.helpers import Toy

MIXED = spaces.Dict(job=spaces.Discrete(3), speed=spaces.Box(5, 9, (2,)))
IMAGE = spaces.Box(0, 255, (1, 36, 36), np.uint8)


def toy(space=None, **kwargs):
    return Toy(copy.deepcopy(space), **{"length": 6, "reward": lambda action: 30.0 * action - 20} | kwargs)


def scout(env, policy=None, **kwargs):
    policy = policy or ("MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy")
    small = {"exploration": "ou", "buffer_size": 3000, "learning_starts": 20, "batch_size": 8, "seed": 0}
    return ScoutDQN(policy, env, **small | kwargs)


def values(model, observations):
    return model.q_net(model.policy.obs_to_tensor(observations)[0]).detach().numpy()


class Masked(gym.Wrapper):
    def action_masks(self):
        return np.arange(3) != self.unwrapped.t % 3


@settings(max_examples=50)
@given(data=st.data())
def test_the_compiled_and_the_torch_update_agree(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    space = pick(spaces.Box(-2, 9, (4,)), spaces.Discrete(5), spaces.Discrete(80), spaces.MultiBinary(3), MIXED)
    truncate, wrapper = pick(True, False), pick(None, Masked)
    env = make_vec_env(lambda: toy(space, truncate=truncate), pick(1, 3), wrapper_class=wrapper)
    if isinstance(space, spaces.Box) and pick(False, True):
        env = VecNormalize(env, clip_obs=1.0)
    flags = [name for name, value in Recipe._field_defaults.items() if isinstance(value, bool)]
    recipe = {name: not getattr(Recipe(), name) for name in data.draw(st.sets(st.sampled_from(flags), max_size=2))}
    policy = {
        "net_arch": data.draw(st.lists(st.sampled_from([5, 16, 67]), max_size=2)),
        "activation_fn": pick(th.nn.ReLU, th.nn.SiLU),
        "optimizer_kwargs": {"eps": 1e-4},
        "recipe": recipe | pick({}, {"clip": 1}),
    }
    options = {"max_grad_norm": pick(10, 0.01, None), "target_update_interval": pick(1, 2), "buffer_size": pick(39, 99)}
    model = scout(env, policy_kwargs=policy, **options).learn(60)
    model.env, model.replay_buffer.loops[::3] = None, True
    reference = copy.deepcopy(model)
    reference.compiled = False
    for each in (model, reference):
        np.random.seed(0)
        each.train(3, 8)
    assert model._route.engine is not None, model.why_not_compiled()
    assert reference._route.engine is None
    assert model.logger.name_to_value["train/loss"] == pytest.approx(reference.logger.name_to_value["train/loss"], 1e-4)
    th.testing.assert_close(model.policy.state_dict(), reference.policy.state_dict(), rtol=1e-5, atol=3e-6)
    np.testing.assert_array_equal(model.replay_buffer.off_policy, reference.replay_buffer.off_policy)
    th.testing.assert_close(model._learner.average.leads, reference._learner.average.leads, rtol=1e-3, atol=3e-6)
    assert model._learner.limit == reference._learner.limit
    for ours, theirs in zip(model.q_net.parameters(), reference.q_net.parameters(), strict=True):
        th.testing.assert_close(ours.grad, theirs.grad, rtol=1e-4, atol=1e-4 * theirs.grad.abs().max().item() + 1e-9)


def test_returns_stop_before_exploring_actions_at_ends_at_loops_and_at_resets():
    explored = []
    env = make_vec_env(lambda: toy(MIXED, length=9, truncate=True), 2)
    model = scout(
        env, gamma=0.5, n_steps=4, learning_starts=0, gradient_steps=0, exploration="white", exploration_final_eps=0.3
    )
    for _ in range(2):
        model.learn(30, lambda names, _: explored.append(names["self"].explored) or True)
    buffer, sampler = model.replay_buffer, model._replay.sampler(batch := empty_batch(500, 3))
    buffer.loops[4] = True
    sampler.draw(*model._replay.horizon())
    lengths = set()
    for row, (first, env) in enumerate(zip(*np.divmod(batch.firsts, 2), strict=True)):
        last = first
        while last - first < 3 and last not in (4, 14, 29) and not (buffer.dones[last, env] or explored[last + 1][env]):
            last += 1
        lengths.add(n := last - first + 1)
        assert batch.rewards[row] == buffer.rewards[first : last + 1, env] @ 0.5 ** np.arange(n)
        assert (batch.discounts[row], batch.loops[row]) == (0.5**n, last == 4)
        assert (sampler.observations()[1]["speed"][row] == buffer.next_observations["speed"][last, env]).all()
    assert lengths == {1, 2, 3, 4}


@pytest.mark.parametrize("compiled", [True, False])
def test_the_update_says_afresh_which_actions_are_off_policy(compiled):
    model = scout(toy(), learning_starts=40, learning_rate=0.0, compiled=compiled).learn(40)
    buffer = model.replay_buffer
    assert buffer.off_policy[:40].all()
    for network in (model.q_net, model.q_net_target):
        list(network.parameters())[-1].data[-1] = 1
    model._n_updates = TOLERANT_UPDATES
    model.train(2, 256)
    np.testing.assert_array_equal(buffer.off_policy[:40], buffer.actions[:40, 0] != 2)


def test_the_scaling_takes_in_a_first_reward_that_was_added_by_hand():
    model = scout(toy(reward=lambda _: 0.0)).learn(40)
    assert model.policy.scaling.unit == 1
    observation, one = np.zeros((1, 3)), np.ones(1)
    model.replay_buffer.add(observation, observation, one, 7 * one, one, [{}])
    assert model.learn(5, reset_num_timesteps=False).policy.scaling.unit == 7


def test_a_callback_may_put_in_another_buffer():
    def swap(names, _):
        if (model := names["self"]).num_timesteps == 5:
            model.replay_buffer = ReplayBuffer(99, model.observation_space, model.action_space)
        return True

    assert scout(toy()).learn(30, swap).replay_buffer.size() == 25


def test_the_scaling_is_that_of_all_the_data():
    seen = []
    model = scout(make_vec_env(lambda: toy(MIXED, length=30, reward=lambda _: -3.0), 2), gamma=1, learning_starts=999)
    model.learn(100, lambda names, _: seen.extend(names["self"]._last_obs["speed"]) or True).train(1, 8)
    recipe, scaling = model.policy.recipe, model.policy.scaling
    spread = np.maximum(np.std(seen, axis=0), recipe.range_share * np.ptp(seen, axis=0))
    scaled = scaling({"job": th.zeros(100), "speed": th.tensor(np.array(seen))})["speed"]
    np.testing.assert_allclose(scaled, (seen - np.mean(seen, axis=0)) / spread, atol=1e-5)
    assert scaling.unit == pytest.approx(0.2 * 50 * 3)  # An end in 50 steps.


@pytest.mark.parametrize("gain, offset, prize", [(1024, 0, 2**-30), (2**-30, 0, 1024), (1, 4096, 1)])
def test_units_do_not_matter(gain, offset, prize):
    def run(gain, offset, prize):
        env = gym.wrappers.TransformReward(toy(spaces.Box(0, 9, (2,), int)), lambda reward: prize * reward)
        env = gym.wrappers.TransformObservation(env, lambda x: gain * x + offset, spaces.Box(-np.inf, np.inf, (2,)))
        return values(scout(env).learn(60), gain * np.arange(10.0).reshape(5, 2) + offset) / prize

    plain = run(1, 0, 1)
    assert np.ptp(plain) > 1
    np.testing.assert_allclose(run(gain, offset, prize), plain, atol=0.05 if offset else 1e-6)


def test_it_learns_the_best_action_and_its_value_in_the_envs_units():
    model = scout(toy(truncate=True), gamma=0.5, batch_size=32, exploration_final_eps=0.5).learn(1500)
    assert model.why_not_compiled() is None
    learned = values(model, np.zeros(3))[0]
    assert learned.argmax() == 2
    assert learned[2] == pytest.approx(40 / (1 - 0.5), rel=0.05)


def test_many_envs_get_as_many_updates_as_one():
    one, many = (scout(make_vec_env(toy, n_envs), learning_starts=16).learn(64) for n_envs in (1, 16))
    assert one._n_updates == many._n_updates > 0


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    "step, field, value, message",
    [
        (30, 1, np.nan, "reward = nan"),
        (29, 0, np.array([0, -np.inf, 0]), r"observation\[\d\] = -inf|observation\[\d\] = nan"),
        (30, 0, np.array([0, np.nan, 0]), r"terminal observation\[1\] = nan"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_nan_and_infinity_are_refused_before_anything_is_touched(step, field, value, message, normalize):
    class Broken(gym.Wrapper):
        def step(self, action):
            result = list(super().step(action))
            if len(self.unwrapped.actions) == step:
                result[field] = value
                before.append(copy.deepcopy(model.policy.state_dict()))
            return tuple(result)

    before, env = [], make_vec_env(lambda: Broken(toy()))
    model = scout(VecNormalize(env) if normalize else env)
    with pytest.raises(ValueError, match=message):
        model.learn(50)
    th.testing.assert_close(model.policy.state_dict(), before[0], rtol=0, atol=0)
    assert model.replay_buffer.pos == step - 1


def test_the_scout_alone_refuses_nan_too_but_the_drop_in_does_not():
    env = gym.wrappers.TransformObservation(toy(), lambda x: np.nan * x, toy().observation_space)
    assert OUDQN("MlpPolicy", env, buffer_size=9).learn(4).num_timesteps == 4
    with pytest.raises(ValueError, match=r"Env 0 gave observation\[0\] = nan"):
        OUDQN("MlpPolicy", env, buffer_size=9, exploration="scout").learn(4)


class OwnBuffer(ReplayBuffer):
    def sample(self, batch_size, env=None):
        return super().sample(batch_size, env)


@pytest.mark.parametrize(
    "env, kwargs, message",
    [
        (BitFlippingEnv(4), {"replay_buffer_class": HerReplayBuffer}, "ScoutDQN does not work with HerReplayBuffer"),
        (toy(), {"replay_buffer_class": OwnBuffer}, "OwnBuffer.sample would never run"),
        (toy(), {"optimize_memory_usage": True}, "optimize_memory_usage"),
        (toy(), {"policy": DQN.policy_aliases["MlpPolicy"]}, "takes a ScoutPolicy"),
        (toy(), {"n_steps": 0}, "n_steps=0"),
        (toy(), {"gamma": 1.5}, "gamma=1.5"),
        (toy(), {"policy_kwargs": {"recipe": {"rms": False}}}, "the valid names are rms_norm"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(env, kwargs, message):
    with pytest.raises(ValueError, match=message):
        scout(env, **kwargs)


def test_it_takes_dqns_arguments_in_order():
    assert list(inspect.signature(ScoutDQN).parameters)[:-1] == list(inspect.signature(OUDQN).parameters)


@pytest.mark.parametrize("policy, space", [("CnnPolicy", IMAGE), (None, spaces.Dict(view=IMAGE, speed=MIXED["speed"]))])
def test_images_train_and_load(policy, space, tmp_path):
    model = scout(toy(space), policy).learn(24)
    model.save(tmp_path / "model")
    observation = space.sample()
    assert values(model, observation).any()
    np.testing.assert_array_equal(values(ScoutDQN.load(tmp_path / "model"), observation), values(model, observation))


def test_the_default_buffer_fits_in_memory():
    assert scout(toy(), buffer_size=None).buffer_size == 1_000_000
    many = toy(actions=spaces.Discrete(5000))
    assert scout(many, buffer_size=None, use_masking=True).buffer_size == 2**31 // (2 * 3 * 4 + 2 * 5000)


@pytest.mark.parametrize("dtype, is_scaled", [(np.int64, False), (np.float32, True)])
def test_a_users_extractor_gets_whole_numbers_as_they_are(dtype, is_scaled):
    class Own(FlattenExtractor):
        pass

    model = scout(toy(spaces.Box(10, 19, (2,), dtype)), policy_kwargs={"features_extractor_class": Own}).learn(21)
    assert (model.policy.scaling(th.tensor([[12, 17]])).tolist() != [[12, 17]]) == is_scaled


def test_a_resumed_run_is_the_unbroken_one(tmp_path):
    class Plain(ScoutDQN):
        recipe = Recipe(rms_norm=False)

    model = Plain("MlpPolicy", toy(), learning_starts=20, buffer_size=99, exploration="ou", reward_noise=1, seed=0)
    assert model.learn(90)._learner.average.leads[0].any()
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = ScoutDQN.load(tmp_path / "model", copy.deepcopy(model.env), force_reset=False)
    loaded.load_replay_buffer(tmp_path / "buffer")
    for each in (model, loaded):
        np.random.seed(0)
        each.learn(30, reset_num_timesteps=False)
    assert not loaded.policy.recipe.rms_norm
    assert loaded._progress.coverage.cells == model._progress.coverage.cells > 80
    th.testing.assert_close(loaded.policy.state_dict(), model.policy.state_dict(), rtol=0, atol=0)
    with pytest.raises(ValueError, match="load a model with the class that saved it"):
        OUDQN.load(tmp_path / "model")


def test_a_fresh_model_takes_its_scaling_from_a_loaded_buffer(tmp_path):
    stock = DQN("MlpPolicy", toy(reward=lambda _: 500.0), buffer_size=99).learn(40)
    stock.save_replay_buffer(tmp_path / "buffer")
    model = scout(toy())
    model.load_replay_buffer(tmp_path / "buffer")
    model.learn(0).train(1, 8)
    assert model.policy.scaling.unit == pytest.approx(0.2 * 500 * 40 / 6)  # Six ends in 40 steps.
    stock.replay_buffer.rewards[7] = np.nan
    stock.save_replay_buffer(tmp_path / "buffer")
    with pytest.raises(ValueError, match="position 7"):
        model.load_replay_buffer(tmp_path / "buffer")
    assert model.replay_buffer.rewards[7] == 500


def test_it_logs_its_progress(tmp_path):
    rewards = iter([1.0, 5.0, 2.0, 5.0])
    model = scout(toy(spaces.Discrete(1), length=1, reward=lambda _: next(rewards)))
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(4)
    logged = dict(zip(*(line.split(",") for line in (tmp_path / "progress.csv").read_text().split()), strict=True))
    assert [logged[f"rollout/{name}"] for name in ("cells_seen", "best_return", "best_return_step")] == [
        "1",
        "5.0",
        "2",
    ]


@pytest.mark.parametrize("space", [spaces.Box(100, 101, (3,)), spaces.Discrete(9), MIXED])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning")
def test_the_policy_exports_with_its_scaling(space, tmp_path):
    model = scout(toy(space)).learn(60)
    batches = [model.policy.obs_to_tensor(gym.vector.utils.batch_space(space, n).sample())[0] for n in (2, 20)]
    expected = model.q_net(batches[1]).detach()
    th.jit.trace(model.q_net, (batches[0],)).save(tmp_path / "values.pt")
    th.testing.assert_close(th.jit.load(tmp_path / "values.pt")(batches[1]), expected)
    assert th.equal(th.jit.trace(model.policy, (batches[0],))(batches[1]), expected.argmax(1))
    model.policy.save(tmp_path / "policy")
    assert th.equal(type(model.policy).load(tmp_path / "policy", "cpu").q_net(batches[1]), expected)
    if space is not MIXED:
        th.onnx.export(model.q_net, (batches[1],), tmp_path / "values.onnx", input_names=["x"], dynamo=False)
        (got,) = onnxruntime.InferenceSession(tmp_path / "values.onnx").run(None, {"x": batches[1].numpy()})
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


def test_load_takes_the_policy_kwargs_that_the_model_was_made_with_and_no_others(tmp_path):
    made_with = {"net_arch": [5], "recipe": {"rms_norm": False}}
    scout(toy(), policy_kwargs=made_with).save(tmp_path / "model")
    assert ScoutDQN.load(tmp_path / "model", policy_kwargs=made_with).policy.net_arch == [5]
    for change in ({"net_arch": [6]}, {"recipe": {"rms_norm": True}}):
        with pytest.raises(ValueError, match="differ from the saved"):
            ScoutDQN.load(tmp_path / "model", policy_kwargs=made_with | change)


def test_it_resumes_on_another_number_of_envs_with_its_scout_but_not_its_buffer(tmp_path):
    model = scout(make_vec_env(toy, 3), exploration="scout").learn(60)
    model.save(tmp_path / "model")
    model.save_replay_buffer(tmp_path / "buffer")
    loaded = ScoutDQN.load(tmp_path / "model", make_vec_env(toy, 2)).learn(20, reset_num_timesteps=False)
    assert loaded._collector.explorer.scout.graph.tries.sum() == 80
    loaded.load_replay_buffer(tmp_path / "buffer")
    with pytest.raises(ValueError, match="made for 3 envs, and the model has 2"):
        loaded.learn(2, reset_num_timesteps=False)


@pytest.mark.parametrize("updates, rate", [(0, 9e-4), (30_000, 7e-4), (10**6, 5e-4)])
def test_the_default_learning_rate_follows_the_updates_also_after_loading(updates, rate, tmp_path):
    model, fixed = scout(toy()).learn(20), scout(toy(), learning_rate=0.01).learn(20)
    model._n_updates = fixed._n_updates = updates
    model.save(tmp_path / "model")
    loaded = ScoutDQN.load(tmp_path / "model", toy()).learn(1)
    assert loaded.policy.optimizer.param_groups[0]["lr"] == pytest.approx(rate)
    assert fixed.learn(1).policy.optimizer.param_groups[0]["lr"] == 0.01
