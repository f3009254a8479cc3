import math
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from sb3_ou_explore.envs.inspection import step_limit

UP, RIGHT, DOWN, LEFT = range(4)
AGENT = 0, 114, 178


def made(name, **kwargs):
    env = gym.make(name, **kwargs).unwrapped
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(("name", "kwargs"), [("PointMaze-v0", {}), ("PointMaze-v0", {"noise": 2}), ("SwingUp-v0", {})])
def test_gymnasiums_checker_passes_without_a_warning(name, kwargs):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(made(name, render_mode="rgb_array", **kwargs))


@pytest.mark.parametrize(
    ("name", "kwargs", "action", "limit"),
    [("PointMaze-v0", {"rows": 2}, LEFT, 200), ("PointMaze-v0", {"rows": 5}, UP, 250), ("SwingUp-v0", {}, 1, 250)],
)
def test_doing_nothing_pays_nothing_until_the_limit(name, kwargs, action, limit):
    env = made(name, **kwargs)
    steps = [env.step(action)[1:4] for _ in range(limit)]
    assert steps == [(0, False, False)] * (limit - 1) + [(0, False, True)]
    assert step_limit(env) == limit


@pytest.mark.parametrize("kwargs", [{"rows": 0}, {"rows": 13}, {"noise": 0.5}, {"noise": -1}])
def test_bad_arguments_are_named(kwargs):
    with pytest.raises(ValueError, match=next(iter(kwargs))):
        made("PointMaze-v0", **kwargs)


@pytest.mark.parametrize("name", ["PointMaze-v0", "SwingUp-v0"])
def test_a_negative_action_is_refused(name):
    with pytest.raises(ValueError, match="action=-1"):
        made(name).step(-1)


@pytest.mark.parametrize(
    ("position", "action", "moves"),
    [
        ((0.74, 0.24), UP, False),
        ((0.76, 0.24), UP, True),
        ((0.74, 0.26), DOWN, False),
        ((0.76, 0.26), DOWN, True),
        ((0.26, 0.49), UP, False),
        ((0.24, 0.49), UP, True),
        ((1.0, 0.1), RIGHT, False),
    ],
)
def test_walls_are_open_at_alternate_ends(position, action, moves):
    env = made("PointMaze-v0")
    env.position = position
    distance = math.dist(env.step(action)[0], position)
    assert 0.06 <= distance <= 0.08 if moves else distance < 1e-6


@given(st.integers(1, 12))
def test_following_the_corridor_pays_once_in_the_last_fifth(rows):
    env = made("PointMaze-v0", rows=rows)
    (x, y), reward, terminated, truncated = env.reset()[0], 0, False, False
    while not (terminated or truncated):
        assert reward == 0
        row = min(int(y * rows), rows - 1)
        at_door = row < rows - 1 and (x < 0.24 if row % 2 else x > 0.76)
        (x, y), reward, terminated, truncated, _ = env.step(UP if at_door else LEFT if row % 2 else RIGHT)
    assert (reward, terminated) == (1, True)
    assert y > 1 - 1 / rows and (0.8 < x <= 0.88 if rows % 2 else 0.12 <= x < 0.2)


def test_the_noise_is_fresh_and_standard_normal():
    env = made("PointMaze-v0", noise=3)
    noise = np.array([env.step(LEFT)[0][2:] for _ in range(3000)])
    assert noise.mean(axis=0) == pytest.approx([0, 0, 0], abs=0.06)
    assert np.cov(noise.T) == pytest.approx(np.eye(3), abs=0.08)


def test_the_pole_follows_lagranges_equations():
    def slope(_, state, force):
        _, speed, angle, spin = state
        inertia = [[1.1, 0.05 * math.cos(angle)], [0.05 * math.cos(angle), 0.1 / 3]]
        push, turn = np.linalg.solve(inertia, [force + 0.05 * spin**2 * math.sin(angle), 0.49 * math.sin(angle)])
        return speed, push, spin, turn

    env = made("SwingUp-v0")
    state = env.state
    assert state == pytest.approx((0, 0, math.pi, 0), abs=0.05)
    for action in [2] * 8 + [0] * 14 + [1] * 8:
        state = solve_ivp(slope, (0, 0.04), state, args=(10 * (action - 1),), rtol=1e-9).y[:, -1]
        x, speed, angle, spin = state
        assert env.step(action)[0] == pytest.approx([x, speed, math.cos(angle), math.sin(angle), spin], abs=0.02)


@pytest.mark.parametrize(
    ("state", "action", "reward", "terminated"),
    [
        ((0, 0, 0, 0), 1, 1, False),
        ((0, 0, 0, 0), 0, 0.9, False),
        ((0, 0, 0.43, 0), 1, 1, False),
        ((0, 0, 0.46, 0), 1, 0, False),
        ((0, 0, 0, -1.6), 1, 0, False),
        ((-1.01, 0, 0, 0), 1, 0, False),
        ((2.99, 1, 0, 0), 2, -0.1, True),
    ],
)
def test_only_a_steady_upright_pole_near_the_middle_pays(state, action, reward, terminated):
    env = made("SwingUp-v0")
    env.state = state
    assert env.step(action)[1:3] == (pytest.approx(reward), terminated)


def test_pictures_show_the_agent_where_it_is():
    maze, cart = made("PointMaze-v0", render_mode="rgb_array"), made("SwingUp-v0", render_mode="rgb_array")
    maze.position, cart.state = (0.25, 0.125), (1, 0, 0, 0)
    centres = [np.argwhere((env.render() == AGENT).all(axis=-1)).mean(axis=0) for env in (maze, cart)]
    assert centres[0] == pytest.approx([0.875 * 256, 0.25 * 256], abs=1)
    assert centres[1] == pytest.approx([0.75 * 64, 4.5 * 64], abs=1)
