"""What is plainly the same is reused. The user's own code and data are reused only when asked."""

import importlib
import sys
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

from sb3_ou_explore import Results, run_study
from sb3_ou_explore.cli import main
from sb3_ou_explore.studies.plan import keys, spec, versions
from sb3_ou_explore.studies.run import preparing, training, workers
from tests.helpers import Sticky, Toy
from tests.studies.toys import QUIET, one, score

pytestmark = pytest.mark.usefixtures("no_pictures")
RESUME = QUIET | {"resume": True}
ENV = """
import gymnasium as gym
class Env(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, float(open("price").read()), True, False, {}
"""


@dataclass
class Constant:
    rate: float

    def __call__(self, _):
        return self.rate


@pytest.fixture
def price(tmp_path, monkeypatch):
    """The file whose number ``mine:Env`` pays."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(ENV)
    (tmp_path / "price").write_text("1")
    importlib.invalidate_caches()
    yield tmp_path / "price"
    sys.modules.pop("mine", None)


def prepared(env="FrozenLake-v1", **task):
    study = {"agent": "q-learning", "tasks": {"t": {"env": env, **task}}, "arms": {"a": {}}}
    ((key, setup),) = preparing.prepare(spec.build(study))[1].items()
    return key, setup.own


def test_own_runs_are_counted_left_alone_and_kept_only_when_asked(price, capsys):
    first = one("mine:Env", "out", seeds=2)
    price.write_text("500")
    second = one("mine:Env", "out", {"jobs": 1}, seeds=2)
    assert second.tasks["t"]["a"].greedy.tolist() == [[500]] * 2
    assert Results(first.folder).tasks["t"]["a"].greedy.tolist() == [[1]] * 2
    for text in (capsys.readouterr().err, second.notes[1]):
        assert "not reused: 2, since mine:Env is your own" in text
    price.write_text("7")
    assert score("mine:Env", "out", RESUME, seeds=3) == [500, 500, 7]


@pytest.mark.parametrize("finished, scores", [(1, [500, 7]), (0, [1, 1])])
def test_resuming_takes_the_latest_attempt_that_finished_a_run_and_no_other(finished, scores, price, monkeypatch):
    def study(**options):
        table = {"agent": "q-learning", "timesteps": 5, "tasks": {"t": {"env": "mine:Env"}}, "arms": {"a": {}, "b": {}}}
        return [arm.greedy[0, -1] for arm in run_study(table, seeds=1, out="out", **options).tasks["t"].values()]

    def stopping(*args, real=training.run, calls=iter(range(finished))):  # noqa: B008
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return real(*args)

    study(**QUIET)
    price.write_text("500")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "run", stopping)
        study(**QUIET)
    price.write_text("7")
    assert study(**RESUME) == scores


def test_the_command_resumes(price, capsys):
    command = "compare mine:Env --agent q-learning --seeds 1 --timesteps 5 --jobs 1"
    for more, reused in [("", 0), (" --resume", 5)]:
        assert main((command + more).split()) == 0
        assert f"Reused {reused} of 5 runs." in capsys.readouterr().out


@pytest.mark.parametrize(
    "task, own",
    [
        ({}, None),
        ({"env": FrozenLakeEnv, "wrappers": ["gymnasium.wrappers:TimeLimit(max_episode_steps=5)"]}, None),
        ({"env": "minigrid:MiniGrid-Empty-5x5-v0", "agent": "A2C"}, None),
        ({"env": "tests.studies.toys:Fragile-v0"}, "Fragile"),
        ({"env": lambda: gym.make("FrozenLake-v1")}, "<lambda>"),
        ({"wrappers": [lambda env: env]}, "<lambda>"),
        ({"settings": {"exploration": Sticky}}, "Sticky"),
        ({"settings": {"epsilon": Constant(0.5)}}, "Constant"),
        ({"env_kwargs": {"desc": ["SG"], "map_name": "price"}}, "price"),
        ({"env_kwargs": {"desc": ["SG"], "map_name": "."}}, "."),
    ],
)
def test_what_is_the_users_own(task, own, price):
    found = prepared(**task)[1]
    assert found is None if own is None else found.endswith(own)


def test_an_installed_env_with_a_patch_is_the_users_own(monkeypatch):
    monkeypatch.setattr(FrozenLakeEnv, "render", lambda self: None)
    assert prepared()[1].endswith("FrozenLakeEnv")


@pytest.mark.parametrize(
    "task",
    [
        lambda n: {"env": lambda: Toy(gym.spaces.Discrete(2), length=n)},
        lambda n: {"env": lambda n=n: Toy(gym.spaces.Discrete(2), length=n)},
        lambda n: {"env": partial(gym.make, "ChainWorld-v0", max_episode_steps=n)},
        lambda n: {"settings": {"epsilon": Constant(1 / n)}},
    ],
)
def test_the_turns_of_a_loop_have_their_own_keys(task):
    assert prepared(**task(5)) == prepared(**task(5)) != prepared(**task(7))


def test_two_lambdas_in_one_study_are_two_arms():
    longer, shorter = (lambda env: gym.wrappers.TimeLimit(env, 2)), (lambda env: gym.wrappers.TimeLimit(env, 1))
    tasks = {"t": {"env": "CliffWalking-v1", "timesteps": 4, "evaluations": 1}}
    study = {"agent": "q-learning", "tasks": tasks, "arms": {"a": {"wrappers": [longer]}, "b": {"wrappers": [shorter]}}}
    assert len({entry["key"] for entry in preparing.prepare(spec.build(study))[0]["cells"]}) == 2


@pytest.mark.parametrize("name", ["gymnasium", "source"])
def test_other_versions_get_other_keys_and_a_worker_refuses_them(name, monkeypatch):
    study = {"agent": "q-learning", "tasks": {"t": {"env": "ChainWorld-v0"}}, "arms": {"a": {}}}
    ((key, setup),) = preparing.prepare(spec.build(study))[1].items()
    pickled, other = setup.pickled, versions.versions() | {name: "other"}
    for module in (keys, workers):
        monkeypatch.setattr(module, "versions", lambda: other)
    workers._unpickled.cache_clear()
    assert key not in preparing.prepare(spec.build(study))[1]
    assert workers.call_pickled(print, pickled) == (f"{name} differs between this process and its worker", True)


def test_a_release_counts_whatever_its_distribution_is_called():
    importlib.import_module("yaml")
    assert None is not versions.release("PIL") != versions.release("yaml") is not None
    assert versions.release("no_such_package") is None
