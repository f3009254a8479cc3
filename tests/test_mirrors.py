import functools
from unittest import mock

import gymnasium as gym
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv
from gymnasium.envs.toy_text import FrozenLakeEnv, frozen_lake

from sb3_ou_explore import FiniteEnv, QLearning, mirrors
from sb3_ou_explore.envs import inspection
from sb3_ou_explore.envs.inspection import why_no_mdp
from sb3_ou_explore.envs.worlds import ChainWorld
from sb3_ou_explore.mirrors import Mirror
from tests.helpers import python

POLE = Mirror(CartPoleEnv, "step", "get_wrapper_attr")
DISGUISED = functools.wraps(CartPoleEnv.step)(lambda *args: None)


@pytest.mark.parametrize(
    "owner, name, patch",
    [
        (CartPoleEnv, "step", DISGUISED),
        (CartPoleEnv, "step", mock.Mock()),
        (CartPoleEnv, "step", MountainCarEnv.step),
        (CartPoleEnv, "step", CartPoleEnv.reset),
        (gym.Env, "get_wrapper_attr", print),
    ],
)
def test_a_patch_is_seen_and_so_is_its_undoing(owner, name, patch):
    env = CartPoleEnv()
    with mock.patch.object(owner, name, patch):
        assert POLE.changed(env) == POLE.changed() == f"{owner.__name__}.{name}"
    assert POLE.changed(env) is None


def test_a_patch_of_one_instance_counts_for_it_alone():
    env = CartPoleEnv()
    env.step, original = print, env.step
    assert (POLE.changed(env), POLE.changed(CartPoleEnv())) == ("CartPoleEnv.step", None)
    env.step = original
    assert POLE.changed(env) is None


def test_a_subclass_counts_only_if_it_overrides():
    class Plain(CartPoleEnv):
        pass

    class Own(Plain):
        def step(self, action):
            return super().step(action)

    assert (POLE.changed(Plain()), POLE.changed(Own())) == (None, "Own.step")


def test_our_own_override_is_passed_over_but_not_what_it_calls(monkeypatch):
    watch, env = Mirror(gym.Env, "reset"), ChainWorld()
    assert watch.changed(env) is None
    monkeypatch.setattr(gym.Env, "reset", lambda self, seed: None)
    assert watch.changed(env) == "Env.reset"


def test_a_patch_before_our_import_is_seen():
    code = """
import functools
from gymnasium.envs.toy_text import TaxiEnv
step = TaxiEnv.step
TaxiEnv.step = functools.wraps(step)(lambda *args: step(*args))
from sb3_ou_explore import QLearning
print(QLearning("Taxi-v4").why_not_compiled())
"""
    assert "TaxiEnv.step is not the code" in python(code)


@pytest.mark.parametrize("version, newer", [("1.4.7", False), ("1.3.0", False), ("1.5.0a1", True), ("1.10.0", True)])
def test_which_releases_are_newer_than_the_tested(monkeypatch, version, newer):
    monkeypatch.setitem(mirrors.TESTED, "gymnasium", (1, 4))
    monkeypatch.setattr(gym, "__version__", version)
    assert mirrors.is_newer.__wrapped__("gymnasium") == newer


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_on_a_newer_release_an_env_has_to_follow_its_table(monkeypatch, name):
    monkeypatch.setattr(inspection, "is_newer", lambda _: True)
    env, original = gym.make(name), type(gym.make(name).unwrapped).step
    assert why_no_mdp(env) is None
    monkeypatch.setattr(mirrors, "_is_original", lambda *_: True)  # As if the release had written what follows.
    monkeypatch.setattr(type(env.unwrapped), "step", lambda self, action: original(self, 0))
    assert "does not follow its transition table" in why_no_mdp(env)


@pytest.mark.parametrize(
    "name, owner, method",
    [
        ("FrozenLake-v1", FrozenLakeEnv, "step"),
        ("FrozenLake-v1", FrozenLakeEnv, "reset"),
        ("FrozenLake-v1", frozen_lake, "categorical_sample"),
        ("FrozenLake-v1", gym.wrappers.OrderEnforcing, "step"),
        ("FrozenLake-v1", gym.Wrapper, "step"),
        ("FrozenLake-v1", type(gym.make("FrozenLake-v1")), "step"),
        ("ChainWorld-v0", FiniteEnv, "step"),
        ("ChainWorld-v0", gym.wrappers.PassiveEnvChecker, "reset"),
    ],
)
def test_a_patched_env_is_stepped(name, owner, method):
    agent, original, calls = QLearning(name, seed=0), getattr(owner, method), []
    assert why_no_mdp(agent.env) is None

    @functools.wraps(original)
    def counted(*args, **kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    with mock.patch.object(owner, method, counted):
        assert f"{owner.__name__}.{method} is not the code" in agent.learn(20).why_not_compiled()
    assert len(calls) >= (1 if method == "reset" else 20)
    assert agent.why_not_compiled() is None
