import warnings

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_ou_explore import GREEDY
from sb3_ou_explore.exploration import RULES, make_rule, masks
from sb3_ou_explore.exploration.explorer import Explorer
from tests.helpers import CompiledSticky, Sticky, Toy


def trace(name, epsilon, mask, n_envs=200, steps=1000):
    explorer, rows = Explorer(make_rule(name), len(mask), n_envs, seed=0), []
    for step in range(steps):
        explorer.episode_starts[:] = step % 50 == 0
        rows.append(explorer.step(epsilon, masks=np.tile(mask, (n_envs, 1)))[0])
    return np.array(rows)


@given(st.sampled_from([*RULES, Sticky, CompiledSticky]), st.integers(1, 9), st.booleans(), st.integers(0, 2**32))
def test_no_rule_takes_an_illegal_action(name, n_actions, warm_up, seed):
    explorer, rng = Explorer(make_rule(name), n_actions, 3, seed), np.random.default_rng(seed)
    for _ in range(30):
        legal = rng.random((3, n_actions)) < 0.3
        legal[range(3), rng.integers(n_actions, size=3)] = True
        actions, n_greedy = explorer.step(0.8, warm_up, legal)
        explorer.episode_starts[:] = rng.random(3) < 0.1
        assert (legal[range(3), actions] | (actions == GREEDY)).all()
        assert not (warm_up and n_greedy)


@pytest.mark.parametrize("name", ["ou", "ez", "white", CompiledSticky])
def test_legal_actions_are_equally_likely_and_epsilon_is_the_share(name):
    shares = np.bincount(trace(name, 0.6, [1, 0, 0, 0, 1, 1]).ravel() + 1) / 200_000
    assert shares == pytest.approx([0.4, 0.2, 0, 0, 0, 0.2, 0.2], abs=0.015)


@pytest.mark.parametrize("name, repeats", [(CompiledSticky, 0.98 * 0.9 + (1 - 0.98 * 0.9) / 2), ("white", 0.5)])
def test_a_stand_in_is_held_as_long_as_the_suggestion(name, repeats):
    # Sticky keeps its action 9 times in 10, and 1 step in 50 starts an episode. Else two legal actions are a coin.
    actions = trace(name, 1.0, [0] * 38 + [1, 1] if name != "white" else [0, 1, 1])
    assert np.mean(actions[1:] == actions[:-1]) == pytest.approx(repeats, abs=0.005)


def test_a_saved_explorer_goes_on_with_the_same_stand_ins():
    first, second = (Explorer(make_rule(CompiledSticky), 20, 8, seed) for seed in (0, 1))
    legal = np.tile(np.arange(20) < 5, (8, 1))
    first.step(1.0, masks=legal)
    first.episode_starts[:] = False
    first.step(1.0, masks=legal)
    second.set_state(first.get_state(), 3, stream_too=True)
    assert first.step(1.0, masks=legal)[0].tolist() == second.step(1.0, masks=legal)[0].tolist()


@pytest.mark.parametrize("legal, message", [([[1, 1]], "shape"), ([[0, 0, 0]], "no legal action")])
def test_the_explorer_refuses_masks_that_it_cannot_follow(legal, message):
    with pytest.raises(ValueError, match=message):
        Explorer(make_rule("white"), 3, 1, 0).step(1.0, masks=legal)


def test_the_method_comes_before_the_info_and_is_copied():
    own, info = np.array([True, False, True]), {"action_mask": [0, 1, 0]}
    env = gym.Wrapper(ActionMasker(Toy(), lambda _: own))
    one, many = masks.MaskReader(env, 3).read(info), masks.MaskReader(DummyVecEnv([lambda: env]), 3).read_all([info])
    own[:] = False
    assert [one.tolist()] == many.tolist() == [[True, False, True]]
    assert masks.MaskReader(env, 3).read({}, may_be_empty=True).tolist() == [False] * 3
    assert masks.MaskReader(DummyVecEnv([Toy] * 2), 3).read_all([info] * 2).tolist() == [[False, True, False]] * 2


@pytest.mark.parametrize(
    "info, message",
    [
        ({}, "use_masking=False"),
        ({"action_mask": [1, 1]}, "wrong length, 2.*3 actions"),
        ({"action_mask": None}, "wrong length"),
        ({"action_mask": [0, 0, 0]}, "no legal action"),
        ({"action_mask": [0, 1, 2]}, "other than 0 and 1"),
        ({"action_mask": [0, -np.inf, 0]}, "other than 0 and 1"),
    ],
)
def test_a_bad_mask_is_explained(info, message):
    with pytest.raises(ValueError, match=message):
        masks.MaskReader(Toy(), 3).read(info)
    with pytest.raises(ValueError, match=f"{message}|different lengths"):
        masks.MaskReader(DummyVecEnv([Toy] * 2), 3).read_all([{"action_mask": [1, 1, 1]}, info])


def test_with_masking_off_masks_get_a_notice_and_a_masking_space_is_refused():
    class Named(gym.spaces.Discrete):
        pass

    class Masking(gym.spaces.Discrete):
        def sample(self, mask=None):
            return 0

    with warnings.catch_warnings(action="error"):
        masks.check_unmasked(Toy(actions=Named(3)))
    with pytest.warns(UserWarning, match="use_masking=True"):
        masks.check_unmasked(DummyVecEnv([lambda: ActionMasker(Toy(), print)]))
    with pytest.raises(ValueError, match=r"Masking.*use_masking=True"):
        masks.check_unmasked(Toy(actions=Masking(3)))
