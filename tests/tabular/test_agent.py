import _thread
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_ou_explore import UCBQ, FiniteEnv, FiniteMDP, QLearning, RewardNoise
from sb3_ou_explore.tabular.states import States
from tests.helpers import CompiledSticky, Sticky, Toy, python

AGENTS = [
    *((QLearning, {"exploration": rule}) for rule in ("ou", "han", "white", "ez", CompiledSticky)),
    (QLearning, {"reward_noise": 0.5, "epsilon": lambda remaining: remaining}),
    (UCBQ, {}),
    (UCBQ, {"horizon": 12, "epsilon": 0.1, "reward_noise": 1.0}),
]


@pytest.mark.parametrize("name", ["ChainWorld-v0", "RiverSwim-v0", "FrozenLake-v1", "Taxi-v4"])
@pytest.mark.parametrize("agent_class, kwargs", AGENTS)
def test_the_compiled_route_and_env_step_agree_exactly(agent_class, kwargs, name):
    compiled, stepping = (agent_class(env, seed=1, **kwargs).learn(2000) for env in (name, gym.Wrapper(gym.make(name))))
    assert compiled.why_not_compiled() is None
    assert "Wrapper" in stepping.why_not_compiled()
    np.testing.assert_array_equal(compiled.q_table, stepping.q_table)
    np.testing.assert_array_equal(compiled.episode_returns, stepping.episode_returns)


def test_a_users_plain_rule_gives_what_its_compiled_form_does():
    plain, compiled = (QLearning("Taxi-v4", exploration=rule, seed=0).learn(1000) for rule in (Sticky, CompiledSticky))
    assert "compiled = True" in plain.why_not_compiled()
    np.testing.assert_array_equal(plain.q_table, compiled.q_table)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
@given(st.integers(0, 300))
def test_a_split_run_equals_an_unbroken_one(wrap, first):
    whole, split = (QLearning(wrap(gym.make("RiverSwim-v0")), epsilon=0.5, reward_noise=1, seed=0) for _ in range(2))
    split.learn(first).predict([0, 1, 2])
    np.testing.assert_array_equal(whole.learn(300).q_table, split.learn(300 - first, reset_num_timesteps=False).q_table)
    assert split.num_timesteps == 300


def test_learning_by_episodes_logs_what_monitor_does():
    env = Monitor(gym.make("ChainWorld-v0"))
    agent = QLearning(env, seed=0).learn(total_episodes=1500)
    assert agent.episode_returns.tolist() == env.get_episode_rewards()
    assert agent.episode_lengths.tolist() == env.get_episode_lengths()
    assert len(agent.episode_returns) == 1500


def test_schedule_callback_and_progress_bar(capsys):
    seen = []

    def callback(agent):
        seen.append((agent.num_timesteps, agent.exploration_rate))
        return len(seen) < 3 and None

    agent = QLearning("Taxi-v4", epsilon=lambda remaining: remaining / 2, exploration="white", seed=0)
    agent.learn(100_000, callback, callback_at=25_000, progress_bar=True)
    np.testing.assert_allclose(seen, [(25_000, 0.375), (50_000, 0.25), (75_000, 0.125)], atol=0.001)
    assert agent.explored_share == pytest.approx(0.3125, abs=0.01)
    assert "75%" in capsys.readouterr().err


def test_an_episode_that_never_ends_cannot_hang_learning():
    with pytest.raises(ValueError, match="TimeLimit"):
        QLearning(FiniteEnv(FiniteMDP([[[0]]], 1, 0), step_limit=None)).learn(total_episodes=1)
    assert len(QLearning("CliffWalking-v1", epsilon=0).learn(total_episodes=50).episode_returns) == 50


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_ctrl_c_keeps_what_was_learned(wrap):
    agent = UCBQ(wrap(gym.make("ChainWorld-v0")), seed=0).learn(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts background jobs with it ignored.
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**12)
    assert agent.predict(3, deterministic=True)[0] == 1
    assert agent.learn(10).num_timesteps == 10


def test_spaces_that_do_not_start_at_zero():
    env = Toy(spaces.Discrete(2, start=5), spaces.Discrete(3, start=-1), reward=lambda action: float(action == -1))
    agent = QLearning(env, gamma=0, epsilon=1.0, seed=0).learn(1000)
    assert agent.predict([5, 6], deterministic=True)[0].tolist() == [-1, -1]


def test_blackjack():
    agent = QLearning("Blackjack-v1", seed=0).learn(500)
    assert agent.q_table.shape == (704, 2)
    agent.q_table[14 * 22 + 10 * 2] = 0, 9
    assert agent.predict((14, 10, 0), deterministic=True) == (1, None)
    assert agent.predict([(14, 10, 0), (0, 0, 0)], deterministic=True)[0].tolist() == [1, 0]
    agent.q_table[:] = 0, 1  # To hit every time is to go bust every time.
    assert evaluate_policy(agent, Monitor(gym.make("Blackjack-v1")), 30) == (-1, 0)


LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    st.lists(st.integers(1, 4), min_size=1, max_size=3).map(lambda n: spaces.MultiDiscrete(n, start=n)),
    st.builds(spaces.Box, st.integers(-3, 0), st.integers(0, 2), st.sampled_from([(), (1,), (2, 2)]), st.just(np.int8)),
    st.just(spaces.Box(0, 255, (1,), np.uint8)),
)
PARTS = st.lists(LEAVES, min_size=1, max_size=3)


@given(LEAVES | PARTS.map(spaces.Tuple) | PARTS.map(lambda parts: spaces.Dict(dict(zip("abc", parts, strict=False)))))
def test_state_numbers_are_one_to_one_and_the_same_in_a_batch(space):
    space.seed(0)
    states, samples = States.of(space), [space.sample() for _ in range(30)]
    numbers = [states.number(sample) for sample in samples]
    assert numbers == states.numbers(samples).tolist() == [states.numbers(sample) for sample in samples]
    batch = concatenate(space, samples, create_empty_array(space, len(samples)))
    assert states.numbers(batch).tolist() == numbers
    assert all(0 <= number < states.count for number in numbers)
    assert len(set(numbers)) == len({spaces.flatten(space, sample).tobytes() for sample in samples})


def test_a_dict_with_an_integer_box_is_learned_saved_and_evaluated(tmp_path):
    class Match(Toy):
        """Pays for the action that the observation, which is changed in place, spells out."""

        def reset(self, **_):
            self.t, self.seen = 0, {"grid": np.array([-1, 5]), "turn": 0}
            return self.seen, {}

        def step(self, action):
            self.t, reward = self.t + 1, float(action == self.seen["grid"][0] + 1 + self.seen["turn"])
            self.seen["grid"][0], self.seen["turn"] = self.t % 2 - 1, self.t // 2 % 2
            return self.seen, reward, self.t == 4, False, {}

    space = spaces.Dict(grid=spaces.Box(np.array([-1, 5]), np.array([0, 7]), dtype=int), turn=spaces.Discrete(2))
    QLearning(Match(space), epsilon=0.5, seed=0).learn(2000).save(tmp_path / "agent")
    agent = QLearning.load(tmp_path / "agent", Match(space))
    assert agent.q_table.shape == (2 * 3 * 2, 3)
    assert evaluate_policy(agent, Monitor(Match(space)), 2) == (4, 0)


def test_a_prediction_can_go_straight_into_step():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    agent = UCBQ(env)
    agent.q_table[0, 1] = 9  # Down.
    action, _ = agent.predict(env.reset()[0])
    assert type(action) is int
    assert env.step(action)[0] == 4


def test_evaluate_policy_follows_a_step_indexed_table():
    agent = UCBQ("ChainWorld-v0", horizon=5)
    agent.q_table[0, :, 0] = agent.q_table[1:, :, 1] = 9  # One step left, then right.
    assert evaluate_policy(agent, Monitor(gym.make("ChainWorld-v0")), 3, return_episode_rewards=True) == (
        [4] * 3,
        [5] * 3,
    )


@pytest.mark.parametrize("agent_class", [QLearning, UCBQ])
@pytest.mark.parametrize(
    "observation, reward, message", [(0, np.nan, "NaN"), (7, 9.0, "outside"), (0.5, 9.0, "outside")]
)
def test_a_bad_step_leaves_the_table_as_it_was(agent_class, observation, reward, message):
    env = Toy(spaces.Discrete(2), reward=float)
    agent = agent_class(env).learn(50)
    before, env.step = agent.q_table.copy(), lambda _: (observation, reward, False, False, {})
    with pytest.raises(ValueError, match=message):
        agent.learn(5)
    np.testing.assert_array_equal(agent.q_table, before)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: QLearning("CartPole-v1"), "Discretize"),
        (lambda: QLearning(Toy(spaces.Discrete(2), spaces.MultiDiscrete([2, 3]))), "Discrete action space"),
        (lambda: QLearning(Toy(spaces.MultiBinary(70))), "3,541,774,862,152,233,910,272 entries"),
        (lambda: QLearning(Toy(spaces.Box(0, 255, (84, 84), np.uint8))), "more than 1e30 entries"),
        (lambda: QLearning(Toy(spaces.Dict(a=spaces.Discrete(2)))).predict({"b": 0}), "outside"),
        (lambda: QLearning("Taxi-v4", use_masking="no"), "use_masking='no'"),
        (lambda: UCBQ("Taxi-v4", horizon=10**6), "3,000,000,000 entries"),
        (lambda: UCBQ("Taxi-v4", gamma=1), "needs a horizon"),
        (lambda: UCBQ("Taxi-v4", c=-1), "c=-1"),
        (lambda: QLearning("Taxi-v4", epsilon=lambda _: 2), r"epsilon\(1\)=2"),
        (lambda: QLearning("Taxi-v4", ties="last"), "ties='last'"),
        (lambda: QLearning("Taxi-v4", reward_noise=-1), "reward_noise=-1"),
        (lambda: QLearning("Taxi-v4").predict(-1), "outside"),
        (lambda: QLearning("Taxi-v4").set_env("FrozenLake-v1"), "not the agent's"),
        (lambda: QLearning("Taxi-v4").learn(5, total_episodes=5), "one of them"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_tabular_agents_load_without_torch():
    code = "import sys, sb3_ou_explore as s; s.UCBQ('ChainWorld-v0').learn(10); print('torch' in sys.modules)"
    assert python(code).strip() == "False"


def test_a_wrappers_noise_stays_out_of_the_returns_and_the_cap():
    agent = UCBQ(RewardNoise(gym.make("FrozenLake-v1"), 5.0), seed=0).learn(2000)
    assert set(agent.episode_returns) <= {0, 1}
    assert agent.value_cap == 3
    assert agent.q_table.min() < 0


def test_a_callback_may_change_the_env_and_the_settings():
    first, second = Toy(spaces.Discrete(2)), Toy(spaces.Discrete(2))

    def change(agent):
        agent.set_env(second)
        agent.epsilon = 0

    agent = QLearning(first, epsilon=1).learn(100, change, callback_at=[30])
    assert (len(first.actions), len(second.actions), agent.explored_share) == (30, 70, 0.3)


def edit_table(agent):
    agent.env.unwrapped.P[0][0][0] = 1 / 3, 1, 7.0, True


@pytest.mark.parametrize(
    "name, change",
    [
        ("RiverSwim-v0", lambda agent: setattr(agent.env.unwrapped, "step_limit", 5)),
        ("RiverSwim-v0", lambda agent: setattr(agent.env.unwrapped, "mdp", FiniteMDP(np.zeros((6, 2, 1)), 1, 3))),
        ("Taxi-v4", lambda agent: agent.env.set_wrapper_attr("_max_episode_steps", 3)),
        ("FrozenLake-v1", edit_table),
        ("RiverSwim-v0", lambda agent: setattr(agent, "exploration_kwargs", {"theta": 2})),
        ("RiverSwim-v0", lambda agent: agent.exploration_kwargs.update(theta=2)),
        ("RiverSwim-v0", lambda agent: vars(agent).update(exploration="white", exploration_kwargs=None)),
        ("RiverSwim-v0", lambda agent: setattr(agent.epsilon, "level", 0.9)),
        ("RiverSwim-v0", lambda agent: setattr(agent, "gamma", 0.5)),
    ],
)
def test_what_a_callback_changes_takes_effect_on_both_routes(name, change):
    def table(env, callback):
        def epsilon(_):
            return epsilon.level

        epsilon.level = 0.5
        agent = QLearning(env, epsilon=epsilon, exploration_kwargs={"theta": 0.01}, seed=0)
        return agent.learn(600, callback, callback_at=[200]).q_table.tolist()

    assert table(name, None) != table(name, change) == table(gym.Wrapper(gym.make(name)), change)


def test_a_callback_that_patches_the_env_moves_training_to_its_step():
    def patch(agent):
        agent.env.unwrapped.step = lambda _: (0, 9.0, True, False, {})

    agent = QLearning("RiverSwim-v0", seed=0).learn(10, patch, callback_at=[7])
    assert agent.episode_returns.tolist() == [9, 9, 9]


def test_a_callback_may_set_ucbs_cap():
    assert UCBQ("ChainWorld-v0").learn(500, lambda a: setattr(a, "max_value", 2), callback_at=[1]).value_cap == 2


@pytest.mark.parametrize("name", ["horizon", "seed", "exploration_rate"])
def test_what_a_callback_cannot_change_is_refused(name):
    with pytest.raises(ValueError, match=name):
        UCBQ("ChainWorld-v0").learn(10, lambda agent: setattr(agent, name, 1), callback_at=5)


def test_agents_made_from_one_dict_keep_their_own_arguments():
    kwargs = {"theta": 0.1}
    agent = QLearning("ChainWorld-v0", exploration_kwargs=kwargs)
    kwargs["theta"] = 0.2
    assert agent.exploration_kwargs == {"theta": 0.1}
