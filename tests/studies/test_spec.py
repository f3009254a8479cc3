import pytest

from sb3_ou_explore.studies import runner, spec
from sb3_ou_explore.studies.fingerprint import describe

STUDY = """seeds = 2
timesteps = 1e3
settings = { gamma = 0.5, policy_kwargs = { net_arch = [8] } }
[tasks."größe"]
env = "CartPole-v1"
settings = { gamma = 0.6, batch_size = 4 }
[arms.a]
settings = { batch_size = 5, policy_kwargs = { activation_fn = "torch.nn:Tanh" } }
"""


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_arms_override_tasks_which_override_the_study(encoding, newline, tmp_path):
    (tmp_path / "mine.toml").write_text(STUDY, encoding, newline=newline)
    study = spec.build(spec.read(tmp_path / "mine.toml"))
    cell = study.cells["größe", "a"]
    assert (study.name, study.seeds, cell.timesteps) == ("mine", range(2), 1000)
    assert (cell.settings["gamma"], cell.settings["batch_size"], cell.settings["learning_rate"]) == (0.6, 5, 1e-3)
    assert cell.settings["policy_kwargs"] == {"net_arch": [8], "activation_fn": "torch.nn:Tanh"}


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("seeds", "seed", "'seed'.*did you mean 'seeds'"),
        ("seeds = 2", "seeds = 1e6", "limit of 100,000"),
        ("seeds = 2", "seeds = ", "not valid TOML.*line 1"),
        ("seeds = 2", "seeds =\xa02", r"line 1.*seeds =\\xa02"),
        ("env =", "envv =", "'envv'"),
        ("[arms.a]", "[[arms]]", "no valid arms"),
        ("[arms.a]", '[arms."a\\nb"]', "visible characters"),
        ("gamma = 0.6", "seed = 1", "use seeds"),
        ("seeds = 2", "episodes = 2", "keep one"),
        ("gamma = 0.6", "gama = 0.6", "did you mean 'gamma'"),
        ("gamma = 0.6", "gamma = '0.6'", "gamma='0.6'"),
        ("batch_size = 5", "batch_size = 0", "batch_size=0"),
        ("CartPole-v1", "CartPol-v1", "CartPol"),
        ('"CartPole-v1"', '"FrozenLake-v1"\nenv_kwargs = { map_name = "9x9" }', "KeyError"),
        ("batch_size = 5", "train_freq = [0, 'step']", "train_freq=0"),
        ("CartPole-v1", "Pendulum-v1", "Discrete action space"),
        ("torch.nn:Tanh", "torch.nn:Tan", "Tan"),
        ("seeds = 2", "wrappers = ['gymnasium.wrappers:TimeLimit(5']", "module:Class"),
    ],
)
def test_mistakes_are_named_before_training(old, new, message, tmp_path):
    (tmp_path / "mine.toml").write_text(STUDY.replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=message):
        runner.prepare(spec.build(spec.read(tmp_path / "mine.toml")))


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "mine.toml").write_text(STUDY, "utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        spec.read(tmp_path / "mine.toml")


@pytest.mark.parametrize("name", sorted(spec.builtin_studies().keys() - {"han-noise"}))
def test_every_built_in_study_builds_distinct_cells(name):
    settings, cells = runner.prepare(spec.build(spec.read(name)))
    assert len(cells) == len(settings["cells"]) > 1


def test_the_fingerprint_follows_a_users_code_and_the_values_it_uses():
    def fingerprint(source):
        names = {"__name__": "users_script"}
        exec(source, names)
        return describe(names["make"])

    source = """import numpy, types
N, config, rng = 5, types.ModuleType("config"), numpy.random.default_rng()
config.PAY = 6
class Env:
    _BONUS = 7
    def step(self): return 1, config.PAY, rng
def make(k=2): return Env(), N, k, 3
"""
    edits = [source.replace(digit, "9") for digit in "567123"]
    assert fingerprint(source) == fingerprint("\n\n" + source)
    assert len({fingerprint(each) for each in [source, *edits]}) == 7


def test_all_arms_of_a_task_share_its_threshold_and_wrappers_add_up():
    noise = "sb3_ou_explore:RewardNoise"
    arms, tasks = {"plain": {}, "noisy": {"wrappers": [noise]}}, {"taxi": {"env": "Taxi-v4"}}
    settings, _ = runner.prepare(spec.build({"agent": "ucbq", "tasks": tasks, "arms": arms}))
    assert [cell["solved"] for cell in settings["cells"]] == pytest.approx([0.9 * 7.93] * 2)
    study = spec.build({"wrappers": ["a"], "tasks": {"t": {"env": "e", "wrappers": ["b"]}}, "arms": arms})
    assert study.cells["t", "noisy"].wrappers == ["a", "b", noise]
