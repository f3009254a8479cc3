import csv
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from distributed import LocalCluster

from sb3_ou_explore import Discretize, QLearning, compare, run_study
from sb3_ou_explore.studies.agents.choosing import adapter_of
from sb3_ou_explore.studies.plan import resolving
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.report.results import Results
from sb3_ou_explore.studies.run import training, workers
from sb3_ou_explore.studies.score import exact
from sb3_ou_explore.studies.score.evaluation import Evaluator
from tests.helpers import Toy
from tests.studies.toys import QUIET, score

pytestmark = pytest.mark.usefixtures("no_pictures")
# One network, since each process that meets one takes seconds to import torch.
MIXED = {
    "seeds": 1,
    "first_seed": 3,
    "timesteps": 300,
    "evaluations": 2,
    "eval_episodes": 2,
    "tasks": {"lake": {"env": "FrozenLake-v1", "wrappers": ["sb3_ou_explore:RewardNoise(sigma=0.1)"]}},
    "arms": {str(gamma): {"agent": "q-learning", "settings": {"gamma": gamma}} for gamma in (0.5, 0.8, 0.9)}
    | {"net": {"settings": {"learning_starts": 50, "batch_size": 8}}},
}


def chain(arms=("ou",), **keys):
    arms = {arm: {"settings": {"epsilon": 0.1 + index / 100}} for index, arm in enumerate(arms)}
    tasks = {"chain": {"env": "ChainWorld-v0"}}
    return {"agent": "q-learning", "timesteps": 2000, "seeds": 3, "tasks": tasks, "arms": arms} | keys


def runs(out):
    times = {"seconds": 0, "cpu_seconds": 0}
    return {path.relative_to(out): json.loads(path.read_bytes()) | times for path in out.glob("runs/*/*.json")}


def test_a_run_is_what_the_agent_does_alone(tmp_path):
    result = run_study(chain(first_seed=5), out=tmp_path, **QUIET).tasks["chain"]["ou"]
    agent = QLearning("ChainWorld-v0", seed=6).learn(2000)
    assert (result.explored_share[1], result.training_return[1]) == (agent.explored_share, agent.episode_returns.mean())
    assert result.settings["solved"] == pytest.approx(3.6)
    assert result.visits.sum() == 3 * 2000
    assert result.visits[0, 0] == result.visits[0, -1] == 0


def test_compare_finds_a_real_gain_and_writes_its_report(tmp_path, capsys, monkeypatch):
    monkeypatch.undo()
    results = compare("ChainWorld-v0", agent="q-learning", env_kwargs={"length": 21}, out=tmp_path, jobs=1)
    assert "ou is better than white" in capsys.readouterr().out
    pictures = {f"1-ChainWorld-v0-{name}.{kind}" for name in ("curves", "visits") for kind in ("png", "svg")}
    tables = {"settings.json", "summary.csv", "runs.csv", "curves.csv", "training.csv", "report.html"}
    assert {path.name for path in results.folder.iterdir()} == pictures | tables
    assert json.loads((results.folder / "settings.json").read_text())["versions"]["gymnasium"] == gym.__version__
    assert Results(results.folder).verdicts == results.verdicts


@pytest.mark.parametrize("agent", ["dqn", "qrdqn", "q-learning"])
def test_a_factory_serves_scores_are_clean_and_equal_arms_are_called_so(agent, tmp_path):
    def factory():
        return Toy(gym.spaces.Tuple([gym.spaces.Discrete(2)] * 2), reward=lambda _: 1.0, length=2)

    noise = [lambda env: gym.wrappers.TransformReward(env, lambda reward: 7 * reward), "sb3_ou_explore:RewardNoise"]
    results = compare(factory, agent=agent, timesteps=40, seeds=2, wrappers=noise, out=tmp_path, **QUIET)
    assert list(results.tasks["factory"])[-1] == ("UCBQ" if agent == "q-learning" else "ScoutDQN")
    result = results.tasks["factory"]["ez"]
    assert set(result.greedy.ravel()) == set(result.training_return) == {2}
    assert {line.partition(".")[0] for line in results.verdicts if "over training" in line} == {"factory: 1"}


def test_an_env_without_a_time_limit_cannot_hang_a_study(tmp_path):
    study = chain(tasks={"cliff": {"env": "CliffWalking-v1", "wrappers": [gym.Wrapper]}}, timesteps=1, seeds=1)
    result = run_study(study, out=tmp_path, **QUIET).tasks["cliff"]["ou"]
    assert result.cut_at == 1000
    assert result.greedy.item() / 1000 in (-1, -100)  # The untrained agent walks into a wall, or off the cliff.


def test_deep_runs_by_episodes_and_a_continuous_picture(tmp_path):
    tasks = {"car": {"env": "MountainCar-v0", "episodes": 4, "max_episode_steps": 250, "evaluations": 2}}
    result = run_study(
        {"tasks": tasks, "arms": {"a": {"settings": {"exploration": "white"}}}, "seeds": 1}, out=tmp_path, **QUIET
    ).tasks["car"]["a"]
    assert result.steps.tolist() == [[500, 1000]]
    assert result.visits.sum() == 1000
    assert result.extent == pytest.approx([-1.2, 0.6, -0.07, 0.07])


def test_results_do_not_depend_on_the_workers(tmp_path, cluster, capsys):
    np.random.seed(0)
    run_study(MIXED, out=tmp_path / "one", **QUIET)
    assert np.random.random() == np.random.RandomState(0).random()
    run_study(MIXED, out=tmp_path / "two", verbose=False, jobs=2)
    with cluster.get_client() as client:  # The worker sees another disk, as far as a relative path goes.
        client.run(os.chdir, tmp_path / "one")
    results = run_study(MIXED, out=os.path.relpath(tmp_path / "dask"), verbose=False, cluster=cluster.scheduler_address)
    assert "in this process" not in capsys.readouterr().err
    assert results.best_model(arm="net").num_timesteps == 300
    assert len(runs(tmp_path / "one")) == 4
    assert runs(tmp_path / "one") == runs(tmp_path / "two") == runs(tmp_path / "dask")


def test_a_killed_study_resumes_to_the_results_of_an_unbroken_one(tmp_path):
    study = chain(timesteps=10**6, seeds=20)
    code = f"from sb3_ou_explore import run_study; run_study({study}, out={str(tmp_path / 'killed')!r}, jobs=1)"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        while len(runs(tmp_path / "killed")) < 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("killed/runs/*/*.json")}
    assert 2 <= len(kept) < 20
    resumed, unbroken = (run_study(study, out=tmp_path / name, **QUIET) for name in ("killed", "unbroken"))
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert (resumed.folder / "curves.csv").read_bytes() == (unbroken.folder / "curves.csv").read_bytes()


def test_other_settings_get_other_files_and_only_missing_runs_are_done(tmp_path, monkeypatch):
    first = run_study(chain(), out=tmp_path, **QUIET)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert run_study(chain(settings={"gamma": 0.5}), out=tmp_path, **QUIET).folder != first.folder
    assert len(runs(tmp_path)) == 6
    assert before == {path: path.read_bytes() for path in before}
    folder = tmp_path / "runs" / first.settings["cells"][0]["key"]
    cut, short = (path for path in sorted(folder.glob("?.json")) if not (folder / "best" / path.stem).exists())
    cut.write_text("{half")
    short.write_text(short.read_text().replace('"roughness"', '"gone"'))
    seeds, real = [], training.run
    monkeypatch.setattr(training, "run", lambda setup, seed, name: seeds.append(seed) or real(setup, seed))
    assert run_study(chain(), seeds=4, out=tmp_path, **QUIET).notes == ["Reused 1 of 4 runs."]
    assert seeds == [int(cut.stem), int(short.stem), 3]


@pytest.mark.parametrize("crash, message", [(False, "RuntimeError: the wheel came off"), (True, "its process crashed")])
def test_a_failed_run_is_reported_and_the_rest_finish(crash, message, tmp_path):
    tasks = {"t": {"env": "tests.studies.toys:Fragile-v0", "env_kwargs": {"crash": crash}}}
    results = run_study(chain(tasks=tasks), out=tmp_path, verbose=False, jobs=1 + crash)
    assert results.tasks["t"]["ou"].seeds == [0, 2]
    assert len(results.failures) == 1
    assert f"seed 1: {message}" in results.failures[0]


def test_a_worker_has_one_thread_in_each_numerical_library(monkeypatch):
    names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
    for name in names:
        monkeypatch.setenv(name, "8")
    with workers.new_pool(1) as pool:
        assert list(pool.map(os.getenv, names)) == ["1"] * 4


def test_an_env_that_cannot_be_sent_runs_in_this_process(tmp_path, capsys):
    def env(lock=threading.Lock()):  # noqa: B008
        return Toy(gym.spaces.Discrete(2), reward=lambda _: 1.0)

    assert score(env, tmp_path, {"verbose": False, "jobs": 2}) == [10]
    assert "in this process, one at a time, since the env or a setting cannot be sent" in capsys.readouterr().err


def test_a_crash_on_a_cluster_fails_only_the_guilty_run(tmp_path, cluster):
    tasks = {"t": {"env": "tests.studies.toys:Fragile-v0", "env_kwargs": {"crash": True}}}
    results = run_study(chain(tasks=tasks), out=tmp_path, verbose=False, cluster=cluster.scheduler_address)
    assert results.tasks["t"]["ou"].seeds == [0, 2]
    assert "seed 1: its process crashed" in results.failures[0]


def test_a_cluster_without_workers_says_why_it_waits(tmp_path, monkeypatch):
    class Reader(io.StringIO):
        def write(self, text):
            if "has no workers" in text:
                raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stderr", Reader())
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty,
        pytest.raises(KeyboardInterrupt),
    ):
        run_study(chain(), out=tmp_path, verbose=False, cluster=empty.scheduler_address)


def test_a_stopped_study_reports_on_its_finished_runs(tmp_path, monkeypatch, capsys):
    def run(setup, seed, name, real=training.run):
        if seed == 2:
            raise KeyboardInterrupt
        return real(setup, seed)

    monkeypatch.setattr(training, "run", run)
    with pytest.raises(KeyboardInterrupt):
        run_study(chain(), out=tmp_path, jobs=1)
    for text in (capsys.readouterr().out, next(tmp_path.glob("*/report.html")).read_text()):
        assert "was stopped: this report is on the 2 of 3 runs" in text
        assert "1. ou:" in text


def test_a_run_stops_at_the_second_solved_evaluation_in_a_row(tmp_path):
    keys = {"evaluate_every": 100, "solved_streak": 2, "unsolved_factor": 2, "seeds": 6}
    whole = run_study(chain(**keys), out=tmp_path, **QUIET).tasks["chain"]["ou"]
    cut = run_study(chain(**keys, stop_when_solved=True), out=tmp_path, **QUIET).tasks["chain"]["ou"]
    steps = whole.per_seed["steps_to_solve"]
    assert steps.min() < 1900
    assert cut.per_seed["steps_to_solve"].tolist() == steps.tolist()
    assert cut.steps[:, -1].tolist() == np.minimum(steps + 100, 2000).tolist()


def test_names_stay_text(tmp_path, capsys, monkeypatch):
    monkeypatch.undo()
    names = ["=1+1", r"$\oops$", "[/red]", '_a,"b"<c>', "探索"]
    study = chain(names, name="../up", tasks={"../$^$": {"env": "ChainWorld-v0"}}, seeds=1)
    results = run_study(study, out=tmp_path / "out", jobs=1)
    with (results.folder / "runs.csv").open(encoding="utf-8", newline="") as file:
        assert [row["arm"] for row in csv.DictReader(file)] == ["'=1+1", *names[1:]]
    assert "[/red]" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert ">探索</text>" in next(results.folder.glob("*curves.svg")).read_text("utf-8")
    page = (results.folder / "report.html").read_text("utf-8")
    assert results._repr_html_() in page
    assert "<c>" not in page
    assert "_a,&quot;b&quot;&lt;c&gt;" in page
    assert "探索" in page


def test_evaluation_uses_the_training_statistics():
    setup = resolving.resolve(Setup("CartPole-v1", wrappers=[gym.wrappers.NormalizeObservation], eval_episodes=1))
    training_env, seen = adapter_of(setup).make_env(), []
    training_env.obs_rms.mean[:] = 100

    def predict(batch, *_, **__):
        seen.append(batch)
        return np.array([0]), None

    Evaluator(setup, 0)(SimpleNamespace(predict=predict, get_vec_normalize_env=lambda: None), [training_env.obs_rms])
    np.testing.assert_allclose(seen, -100, atol=4)


@pytest.mark.parametrize("max_backups", [exact.MAX_BACKUPS, 0])
def test_an_env_that_differs_each_time_is_refused(tmp_path, monkeypatch, max_backups):
    monkeypatch.setattr(exact, "MAX_BACKUPS", max_backups)
    with pytest.raises(ValueError, match="another task each time"):
        compare("FrozenLake-v1", agent="q-learning", env_kwargs={"map_name": None}, out=tmp_path, **QUIET)


def test_a_factory_that_wraps_observations_and_uses_the_global_generator(tmp_path):
    def factory():
        env = Discretize(gym.make("MountainCar-v0", max_episode_steps=5), 12)
        return gym.wrappers.TransformReward(env, lambda _: np.random.random())

    study = chain(tasks={"t": {"env": factory}}, timesteps=20, seeds=1)
    first, second = (run_study(study, out=tmp_path / name, **QUIET).tasks["t"]["ou"] for name in "ab")
    assert first.visits is None
    assert first.training_return == second.training_return


def test_a_deep_schedule_follows_the_episodes(tmp_path):
    settings = {"learning_starts": 0, "exploration": "white", "exploration_fraction": 1.0, "exploration_final_eps": 0.0}
    study = {"tasks": {"t": {"env": Toy, "episodes": 100, "evaluations": 1}}, "arms": {"a": {"settings": settings}}}
    result = run_study(study, seeds=1, out=tmp_path, **QUIET).tasks["t"]["a"]
    assert result.explored_share == pytest.approx(0.5, abs=0.05)


def test_a_part_of_a_study_is_run_with_each_cells_own_seeds_and_then_reused(tmp_path):
    study = chain(("a", "b"), timesteps=20, first_seed=4)
    study["arms"]["a"]["seeds"] = 1
    study["arms"]["like a"] = study["arms"]["a"] | {"seeds": 2}
    part = run_study(study, arms=["a"], out=tmp_path, **QUIET)
    assert (list(part.tasks["chain"]), len(runs(tmp_path))) == (["a"], 1)
    whole = run_study(study, out=tmp_path, **QUIET)
    assert [result.seeds for result in whole.tasks["chain"].values()] == [[4], [4, 5, 6], [4, 5]]
    assert (whole.notes, len(runs(tmp_path))) == (["Reused 2 of 6 runs."], 5)


def test_cpu_seconds_count_the_training_up_to_the_solving_step_or_the_end(tmp_path, monkeypatch):
    now = [0.0]

    def costly(_):
        now[0] += 1
        return 1.0

    monkeypatch.setattr(training, "time", SimpleNamespace(perf_counter=lambda: 0.0, process_time=lambda: now[0]))
    task = {"env": lambda: Toy(gym.spaces.Discrete(2), reward=costly, length=2)}
    study = chain(timesteps=12, evaluations=3, seeds=1, unsolved_factor=2)
    study["tasks"] = {"easy": task | {"solved": 2}, "hopeless": task | {"solved": 3}}
    easy, hopeless = (arms["ou"] for arms in run_study(study, out=tmp_path, **QUIET).tasks.values())
    assert easy.cpu_seconds.tolist() == [[4, 8, 12]]
    assert (easy.summary["cpu_seconds"].value, hopeless.summary["cpu_seconds"].value) == (4, 12)
