"""The README, the manual and the examples, run as a user would."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import joblib
import numpy as np
import pytest

from sb3_ou_explore.cli import main
from sb3_ou_explore.studies.plan import spec
from sb3_ou_explore.studies.run import preparing

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    found = {page.name: re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL) for page in PAGES}
    return [pytest.param(texts, id=name) for name, texts in found.items() if texts]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("snippets", blocks("python"))
def test_python_snippets_run(snippets):
    exec("\n".join(snippets), {"__name__": "__main__"})


@pytest.mark.parametrize("snippets", blocks("toml"))
def test_study_files_are_valid(snippets):
    for snippet in snippets:
        assert preparing.prepare(spec.build(tomllib.loads(snippet)))[1]


@pytest.mark.parametrize("snippets", blocks("sh"))
def test_commands_work_at_a_small_size(snippets, no_pictures):
    for program, *args in map(shlex.split, "".join(snippets).splitlines()):
        assert all((ROOT / word).exists() for word in args if word.startswith("examples/"))
        if program != "sb3-ou-explore" or (args[0] == "run" and args[1] in spec.builtin_studies()):
            continue  # The built-in studies have tests of their own.
        if args[0] == "run" and args[1].startswith("examples/benchmarks/"):  # These are long, and need other packages.
            assert spec.build(spec.read(ROOT / args[1])).setups
            continue
        small = {"compare": "--seeds 1 --jobs 1 --timesteps 10", "run": "--seeds 1 --jobs 1"}.get(args[0], "")
        assert main(args + small.split()) == 0


@pytest.mark.parametrize(
    "script, kwargs, printed",
    [
        ("quick_start.py", {"timesteps": 310, "episodes": 1}, "ScoutDQN"),
        ("existing_script.py", {"timesteps": 400}, "Best return"),
        ("own_rule.py", {"seeds": 2, "timesteps": 2000}, "WholeEpisodes"),
        ("job_shop.py", {"timesteps": 60}, "MaskablePPO"),
        ("benchmarks/tabular_speed.py", {"seeds": 1, "steps": 10}, "Blackjack"),
    ],
)
def test_examples_run_at_a_small_size(script, kwargs, printed, capsys):
    with joblib.parallel_config("sequential"):
        runpy.run_path(str(ROOT / "examples" / script))["main"](**kwargs)
    assert printed in capsys.readouterr().out


def test_the_taxi_example_learns_the_best_policy(capsys):
    runpy.run_path(str(ROOT / "examples/ucb_taxi.py"))["main"]()
    best, first, *_, last = map(float, re.findall(r"-?\d+\.\d\d", capsys.readouterr().out))
    assert best == 7.93
    assert first > 1 > last >= 0


def test_the_noise_figure_has_the_closed_form(tmp_path, capsys):
    runpy.run_path(str(ROOT / "examples/benchmarks/han_noise.py"))["main"](tmp_path / "noise.png")
    values = {label: float(value) for label, value in re.findall(r"(.*): (\S+)", capsys.readouterr().out)}
    correlations = [values[f"{noise}, autocorrelation at lag 5"] for noise in ("OU", "white")]
    assert correlations == pytest.approx([np.exp(-1.5), 0], abs=0.03)
    assert values["white, distance after 100 steps"] == pytest.approx(np.sqrt(50 * np.pi), rel=0.15)
