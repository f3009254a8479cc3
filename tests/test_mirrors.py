import functools
import importlib
import sys
from unittest import mock

import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv, frozen_lake

from sb3_ou_explore import FiniteEnv, QLearning
from sb3_ou_explore.envs.inspection import why_no_mdp
from sb3_ou_explore.envs.worlds import ChainWorld
from sb3_ou_explore.mirrors import Mirror, mirror
from tests.helpers import python

RELEASE = """
import functools

def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)
    return wrapper

class Base:
    @logged
    def step(self, x, by=1):
        total = x + by
        return {**vars(self), "text": f"{total:>{by}}"}

class Counter(Base):
    @property
    def size(self):
        return 2

    @classmethod
    def make(cls):
        return cls()
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Installs a release of a library and returns its class. The first release is on record."""

    def install(source):
        (tmp_path / "library.py").write_text(source)
        sys.modules.pop("library", None)
        return importlib.import_module("library").Counter

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(Mirror, "declared", [])
    install(RELEASE)
    recorded = set(counter_mirror().digests().items())
    monkeypatch.setattr(mirror, "known_digests", lambda: recorded)
    yield install
    del sys.modules["library"]


def counter_mirror():
    return Mirror("library:Counter", "size", "make", "step")


@pytest.mark.parametrize(
    "old, new, changed",
    [
        ("import functools", "# A licence.\n\n\nimport functools", None),
        ("by=1):", 'by: int = 1) -> dict:\n        """Add."""', None),
        ("total = x + by", "total: int\n        total: int = (\n x\n + by)  # The sum.", None),
        ("x + by", "x - by", "Base.step"),
        ("by=1", "by=1.0", "Base.step"),
        ("    @logged\n", "", "Base.step"),
        ("return 2", "return 3", "Counter.size"),
        ("def make", "def build", "Counter.make"),
        ("class Counter(Base):", "class Counter(Base):\n    def step(self, x): return x", "Counter.step"),
    ],
)
def test_a_release_counts_only_if_it_changes_the_code(library, old, new, changed):
    assert old in RELEASE
    counter = library(RELEASE.replace(old, new))()
    assert counter_mirror().changed(counter) == counter_mirror().changed() == changed


def test_the_source_file_is_not_believed_over_the_code_that_runs(library, tmp_path):
    counter = library(RELEASE.replace("x + by", "x - by"))()
    (tmp_path / "library.py").write_text(RELEASE)
    assert counter_mirror().changed(counter) == "Base.step"


def test_patches_are_seen_after_the_first_look_and_so_is_their_undoing(library):
    kind, watch = library(RELEASE), counter_mirror()
    counter, original = kind(), kind.step
    disguised = functools.wraps(original)(lambda *args: original(*args))
    for target, name, patch, changed in [
        (kind.__base__, "step", disguised, "Base.step"),
        (kind, "step", disguised, "Counter.step"),
        (kind, "step", mock.Mock(), "Counter.step"),
        (kind, "size", 2, "Counter.size"),
        (counter, "step", print, "Counter.step"),
    ]:
        assert watch.changed(counter) is None
        with mock.patch.object(target, name, patch):
            assert watch.changed(counter) == changed
    counter.step = counter.step
    assert watch.changed(counter) is None
    original.__wrapped__.__code__ = (lambda self, x, by=1: 0).__code__
    assert watch.changed(counter) == "Base.step"


def test_a_subclass_counts_only_if_it_overrides(library):
    class Plain(library(RELEASE)):
        pass

    class Own(Plain):
        def step(self, x):
            return super().step(x)

    watch = counter_mirror()
    assert (watch.changed(Plain()), watch.changed(Own())) == (None, "Own.step")


def test_our_own_override_is_passed_over_but_not_what_it_calls(monkeypatch):
    monkeypatch.setattr(Mirror, "declared", [])
    watch, env = Mirror("gymnasium.core:Env", "reset"), ChainWorld()
    assert watch.changed(env) is None
    monkeypatch.setattr(gym.Env, "reset", lambda self, seed: None)
    assert watch.changed(env) == "Env.reset"


def test_every_installed_function_is_on_record_and_a_patch_before_our_import_is_seen():
    code = """
import functools, gymnasium as gym
from gymnasium.envs.toy_text import TaxiEnv
step = TaxiEnv.step
TaxiEnv.step = functools.wraps(step)(lambda *args: step(*args))
from sb3_ou_explore.mirrors.__main__ import unrecorded
print(*(line.split()[0] for line in unrecorded()))
"""
    assert python(code).split() == ["gymnasium.envs.toy_text.taxi:TaxiEnv.step"]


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
