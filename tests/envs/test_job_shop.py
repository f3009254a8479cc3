import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="module")
def shop():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / "job_shop.py")))


def test_a_schedule_by_hand(shop):
    env = shop.JobShop()
    env.reset(seed=0)
    env.hours_left = shop.HOURS.astype(float)
    # Job 1 has machine 1 until hour 5, so job 0 runs there from 5 to 11, then elsewhere until 13 and 18.
    assert [env.step(job)[1] for job in (1, 0, 0, 0, 0)] == [-5, 0, -6, -2, -5]
    assert env.action_masks().tolist() == [False] + [True] * 5
    with pytest.raises(ValueError, match="Job 0"):
        env.step(0)


def test_a_rule_of_thumb_clearly_beats_random_jobs_but_not_the_busiest_machine(shop):
    assert 0.8 * shop.score(shop.random_job) < shop.score(shop.earliest_job) < -25
