"""The benchmark scripts: bsuite's adapter and scores against bsuite's own and hand-worked values, and the tables."""

import json
import runpy
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from sb3_ou_explore import run_study
from tests.studies.toys import QUIET

BENCHMARKS = Path(__file__).parents[1] / "examples" / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    pytest.importorskip("bsuite")
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module("bsuite_scores")


def play(env, policy):
    """One episode's rewards, and whether it terminated and was truncated."""
    observation, rewards, ends = env.reset()[0], [], [False]
    while not any(ends):
        assert observation in env.observation_space
        observation, reward, *ends, _ = env.step(policy(observation))
        rewards.append(reward)
    return rewards, ends


def sea_log(*rows):
    return [{"episode": episode, "total_bad_episodes": bad} for episode, bad in rows]


def test_logging_episodes_and_sweeps_are_bsuites(script):
    logs = import_module("bsuite.utils.wrappers")._logarithmic_logging
    ours = import_module("bsuite_adapter").LOGGING_EPISODES
    assert [episode for episode in ours if episode <= 10_000] == list(filter(logs, range(1, 10_001)))
    for name, experiment in script.EXPERIMENTS.items():
        theirs = import_module(f"bsuite.experiments.{name}.sweep")
        assert experiment.sweep == tuple(dict.fromkeys(next(iter(each.values())) for each in theirs.SETTINGS))
        assert experiment.EPISODES == theirs.NUM_EPISODES
        assert experiment.part(99) == list(experiment.sweep)
    assert script.EXPERIMENTS["deep_sea"].part(5) == [10, 20, 30, 40, 50]
    assert script.EXPERIMENTS["cartpole_swingup"].part(4) == [0.1, 0.35, 0.6, 0.85]


def test_deep_sea_has_bsuites_mapping_and_counts_bad_episodes(script):
    env = script.BsuiteEnv(script.EXPERIMENTS["deep_sea"].make(10, seed=0))
    right = np.random.RandomState(42).binomial(1, 0.5, 100)
    rewards, ends = play(env, lambda observation: right[observation.argmax()])
    assert (len(rewards), sum(rewards), ends) == (10, pytest.approx(0.99), [True, False])
    for _ in range(12):
        play(env, lambda observation: 1 - right[observation.argmax()])
    assert [(row["episode"], row["total_bad_episodes"]) for row in env.log[-3:]] == [(9, 8), (10, 9), (12, 11)]


def test_the_swing_ups_time_limit_is_a_true_end(script):
    experiment = script.EXPERIMENTS["cartpole_swingup"]
    rewards, ends = play(script.BsuiteEnv(experiment.make(0.5, seed=0)), lambda _: 1)
    assert (1000 * len(rewards), sum(rewards), ends) == (experiment.most_steps(0.5), 0, [True, False])


def test_catchs_regret_is_clean_whatever_the_agent_is_paid(script):
    noisy, scaled = (script.BsuiteEnv(script.EXPERIMENTS[name].make(30, 0)) for name in ("catch_noise", "catch_scale"))
    paid = {env: np.array([play(env, lambda _: 1)[0] for _ in range(20)]) for env in (noisy, scaled)}
    misses = (paid[scaled][:, -1] == -30).sum()
    assert 0 < misses < 20
    assert noisy.log[-1] == scaled.log[-1] == {"episode": 20, "total_regret": 2 * misses}
    assert (paid[noisy].shape, paid[noisy][:, :-1].std()) == ((20, 9), pytest.approx(30, rel=0.15))


def test_deep_sea_scores(script):
    plain, windy = script.EXPERIMENTS["deep_sea"], script.EXPERIMENTS["deep_sea_stochastic"]
    log = sea_log((50, 45), (60, 45), (100, 80), (120, 95))
    assert (plain.learned_at(10, log), windy.learned_at(10, log)) == (60, 120)
    late = sea_log((1000, 900), (1200, 900))  # Size 10 has to be learned before episode 2¹⁰ + 100.
    assert plain.score({10: [log, late], 20: [late], 30: [[]]}) == (0.5 + 1 + 0) / 3
    rows = [(10, 900, 899), (10, 900, 900), (20, 9000, 8999), (20, 9000, 9000), (20, 10, 8)]
    assert [plain.is_over(size, sea_log(row)) for size, *row in rows] == [False, True, False, True, True]


def test_swing_up_and_catch_scores(script):
    def runs(*pairs):
        return [[{"raw_return": 1000 * mean, "best_episode": best}] for mean, best in pairs]

    logs = {0.1: runs((420, 101), (-70, 100)), 0.6: runs((-5, 0))}
    assert script.EXPERIMENTS["cartpole_swingup"].score(logs) == pytest.approx((0.25 + 0.5) / 2 / 2)
    # Levels of 0.9 and 0.5 have a mean of 0.7 and a deviation of 0.2. Levels of 0.9, 0 and 0 deviate beyond their mean.
    for regrets, score in ([1600, 8000], 0.6), ([1600, 16_000, 20_000], 0.15):
        logs = {level: [[{"total_regret": regret}]] for level, regret in enumerate(regrets)}
        assert script.EXPERIMENTS["catch_noise"].score(logs) == pytest.approx(score)


def test_a_failed_size_ends_the_sweep_and_no_run_is_made_twice(script, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(type(script.EXPERIMENTS["deep_sea"]), "EPISODES", 10)
    options = {"out": tmp_path, "agents": ("DQN",), "experiments": ("deep_sea",), "part": 2, "extra_sizes": (1, 100)}
    script.main(**options)
    runs = sorted((json.loads(path.read_bytes()) for path in tmp_path.rglob("*.json")), key=lambda run: run["setting"])
    assert [(run["setting"], run["steps"]) for run in runs[1:]] == [(10, 90), (50, 0), (100, 0)]
    monkeypatch.setattr(script, "train", None)
    script.main(**options)
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.startswith("| deep_sea | DQN | 0.00 [0.00, 0.00] | 2 |")
    assert row.endswith("(1 of 1); 10: never (0 of 1); 50: never (0 of 1); 100: never (0 of 1) |")


def test_tables_join_folders_that_hold_other_arms_and_tasks(tmp_path, capsys, no_pictures):
    tasks = {"easy": {"solved": -1}, "hopeless": {"solved": 99}}
    arms = {"a": {}, "b": {"seeds": 3, "agent": "ucbq"}}
    study = {"env": "ChainWorld-v0", "agent": "q-learning", "seeds": 2, "timesteps": 40, "tasks": tasks, "arms": arms}
    parts = [{"arms": ["a"]}, {"arms": ["b"], "tasks": ["hopeless"]}]
    folders = [run_study(study, **part, out=tmp_path, **QUIET).folder for part in parts]
    main = runpy.run_path(str(BENCHMARKS / "results_tables.py"))["main"]
    main(folders, ("mean_return", "steps_to_solve+solved+cpu_seconds"))
    *_, easy, hopeless = (line for line in capsys.readouterr().out.splitlines() if line.endswith(" |"))
    assert easy.startswith("| easy | 2 [2, 2]; 2 of 2; ") and easy.endswith(" s |  |")
    assert [entry.split("; ")[:2] for entry in hopeless.split(" | ")[1:]] == [["> 40", "0 of 2"], ["> 40", "0 of 3"]]
