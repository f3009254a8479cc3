import math

import numpy as np
import pytest

from sb3_ou_explore import OUProcess


@pytest.mark.parametrize("theta", [0.05, 0.3, 2.0])
def test_mean_variance_and_autocorrelation_match_the_closed_form(theta):
    path = OUProcess(mu=3, sigma=2, theta=theta, shape=100, seed=0).sample(5000)
    assert path.mean() == pytest.approx(3, abs=0.05)
    assert path.var() == pytest.approx(4, rel=0.03)
    for lag in (1, 5):
        assert np.mean((path[lag:] - 3) * (path[:-lag] - 3)) / 4 == pytest.approx(math.exp(-lag * theta), abs=0.02)


def test_it_is_stationary_from_the_first_step():
    assert OUProcess(theta=0.001, shape=20_000, seed=0).sample(1).var() == pytest.approx(1, abs=0.04)


def test_two_samples_continue_one_path():
    process = OUProcess(seed=1)
    np.testing.assert_array_equal(np.r_[process.sample(3), process.sample(4)], OUProcess(seed=1).sample(7))


@pytest.mark.parametrize("name, value", [("theta", 0), ("theta", -1), ("sigma", -1), ("mu", math.nan), ("theta", "1")])
def test_bad_arguments_are_named(name, value):
    with pytest.raises(ValueError, match=f"{name}=.*pass a finite number"):
        OUProcess(**{name: value})
