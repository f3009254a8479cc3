import math
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sb3_ou_explore import GREEDY, QLearning, Rule
from sb3_ou_explore.exploration import RULES, HanRule, make_rule
from sb3_ou_explore.exploration.explorer import Explorer
from sb3_ou_explore.exploration.process import cdf_below
from sb3_ou_explore.exploration.rules.ou import FIELD_NAMES
from tests.helpers import CompiledSticky, Sticky


def trace(name, epsilon, *, n_actions=3, n_envs=100, steps=20_000, episode=None, warm_up=False, **kwargs):
    explorer = Explorer(make_rule(name, kwargs), n_actions, n_envs, seed=0)
    rows = []
    for step in range(steps):
        explorer.episode_starts[:] = step % (episode or steps) == 0
        rows.append(explorer.step(epsilon, warm_up)[0])
    return np.array(rows)


@pytest.mark.parametrize("epsilon", [0.05, 0.5])
@pytest.mark.parametrize("name, episode", [("ou", None), ("ou", 5), ("white", None), ("ez", 500), ("ez", 5)])
def test_epsilon_is_the_long_run_share(name, episode, epsilon):
    actions = trace(name, epsilon, n_envs=30, steps=150_000, episode=episode)
    assert np.mean(actions != GREEDY) == pytest.approx(epsilon, rel=0.07)


@pytest.mark.parametrize("n_envs, episode", [(1, 100), (30, 5), (30, None)])
def test_epsilon_is_the_share_of_ou_with_many_actions(n_envs, episode):
    actions = trace("ou", 0.1, n_actions=18, n_envs=n_envs, steps=30_000, episode=episode)
    assert np.mean(actions != GREEDY) == pytest.approx(0.1, rel=0.07)


@pytest.mark.parametrize("episode", [20, 200, 10**6])
@pytest.mark.parametrize("name", ["ou", "ez", "white"])
def test_many_envs_follow_a_falling_epsilon_in_each_half_of_a_short_run(name, episode):
    explorer, epsilons = Explorer(make_rule(name), 3, 256, seed=0), np.interp(np.arange(390), [0, 39], [1, 0.01])
    shares = []
    for step, epsilon in enumerate(epsilons):
        explorer.episode_starts[:] = step % episode == 0
        shares.append(1 - explorer.step(epsilon)[1] / 256)
    assert np.reshape(shares, (2, -1)).mean(axis=1) == pytest.approx(epsilons.reshape(2, -1).mean(axis=1), rel=0.15)


@pytest.mark.parametrize("n_envs", [8, 256])
@pytest.mark.parametrize("name", ["ou", "ez"])
def test_many_envs_share_long_bursts_fairly(name, n_envs):
    def burst_length(explored):
        """Of the burst that an exploring step is in, on average."""
        edges = np.flatnonzero(np.diff(np.pad(explored.T, ((0, 0), (1, 1))).ravel()))
        lengths = edges[1::2] - edges[::2]
        return np.average(lengths, weights=lengths)

    one, many = (trace(name, 0.05, n_envs=n, steps=30_000, episode=100) != GREEDY for n in (1, n_envs))
    assert burst_length(many) > 0.6 * burst_length(one) > 6
    assert many[:, : n_envs // 2].mean() == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize("n_actions", [2, 5])
@pytest.mark.parametrize("name", RULES)
def test_actions_are_equally_likely(name, n_actions):
    actions = trace(name, 0.9, n_actions=n_actions, steps=5000, episode=100)
    actions = actions[actions != GREEDY]
    np.testing.assert_allclose(np.bincount(actions) / len(actions), 1 / n_actions, rtol=0.08)


@pytest.mark.parametrize("name", RULES)
def test_envs_are_independent(name):
    actions = trace(name, 0.5, n_envs=40, episode=100)
    explored = (actions != GREEDY).reshape(-1, 100, 40)
    surprises = (explored - explored.mean(axis=0)).reshape(-1, 40)  # All envs favour the same steps of an episode.
    assert np.corrcoef(surprises.T)[np.triu_indices(40, 1)].mean() == pytest.approx(0, abs=0.02)
    left, right = actions[:, :20], actions[:, 20:]
    assert np.mean((left == right)[(left != GREEDY) & (right != GREEDY)]) == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize("name", RULES)
def test_epsilon_zero_never_explores_and_warm_up_always_does(name):
    assert (trace(name, 0.0, steps=200) == GREEDY).all()
    assert (trace(name, 0.0, steps=200, warm_up=True) != GREEDY).all()


def scripted(normal, uniform=()):
    return SimpleNamespace(standard_normal=iter(normal).__next__, random=iter(uniform).__next__)


def test_ou_follows_a_hand_worked_trace():
    # Both processes decay by 0.6 a step, so x ← 0.6·x + 0.8·ξ. With ε = 0.5 a burst needs g < push.
    # An episode's start draws g and two preferences. Then each step draws for g, and in a burst for the preferences.
    rule = make_rule("ou", {"theta": -math.log(0.6), "gate_theta": -math.log(0.6)})
    state = np.array([7, 0, 0, 7, 0, 0, 1, 0, 0, 9.0, 9.0])  # The last two episodes both took 7 steps.
    for start, noise, action in [
        (True, [1.5, 1.0, -1.0, 2.5, 0.5, -0.5], 0),  # g = 2.9 < −0.5 + 3.5, and the preferences are (1, −1).
        (False, [2.45, -1.0, 1.125], 1),  # g = 3.7 < 2 + 1.75 − 0.5/30, and (−0.2, 0.3) overcomes the lead of 0.4.
        (False, [0.975, 0.4, -0.35], 1),  # g = 3 < 2 + 3.5/3 − 1/30, and (0.2, −0.1) does not.
        (False, [1.3], GREEDY),  # g = 2.84 > 2 + 3.5/4 − 1.5/30.
        (False, [-1.88], GREEDY),  # g = 0.2 > −0.5 + 3.5/5 − 1/30.
        (True, [-0.85, 5.0, 0.0, 0.0], GREEDY),  # 5 steps are not 7, and g = −0.51 > −0.5 − 0.5/30.
        (True, [-0.85, 0.0, 0.5, 0.0, 0.0, 0.0], 1),  # Now nothing is owed, and the preferences are new.
    ]:
        assert rule.step(state, 2, 0.5, start, scripted(noise)) == action
    assert state == pytest.approx([1, -0.5, -0.51, 1, 0, 1, 1, 0, -0.6 * (1 - 0.7**2), 0.0, 0.3])


def change_chance(theta, n_actions):
    """That a burst's second step changes the action, by sampling the manual's equations with NumPy."""
    first, noise = np.random.default_rng(1).standard_normal((2, 100_000, n_actions))
    second = math.exp(-theta) * first + math.sqrt(1 - math.exp(-2 * theta)) * noise
    return np.mean((second + 0.4 * (first == first.max(axis=1, keepdims=True))).argmax(axis=1) != first.argmax(axis=1))


@pytest.mark.parametrize("theta", [0.03, 0.7])
def test_ou_changes_its_first_action_as_the_bivariate_normal_law_says(theta):
    # The gap between two preferences has variance 2. It has to go from above 0 to below −0.4, or the reverse.
    first, second = trace("ou", 1.0, n_actions=2, n_envs=20_000, steps=2, theta=theta)
    gaps = stats.multivariate_normal(cov=2 * np.array([[1, -math.exp(-theta)], [-math.exp(-theta), 1]]))
    assert np.mean(first != second) == pytest.approx(2 * gaps.cdf([0, -0.4]), abs=0.007)


@pytest.mark.parametrize("n_actions, white", [(3, 0), (4, 0.7), (6, 0.7), (9, 0.7), (18, 0.7)])
def test_an_episode_of_ou_is_either_white_or_holds_its_actions(n_actions, white):
    actions = trace("ou", 1.0, n_actions=n_actions, n_envs=10_000, steps=60)
    changes = actions[1:] != actions[:-1]
    is_white = changes.mean(axis=0) > 0.4
    assert is_white.mean() == pytest.approx(white, abs=0.015)
    assert changes[:, is_white].sum() == pytest.approx((1 - 1 / n_actions) * changes[:, is_white].size, rel=0.01)
    assert changes[0, ~is_white].mean() == pytest.approx(change_chance(0.03, n_actions), rel=0.4)


def test_a_white_episode_scatters_its_steps_as_epsilon_greedy_does():
    rule, rng = make_rule("ou"), np.random.default_rng(0)
    state = rule.initial_state(6, rng)
    state[FIELD_NAMES.index("tilt")] = 1.0
    explored = np.array([rule.step(state, 6, 0.2, step % 50 == 0, rng) != GREEDY for step in range(5000)])
    assert [explored.mean(), explored[1:][explored[:-1]].mean()] == pytest.approx([0.2, 0.2], abs=0.04)


def test_an_endless_episode_draws_its_kind_again():
    actions = trace("ou", 1.0, n_actions=9, n_envs=1000, steps=2000).reshape(2, 1000, -1)
    first, second = (actions[:, 1:] != actions[:, :-1]).mean(axis=1) > 0.4
    assert np.mean(first != second) == pytest.approx(2 * 0.7 * 0.3, abs=0.05)


@pytest.mark.parametrize("early, chance", [(None, 0.7), ("white", 0.9), ("held", 0.1)])
def test_ou_comes_to_prefer_the_kind_of_episode_that_ends_early(early, chance):
    explorer, whites = Explorer(make_rule("ou"), 18, 1, seed=0), []
    for _ in range(800):
        actions = []
        for step in range(16):
            explorer.episode_starts[:] = step == 0
            actions.append(explorer.step(1.0)[0][0])
        whites.append(np.count_nonzero(np.diff(actions)) > 8)
        if early != ("white" if whites[-1] else "held"):
            explorer.step(1.0)
    assert np.mean(whites[100:]) == pytest.approx(chance, abs=0.04)


@pytest.mark.parametrize(
    "world, arguments",
    [(world, {"actions": n_actions}) for world in ("Hill-v0", "Plain-v0") for n_actions in (3, 4, 6, 9, 18)]
    + [
        ("SparseGrid-v0", {"size": 15, "diagonal": diagonal, "idle": idle})
        for diagonal, idle in [(False, 2), (True, 10)]
    ],
)
def test_ou_alone_reaches_more_goals_than_ez_with_any_number_of_actions(world, arguments):
    env = gym.make(world, **arguments)
    ou, ez = (QLearning(env, epsilon=1, exploration=rule, seed=1000).learn(300_000) for rule in ("ou", "ez"))
    assert ou.episode_returns.sum() > ez.episode_returns.sum() > 50


def test_ou_keeps_its_share_where_bursts_end_episodes():
    # Two exploring steps in a row end an episode, as on thin ice. Otherwise it ends at random after about 50 steps.
    rule, rng = make_rule("ou"), np.random.default_rng(0)
    state, age, explored = rule.initial_state(2, rng), 0, []
    for _ in range(20_000):
        explored.append(rule.step(state, 2, 0.1, age == 0, rng) != GREEDY)
        age = 0 if (age > 0 and all(explored[-2:])) or rng.random() < 0.02 else age + 1
    assert np.mean(explored) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    "version, state, expected",
    [
        (1, [4, -2, 0.5, 7, 8, 42], [4, -2, 0.5, 0, 0, 0, -1, 0, 0, 7, 8, 42]),
        (3, [4, -2, 0.5, 9, 1, 1, 1, 7, 8, 42], [4, -2, 0.5, 9, 1, 1, 1, 0, 0, 7, 8, 42]),
        (4, [4, -2, 0.5, 9, 1, 1, 7, 8, 42], [4, -2, 0.5, 9, 1, 1, -1, 0, 0, 7, 8, 42]),
        (3, [*range(12)], [*range(12)]),  # A layout of its own.
    ],
)
def test_a_subclass_of_ou_keeps_its_own_saved_numbers(version, state, expected):
    class Longer(RULES["ou"]):
        def initial_state(self, n_actions, rng):
            return np.r_[super().initial_state(n_actions, rng), 0.0]

    explorer = Explorer(Longer(), 2, 1, seed=0)
    explorer.set_state(explorer.get_state() | {"states": [state]}, version, stream_too=False)
    assert explorer.states.tolist() == [expected]
    explorer.step(1.0)
    assert explorer.states[0, -1] == expected[-1]


@given(st.floats(0.01, 0.99), st.lists(st.integers(1, 300), min_size=1, max_size=4), st.integers(0, 2**32))
def test_ou_never_strays_far_from_its_share(epsilon, lengths, seed):
    rule, rng = make_rule("ou"), np.random.default_rng(seed)
    starts = np.resize(np.concatenate([np.arange(length) == 0 for length in lengths]), 2000)
    state = rule.initial_state(2, rng)
    ahead = np.cumsum([(rule.step(state, 2, epsilon, start, rng) != GREEDY) - epsilon for start in starts])
    assert ahead.min() > -300 and ahead.max() < 300  # That many owed steps push by ten standard deviations.


@given(st.floats(-10, 10), st.floats(0, 0.999))
def test_the_shortcut_past_the_normal_cdf_changes_no_answer(x, level):
    assert cdf_below(x, level) == (stats.norm.cdf(x) < level) or stats.norm.cdf(x) == pytest.approx(level)


def test_han_follows_a_hand_worked_trace():
    # With θ = 0.5, h ← h/2 + ξ.
    rule, rng = HanRule(theta=0.5), scripted([0.2, -0.3, 1.1, -0.4, -0.55])
    state = rule.initial_state(2, None)
    for h, action in [(0.2, 1), (-0.2, 0), (1.0, GREEDY), (0.1, 1), (-0.5, GREEDY)]:
        assert rule.step(state, 2, 0.25, True, rng) == action
        assert state[0] == pytest.approx(h)


@pytest.mark.parametrize("epsilon, share", [(0.1, 0.0787), (1.0, 0.6766)])
def test_hans_epsilon_is_a_threshold(epsilon, share):
    assert np.mean(trace("han", epsilon, steps=5000) != GREEDY) == pytest.approx(share, rel=0.02)


def test_ez_burst_lengths_follow_the_truncated_zeta_law():
    # Among a million actions, a change of action marks a new burst.
    actions = trace("ez", 1.0, n_actions=10**6, n_envs=1, steps=60_000, max_duration=4).ravel()
    lengths = np.diff(np.flatnonzero(np.diff(actions)))
    np.testing.assert_allclose(
        np.bincount(lengths)[1:] / len(lengths), stats.zipfian.pmf([1, 2, 3, 4], 2, 4), atol=0.01
    )


def test_ez_goes_on_with_a_burst_saved_in_format_2():
    explorer = Explorer(make_rule("ez"), 1000, 2, seed=0)
    states = [[700, 5, 1.0, 1, 5], [900, 5, 1.0, 1, 5]]  # Each has held its action for 5 steps, with more to come.
    saved = {"rule": "EZRule", "states": states, "episode_starts": [False] * 2, "counts": [10] * 4}
    explorer.set_state(saved, 2, stream_too=False)
    assert explorer.step(0.01)[0].tolist() == [700, 900]


def test_ez_as_published_starts_bursts_at_rate_epsilon():
    length = stats.zipfian.mean(2, 50)
    share = np.mean(trace("ez", 0.1, steps=5000, max_duration=50, match_share=False) != GREEDY)
    assert share == pytest.approx(0.1 * length / (0.1 * length + 0.9), rel=0.03)


@given(st.sampled_from([*RULES, CompiledSticky]), st.integers(1, 9), st.floats(0, 1), st.integers(0, 2**32))
def test_compiled_and_plain_rules_agree(name, n_actions, epsilon, seed):
    compiled, plain = (Explorer(make_rule(name), n_actions, 1, seed) for _ in range(2))
    for step in range(100):
        compiled.episode_starts[:] = start = step % 7 == 0
        assert compiled.step(epsilon)[0][0] == plain.rule.step(plain.states[0], n_actions, epsilon, start, plain.rng)


def test_a_users_rule_runs_plain_with_its_arguments():
    actions = trace(Sticky, 1.0, n_actions=2, n_envs=2, steps=5000, keep=0.8)
    assert np.mean(actions[1:] == actions[:-1]) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("answer", [3, -2, 0.5])
def test_a_rule_that_answers_out_of_range_is_stopped(answer):
    class Broken(Rule):
        def step(self, *_):
            return answer

    with pytest.raises(ValueError, match="must return GREEDY or an action"):
        trace(Broken, 1.0)


@pytest.mark.parametrize(
    "name, kwargs, message",
    [
        ("pink", None, 'exploration=.pink. is unknown; choose "ou", "han", "white", "ez"'),
        (dict, None, "subclass of Rule"),
        ("ou", {"thetta": 0.1}, "'thetta'.*valid names are theta, gate_theta"),
        ("white", {"theta": 0.1}, "takes none"),
        ("ou", 0.1, "pass a dict"),
        ("ou", {"theta": 0}, "theta=0"),
        ("ou", {"gate_theta": math.nan}, "gate_theta=nan"),
        ("han", {"theta": 2}, "below 2"),
        ("ez", {"max_duration": 0}, "max_duration=0"),
        ("ez", {"match_share": "false"}, "True or False"),
    ],
)
def test_bad_rules_are_refused(name, kwargs, message):
    with pytest.raises(ValueError, match=message):
        make_rule(name, kwargs)


def test_a_subclass_of_a_built_in_rule_is_not_compiled_unasked():
    class Short(RULES["ou"]):
        def initial_state(self, n_actions, rng):
            return np.zeros(3)

    class ShortCompiled(Short):
        compiled = True

    assert not Short.compiled
    for rule in (Short, ShortCompiled):
        with pytest.raises(IndexError):
            trace(rule, 1.0, steps=1)
