import io
import json
import os
import sys
from contextlib import suppress

import pytest

from sb3_ou_explore import run_study
from sb3_ou_explore.cli import main
from tests.helpers import python

pytestmark = pytest.mark.usefixtures("no_pictures")


def test_compare_passes_arguments_settings_and_wrappers(tmp_path, capsys):
    command = "compare MountainCar-v0 --agent q-learning --seeds 2 --timesteps 1e2 --jobs 1 --max-episode-steps 5"
    command += (
        " --env-kwargs goal_velocity=0.01 --settings ties=first gamma=0.99 --settings exploration_kwargs.theta=0.2"
    )
    assert main([*command.split(), "--wrappers", "sb3_ou_explore:Discretize(bins=[3, 4])", "--out", str(tmp_path)]) == 0
    before, report = capsys.readouterr()[::-1]
    assert before.startswith("So few seeds can show no difference between these arms; that takes 6.")
    assert "with 5 arms it takes 6 seeds" in report
    ou, white, *_ = json.loads(next(tmp_path.glob("*/settings.json")).read_text())["cells"]
    assert ou["env_kwargs"] == {"goal_velocity": 0.01}
    assert ou["settings"] == {"ties": "first", "gamma": 0.99, "exploration": "ou", "exploration_kwargs": {"theta": 0.2}}
    assert white["settings"] == {"ties": "first", "gamma": 0.99, "exploration": "white"}


def test_list_copy_and_run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [
        main(command.split()) for command in ("list", "copy han-chain", "run han-chain.toml --seeds 1 --jobs 1")
    ] == [0] * 3
    assert "poster-taxi" in capsys.readouterr().out
    assert len(list(tmp_path.glob("results/runs/*/0.json"))) == 3
    (tmp_path / "han-chain.toml").write_text("mine")
    assert main(["copy", "han-chain"]) == 2
    assert (tmp_path / "han-chain.toml").read_text() == "mine"


@pytest.mark.parametrize(
    "command, message",
    [
        ("compare Nowhere-v0", "Nowhere"),
        ("compare no_module:Env-v0", "no_module"),
        ("compare Pendulum-v1", "Discrete action space"),
        ("compare CartPole-v1 --agent q-learning", "Discretize"),
        ("compare CartPole-v1 --settings learning_rat=1", "did you mean 'learning_rate'"),
        ("compare CartPole-v1 --env-kwargs size", "name=value"),
        ("compare CartPole-v1 --env-kwargs size=3", "'size'"),
        ("compare CartPole-v1 --seeds 0", "seeds=0"),
        ("compare CartPole-v1 --add dqn", "write 'DQN'"),
        ("compare CartPole-v1 --add no_module:Agent", "no_module"),
        ("run han-chian", "han-chain"),
        ("run field --arms DQN PP0", "'PP0'"),
        ("run field --tasks DoorKey", "DoorKey-5x5"),
        ("run han-chain --cluster tcp://127.0.0.1:1", "dask extra"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, message, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main([*command.split(), "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("crash", ["False", "exit"])
def test_a_failed_run_gives_status_1(crash, tmp_path, capsys):
    command = "compare tests.studies.toys:Fragile-v0 --agent q-learning --seeds 2 --timesteps 1 --jobs 1 --out"
    assert main([*command.split(), str(tmp_path), "--env-kwargs", f"crash={crash}"]) == 1
    assert "arm 'ou', seed 1: " in capsys.readouterr().out
    assert main(["report", str(next(tmp_path.glob("compare-*")))]) == 1


def test_everything_prints_in_a_narrow_encoding(tmp_path, monkeypatch):
    study = 'agent = "ucbq"\nseeds = 1\ntimesteps = 9\n[tasks.t]\nenv = "ChainWorld-v0"\n[arms."σ = 1"]'
    (tmp_path / "σ.toml").write_text(study, "utf-8")
    monkeypatch.chdir(tmp_path)
    for words, command in [
        ("--settings", lambda: main(["compare", "--help"])),
        ("poster-taxi", lambda: main(["list"])),
        (r"1. \u03c3 = 1", lambda: run_study("σ.toml", jobs=1)),
    ]:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
        with suppress(SystemExit):
            command()
        assert words in sys.stdout.buffer.getvalue().decode("cp1252")


def test_a_name_that_the_locale_cannot_write(tmp_path):
    study = {"name": "café", "agent": "q-learning", "timesteps": 9, "tasks": {"é": {"env": "ChainWorld-v0"}}}
    code = f"""
import sys, sb3_ou_explore
from sb3_ou_explore.studies.run.runner import Runner
Runner.film = lambda *_: None
print(sys.getfilesystemencoding(), sb3_ou_explore.run_study({study | {"arms": {"σ": {}}}!a}, seeds=1, jobs=1).failures)
"""
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert python(code, cwd=tmp_path, env=os.environ | ascii_only).endswith(" []\n")
    page = next(tmp_path.glob("results/caf*/report.html")).read_text("utf-8")
    assert "<h1>café</h1>" in page
    assert "data:image/svg" in page


def test_help_loads_no_heavy_library():
    code = "import sys, sb3_ou_explore.cli; print({'torch', 'numba', 'scipy', 'matplotlib'} & sys.modules.keys())"
    assert python(code).strip() == "set()"
