"""A run is reused only if the same settings, code and data would make it again."""

import importlib
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium as gym
import pytest

from sb3_ou_explore import Results, run_study
from sb3_ou_explore.studies import planning, sources, spec
from tests.studies.toys import one, score

pytestmark = pytest.mark.usefixtures("no_pictures")
ENV = """
import functools, json, os, sqlite3, threading, types
import gymnasium as gym, numba, numpy as np
{}
class Env(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {{}}
    def step(self, action): return 0, float(pay(0)), True, False, {{}}
"""
#: Each pays 17, and is then edited.
HELPERS = [
    "@functools.lru_cache\ndef pay(_): return 17",
    "pay = np.vectorize(lambda _: 17)",
    "@numba.njit\ndef pay(_): return 17",
    "holder = types.SimpleNamespace(f=lambda: 17, lock=threading.Lock())\ndef pay(_): return holder.f()",
    "import torch\nT = torch.tensor([17.0])\ndef pay(_): return T[0]",
    "config = types.ModuleType('config')\nconfig.PAY = 17\ndef pay(_): return config.PAY",
    "class Pay:\n    _N = 17\n    n = property(lambda self: self._N)\ndef pay(_): return Pay().n",
    "pay = functools.partial(lambda _, k=17: k)",
    "rng, other = np.random.default_rng(17), np.random.default_rng()\ndef pay(_): return rng.random() + other.random()",
    "os.environ['TEST_PAY'] = '17'\ndef pay(_): return os.environ['TEST_PAY']",
]


def keys(env, *arms):
    study = {"agent": "q-learning", "tasks": {"t": {"env": env}}, "arms": dict(zip("abc", arms or [{}], strict=False))}
    return [entry["key"] for entry in planning.prepare(spec.build(study))[0]["cells"]]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes the user's modules."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield lambda name, text: ((tmp_path / f"{name}.py").write_text(text), importlib.invalidate_caches())
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.parametrize("helper", HELPERS)
def test_a_notebooks_key_follows_edits_and_nothing_else(helper, monkeypatch):
    def key(source):
        names = {"__name__": "__main__"}
        exec(source, names)
        return keys(names["Env"])

    monkeypatch.setenv("TEST_PAY", "")
    source = ENV.format(helper)
    assert key(source) == key("\n\n" + source) != key(source.replace("17", "500"))


def test_equal_fields_of_other_classes_are_other_settings():
    def schedules(kind):
        class Constant(kind):
            def __call__(self, _):
                return self.rate

        class Decay(kind):
            def __call__(self, remaining):
                return self.rate * remaining

        return [{"settings": {"epsilon": each(0.9)}} for each in (Constant, Decay, Constant)]

    @dataclass
    class Fields:
        rate: float

    class Row(NamedTuple):
        rate: float

    for kind in (Fields, Row):
        constant, decay, again = keys("ChainWorld-v0", *schedules(kind))
        assert constant == again != decay


def test_a_cluster_runs_the_code_that_the_key_names_or_refuses(write, tmp_path, cluster):
    options = {"verbose": False, "cluster": cluster.scheduler_address}
    (tmp_path / "there").mkdir()
    with cluster.get_client() as client:
        client.run(exec, f"import sys; sys.path.insert(0, {str(tmp_path / 'there')!r})")
    for name in ("mine", "there/mine"):
        write(name, ENV.format(HELPERS[0]))
    assert score("mine:Env", "out", options) == [17]
    write("mine", ENV.format(HELPERS[0].replace("17", "500")))
    with pytest.raises(ValueError, match=r"mine\.py has changed since it was imported"):
        one("mine:Env", "out", options)
    importlib.reload(sys.modules["mine"])
    assert "differs between this process and its worker" in one("mine:Env", "out", options).failures[0]
    # With more arms than workers, one finds the module as an earlier run has left it.
    for name in ("mine", "there/mine"):
        write(name, ENV.format("CALLS = []\ndef pay(_): return CALLS.append(0) or 500"))
    importlib.reload(sys.modules["mine"])
    arms = {str(gamma): {"settings": {"gamma": gamma}} for gamma in (0.1, 0.2, 0.3)}
    study = {"agent": "q-learning", "timesteps": 9, "evaluations": 1, "tasks": {"t": {"env": "mine:Env"}}, "arms": arms}
    results = run_study(study, seeds=1, out="out", **options)
    assert [cell.greedy.item() for cell in results.tasks["t"].values()] == [500] * 3


def test_a_value_set_in_this_process_reaches_the_runs(write, capsys, monkeypatch):
    """Though the env writes to the variable too, and only the registry leads to it."""
    start = "\n    def __init__(self):\n        global PAY\n        PAY = float(PAY)"
    write("mine", ENV.format("PAY = 1\ndef pay(_): return PAY") + start)
    monkeypatch.setitem(gym.registry, "Mine-v0", gym.envs.registration.EnvSpec("Mine-v0", "mine:Env"))
    importlib.import_module("mine").PAY = 500
    assert score(lambda: gym.make("Mine-v0"), "out", {"verbose": False, "jobs": 2}) == [500]
    assert "since mine.PAY differs" in capsys.readouterr().err


#: An import that installed code does for the user, and whose name is in no text of theirs.
RESOLVED = "import pkgutil; later = pkgutil.resolve_name('la' + 'ter'.lower())"


@pytest.mark.parametrize("statement", ["import later", RESOLVED])
def test_a_module_that_is_imported_late_counts_and_has_to_be_reloaded(statement, write):
    write("mine", ENV.format(f"def pay(_):\n    {statement}\n    return later.PAY"))
    write("later", "PAY = 1")
    assert score("mine:Env", "out") == [1]
    write("later", "PAY = 500")
    with pytest.raises(ValueError, match=r"later\.py has changed since it was imported"):
        one("mine:Env", "out")
    importlib.reload(sys.modules["later"])
    assert score("mine:Env", "out") == [500]
    assert one("mine:Env", "out").notes == ["Reused 1 of 1 runs."]


def test_a_module_under_a_computed_name_counts_though_it_was_loaded_before(write):
    write("mine", ENV.format("def pay(_): return __import__('la' + 'ter'.lower()).PAY"))
    for pay in (1, 500):
        write("later", f"PAY = {pay}")
        importlib.import_module("later")
        assert score("mine:Env", "out") == [pay]


def test_a_file_that_appears_counts(write, tmp_path):
    write("mine", ENV.format("def pay(_): return os.path.exists('bonus.flag')"))
    assert score("mine:Env", "out") == [0]
    (tmp_path / "bonus.flag").touch()
    assert score("mine:Env", "out") == [1]


@pytest.mark.parametrize(
    "reader",
    [
        "json.load(open('prices' + '.json'.lower()))",
        "sqlite3.connect('prices' + '.db'.lower()).execute('select * from t').fetchone()[0]",
        "os.listdir('prices')[0]",
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_changed_data_gets_new_runs_and_the_old_report_stays(reader, write, tmp_path):
    def with_price(price):
        (tmp_path / "prices.json").write_text(str(price))
        (tmp_path / "prices.db").unlink(missing_ok=True)
        with closing(sqlite3.connect("prices.db")) as database:
            database.execute(f"create table t as select {price}")
        next((tmp_path / "prices").iterdir()).rename(f"prices/{price}")
        results = one("mine:Env", "out", seeds=2)
        return results.tasks["t"]["a"].greedy.tolist(), results.settings["reused"], results.folder

    (tmp_path / "prices").mkdir()
    (tmp_path / "prices/0").touch()
    write("mine", ENV.format(f"def pay(_):\n    print(1, file=open('log.txt', 'a'))\n    return {reader}"))
    first, *later = map(with_price, (1, 1, 500, 500, 1))
    assert [each[:2] for each in later] == [([[1], [1]], 2), ([[500], [500]], 0), ([[500], [500]], 2), ([[1], [1]], 2)]
    assert Results(first[2]).tasks["t"]["a"].greedy.tolist() == first[0] == [[1], [1]]
    assert Results(later[1][2]).tasks["t"]["a"].greedy.tolist() == [[500], [500]]


LOADERS = {
    "lru_cache": "@functools.lru_cache\ndef pay(_): return json.load(open('prices.json'))",
    "dict": "KEPT = {}\ndef pay(_): return KEPT.get(0) or KEPT.setdefault(0, json.load(open('prices.json')))",
    "counter": "CALLS = []\ndef pay(_): return CALLS.append(0) or json.load(open('prices.json'))",
}


@pytest.mark.parametrize(
    "loader, in_a_module",
    [("lru_cache", True), ("lru_cache", False), ("dict", True), ("dict", False), ("counter", False)],
)
def test_a_users_cache_serves_no_old_data(loader, in_a_module, write, tmp_path):
    source, names = ENV.format(LOADERS[loader]), {"__name__": "__main__"}
    write("mine", source)
    exec(source, names)
    env = "mine:Env" if in_a_module else names["Env"]
    (tmp_path / "prices.json").write_text("1")
    assert score(env, "out") == [1]
    (tmp_path / "prices.json").write_text("500")
    if loader == "dict" and not in_a_module:  # No new process can start a notebook's variable afresh.
        assert "prices.json has changed and was not read again, so __main__.KEPT" in one(env, "out").failures[0]
        names["KEPT"].clear()
    assert score(env, "out") == [500]


def test_relative_imports_inside_a_function_count(write, tmp_path):
    (tmp_path / "shop").mkdir()
    write("shop/__init__", "")
    write("shop/env", ENV.format("def pay(_):\n    from . import prices\n    return prices.PAY"))
    write("shop/prices", "PAY = 1")
    prices = importlib.import_module("shop.prices")
    assert score("shop.env:Env", "out") == [1]
    prices.PAY = 500
    assert score("shop.env:Env", "out") == [500]


def test_a_release_counts_whatever_its_distribution_is_called():
    assert "" != sources.release("PIL") != sources.release("yaml") != sources.release("no_such_package")


def test_a_study_resumes_though_its_env_has_changed_a_variable(write):
    write("mine", ENV.format("SIM = {'steps': 0, 'pay': 1}\ndef pay(_):\n    SIM['steps'] += 1\n    return SIM['pay']"))
    assert [one("mine:Env", "out").settings["reused"] for _ in range(2)] == [0, 1]
    sys.modules["mine"].SIM["pay"] = 500
    assert score("mine:Env", "out") == [500]


@pytest.mark.parametrize(
    "helper",
    [
        "DB = sqlite3.connect('prices')\ndef pay(_): return DB.execute('select * from t').fetchone()[0]",
        "F = open('price')\ndef pay(_): return F.seek(0) + int(F.read())",
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_file_that_was_opened_at_import_counts(helper, write, tmp_path):
    write("mine", ENV.format(helper))
    for price, reused in [(1, 0), (1, 1), (500, 0)]:
        (tmp_path / "price").write_text(str(price))
        (tmp_path / "prices").unlink(missing_ok=True)
        with closing(sqlite3.connect("prices")) as database:
            database.execute(f"create table t as select {price}")
        sys.modules.pop("mine", None)
        results = one("mine:Env", "out")
        assert (results.tasks["t"]["a"].greedy.item(), results.settings["reused"]) == (price, reused)


def test_what_another_study_left_in_a_variable_is_part_of_the_key(write):
    start = "\n    def __init__(self, pay=None):\n        global PAY\n        PAY = pay or PAY"
    write("mine", ENV.format("PAY = 1\ndef pay(_): return PAY") + start)
    assert score("mine:Env", "out", env_kwargs={"pay": 500}) == score("mine:Env", "out") == [500]
    del sys.modules["mine"]
    assert score("mine:Env", "out") == [1]
