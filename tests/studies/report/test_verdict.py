import shlex
from itertools import combinations

import numpy as np
import pytest

from sb3_ou_explore import compare
from sb3_ou_explore.cli import main
from sb3_ou_explore.studies.metrics import CellResult
from sb3_ou_explore.studies.report import verdict
from sb3_ou_explore.studies.score.statistics import holm, p_value
from tests.studies.toys import QUIET, one

pytestmark = pytest.mark.usefixtures("no_pictures")


def arm(curve, seeds=6, best=0.0, noise=0.0, starts=0):
    """Runs that score ``curve`` at steps 10, 20, 30 and 40, from 0 before training. A return of 10 solves."""
    settings = {"solved": 10, "checkpoints": [10, 20, 30, 40], "settings": {}, "learning_starts": starts}
    steps, zeros = np.tile([10, 20, 30, 40], (seeds, 1)), np.zeros(seeds)
    spread = noise * np.linspace(-1, 1, seeds)
    greedy = np.add(curve, spread[:, None])
    extra = {"seconds": steps / 100, "cells": steps, "untrained": -spread, "best_return": zeros + best}
    return CellResult(settings, [*range(seeds)], steps, greedy, *[zeros] * 4, None, [], **extra, best_step=zeros + 7)


def said(**arms):
    return "\n".join(map("\n".join, verdict.paragraphs(arms, lambda factor, seeds: f"<{factor} {seeds}>")))


def test_a_clear_winner_with_steps_seconds_and_corrected_chances():
    # Of 924 splits two are this extreme, and three pairs are compared.
    assert said(ou=arm([0] * 4), white=arm([0] * 4, best=12), new=arm([0, 10, 10, 10])).splitlines() == [
        "1. new: 7.5 over training, 10 at the end; solved 6 of 6, in a median of 20 steps and 0.2 s.",
        "2. ou: 0 over training, 0 at the end; solved 0 of 6.",
        "2. white: 0 over training, 0 at the end; solved 0 of 6.",
        "new is better than ou (7.5 against 0, p = 0.006).",
        "new is better than white (7.5 against 0, p = 0.006).",
        "no clear difference between ou and white (0 against 0, p = 1.000).",
        "ou never found a reward in 6 runs: all of a run's episodes returned the same; "
        "its best training episode returned 0, at step 7.",
        "white found the reward in 6 of 6 runs that failed, and did not learn it: "
        "its best training episode returned 12, at step 7.",
    ]


@pytest.mark.parametrize("best, words", [(0.1, "never found much more"), (3, "found the reward in 6 of 6")])
def test_a_find_has_to_close_some_of_the_gap(best, words):
    assert f"a {words}" in said(a=arm([0] * 4, best=best))


@pytest.mark.parametrize(
    "first, second, start, command",
    [
        (arm([0] * 4), arm([0] * 4, noise=1), "Nothing learned", "<5 None>"),
        (arm([10] * 4), arm([11] * 4), "All solved at once", "<0.1 None>"),
        (arm([0] * 4, starts=100), arm([0] * 4), "Too short: a ended before learning", "<15 None>"),
        (arm([0, 0, 1, 3]), arm([0] * 4), "Too short to tell: a still improved", "<5 None>"),
        (arm([3] * 4), arm([0] * 4), "The best arm solved no more than half", "<5 None>"),
        (arm([0, 20, 20, 20], noise=5), arm([0, 19, 20, 20], noise=5), "Too few seeds to tell a from b", "<1 18>"),
    ],
)
def test_what_cannot_be_told_is_said_with_the_next_command(first, second, start, command):
    last = said(a=first, b=second).splitlines()[-1]
    assert last.startswith(start)
    assert last.endswith(command)


@pytest.mark.parametrize(
    "seeds, curve, sentence",
    [
        (4, 10, "Every run of d beat every other run, but with 4 arms it takes 5 seeds to rule out luck. Try: <1 12>"),
        (4, 0, "Too few seeds: with 4 arms it takes 5 seeds to find any difference. Try: <1 12>"),
        (5, 0, "There is no clear difference between any two arms (p is 1.000 or more)."),
    ],
)
def test_what_holds_for_all_pairs_is_one_sentence(seeds, curve, sentence):
    arms = {name: arm([0] * 4, seeds) for name in "abc"} | {"d": arm([0, 0, curve, curve], seeds)}
    assert [line for line in said(**arms).splitlines() if "difference" in line or "seeds" in line] == [sentence]


@pytest.mark.parametrize("counts", [[3, 3], [4, 4], [2, 7], [2, 8], [1, 99], [4] * 4, [5] * 4, [2, 5, 5]])
def test_seeds_are_too_few_when_even_the_plainest_result_is_not_clear(counts):
    runs = [np.full(size, float(index)) for index, size in enumerate(counts)]
    clear = min(holm([p_value(*pair) for pair in combinations(runs, 2)])) < 0.05
    assert (verdict.too_few_seeds(counts) is None) == clear


def test_the_next_command_runs_the_same_study(tmp_path):
    keys = {"env_kwargs": {"length": 5}, "settings": {"ties": "first"}, "solved": -0.5, "timesteps": 50}
    first = compare("ChainWorld-v0", agent="q-learning", seeds=1, out=tmp_path / "my out", **QUIET, **keys)
    program, *args = shlex.split(first._again("ChainWorld-v0", 1, 1))
    assert (program, main(args)) == ("sb3-ou-explore", 0)
    assert [path.name for path in (tmp_path / "my out").glob("compare-*")] == [first.folder.name]


@pytest.mark.parametrize("wrappers", [[], ["gymnasium:Wrapper"]])
def test_the_best_episode_and_the_cells_seen(wrappers, tmp_path):
    results = one("ChainWorld-v0", tmp_path, timesteps=2000, wrappers=wrappers)
    result, agent = results.tasks["t"]["a"], results.best_model()
    first = agent.episode_returns.tolist().index(4)
    assert (result.best_return, result.best_step) == (4, agent.episode_lengths[: first + 1].sum())
    assert result.cells.item() == 5  # No step is taken from either end.
