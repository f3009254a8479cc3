import numpy as np
import pytest
from gymnasium import spaces

from sb3_ou_explore.exploration import make_rule
from sb3_ou_explore.exploration.explorer import Explorer


def outings(epsilon, length, n_envs=1, steps=30_000, n_states=1, n_rewards=1, **kwargs):
    """Which envs were on an outing at each step of a walk through ``n_states`` states."""
    explorer = Explorer(make_rule("scout", kwargs), 2, n_envs, 0, spaces.Discrete(n_states))
    rows, never, states = [], np.zeros(n_envs, bool), np.arange(steps + n_envs).reshape(-1, n_envs) % n_states
    for step in range(steps // n_envs):
        explorer.episode_starts[:] = step % length == 0
        actions, _ = explorer.step(epsilon, observations=states[step])
        explorer.scout.take_note(None, actions.clip(0), step % n_rewards, states[step + 1], never, never)
        rows.append(explorer.scout.is_out.copy())
    return np.array(rows)


@pytest.mark.parametrize("length, n_envs", [(1, 1), (50, 1), (10**9, 1), (50, 16), (10**9, 16), (200, 200)])
def test_with_nothing_to_find_epsilon_is_the_share(length, n_envs):
    out = outings(0.3, length, n_envs, steps=40_000)
    assert out[len(out) // 4 :].mean() == pytest.approx(0.3, abs=0.04)


def test_discoveries_raise_the_share_to_its_limit():
    assert outings(0.05, 50, steps=10_000, n_states=10**5, max_share=0.7).mean() == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("n_rewards, trust, share", [(4, True, 0.8), (5, True, 0.2), (5, False, 0.8)])
def test_a_reward_of_many_values_keeps_the_share_at_epsilon(n_rewards, trust, share):
    out = outings(0.2, 50, steps=12_000, n_states=10**5, n_rewards=n_rewards, trust_shaping=trust)
    assert out[7000:].mean() == pytest.approx(share, abs=0.02)


def test_outings_are_whole_episodes():
    assert set(outings(0.3, 100, steps=5000).reshape(-1, 100).mean(axis=1)) == {0, 1}


def test_an_endless_episode_is_handed_over_in_long_stretches():
    # The debt swings by 2 × 1.5 × 500 steps, at half a step a step.
    changes = np.flatnonzero(np.diff(outings(0.5, 10**9, steps=12_000, eagerness=0).ravel()))
    assert np.diff(changes).tolist() == pytest.approx([3000] * 3, abs=5)


def test_epsilon_zero_never_scouts():
    assert not outings(0.0, 10, steps=300, n_states=300).any()
