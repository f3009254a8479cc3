import pytest

from sb3_ou_explore.studies.plan import spec
from sb3_ou_explore.studies.plan.setup import PLAIN_SETTINGS
from sb3_ou_explore.studies.run import preparing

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
    setup = study.setups["größe", "a"]
    assert (study.name, study.seeds["größe", "a"], setup.timesteps) == ("mine", range(2), 1000)
    assert (setup.settings["gamma"], setup.settings["batch_size"], setup.settings["learning_rate"]) == (0.6, 5, 1e-3)
    assert setup.settings["policy_kwargs"] == {"net_arch": [8], "activation_fn": "torch.nn:Tanh"}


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
        ("[arms.a]", "[arms.a]\nagent = 'POP'", "'POP' is unknown.*'PPO'"),
        ("[arms.a]", "[arms.a]\nagent = 'json:JSONDecoder'", "name an SB3 algorithm"),
        ("[arms.a]", "[arms.a]\nagent = 'Dqn'", "'Dqn' is unknown.*'dqn'.*'DQN'"),
        ("[arms.a]", "[arms.a]\nagent = 'SAC'", "Box"),
        ("[arms.a]", "[arms.a.tasks.grosse]", "unknown key 'grosse'"),
        ("seeds = 2", "evaluate_growth = 0.1", "need evaluate_every"),
        ("timesteps = 1e3", "evaluate_every = 1", "over 1,000 evaluations"),
        ('"CartPole-v1"', '"Blackjack-v1"\nstop_when_solved = true', "needs a threshold"),
        ("seeds = 2", "wrappers = ['gymnasium.wrappers:TimeLimit(5']", "module:Class"),
    ],
)
def test_mistakes_are_named_before_training(old, new, message, tmp_path):
    (tmp_path / "mine.toml").write_text(STUDY.replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=message):
        preparing.prepare(spec.build(spec.read(tmp_path / "mine.toml")))


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "mine.toml").write_text(STUDY, "utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        spec.read(tmp_path / "mine.toml")


@pytest.mark.parametrize("name", spec.builtin_studies())
def test_every_built_in_study_builds_distinct_setups(name):
    study = spec.build(spec.read(name))
    if name.startswith("everyday-held-out"):  # The test extra lacks their envs.
        for setup in study.setups.values():
            pytest.importorskip(setup.env.partition(":")[0])
    settings, setups = preparing.prepare(study)
    assert len(setups) == len(settings["cells"]) > 1
    assert [prepared.own for prepared in setups.values() if prepared.own] == []


def test_all_arms_of_a_task_share_its_threshold_and_wrappers_add_up():
    noise = "sb3_ou_explore:RewardNoise"
    arms, tasks = {"plain": {}, "noisy": {"wrappers": [noise]}}, {"taxi": {"env": "Taxi-v4"}}
    settings, _ = preparing.prepare(spec.build({"agent": "ucbq", "tasks": tasks, "arms": arms}))
    assert [setup["solved"] for setup in settings["cells"]] == pytest.approx([0.9 * 7.93] * 2)
    study = spec.build({"wrappers": ["a"], "tasks": {"t": {"env": "e", "wrappers": ["b"]}}, "arms": arms})
    assert study.setups["t", "noisy"].wrappers == ["a", "b", noise]


def test_the_suites_checkpoints():
    setup = spec.build(spec.read("suite")).setups["Taxi", "ScoutDQN"]
    marks = setup.checkpoints()
    assert marks[:11] == [1000, 1500, 2000, 2500, 3000, 3500, 4000, 4500, 5040, 5645, 6322]
    assert marks[-2] < marks[-1] == 100_000 <= marks[-2] * 1.12


def test_an_arm_has_settings_of_its_own_for_one_task():
    arms = {"a": {"agent": "PPO", "settings": {"gamma": 0.9}, "tasks": {"x": {"settings": {"n_steps": 8}}}}, "b": {}}
    setups = spec.build({"env": "e", "tasks": {"x": {}, "y": {}}, "arms": arms}).setups
    assert [setups[task, "a"].settings for task in "xy"] == [{"gamma": 0.9, "n_steps": 8}, {"gamma": 0.9}]
    assert setups["x", "b"].settings == PLAIN_SETTINGS


def test_seeds_override_like_other_keys_and_the_argument_overrides_them_all():
    arms = {"a": {}, "b": {"seeds": 3, "tasks": {"y": {"seeds": 4}}}}
    table = {"env": "e", "first_seed": 7, "tasks": {"x": {}, "y": {"seeds": 2}}, "arms": arms}
    assert list(spec.build(table).seeds.values()) == [range(7, 17), range(7, 10), range(7, 9), range(7, 11)]
    assert set(spec.build(table, seeds=1).seeds.values()) == {range(7, 8)}
    assert spec.build(table).part(["y"], ["b"]).seeds == {("y", "b"): range(7, 11)}
