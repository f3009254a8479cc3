from functools import partial

import pytest

from sb3_ou_explore import OUDQN, OUQRDQN


@pytest.fixture(params=[OUDQN, OUQRDQN])
def algorithm(request):
    return request.param


@pytest.fixture
def make(algorithm):
    """Builds a small, seeded model of either class."""

    def build(env, policy="MlpPolicy", policy_kwargs=(), **kwargs):
        small = {"net_arch": [16]} | ({"n_quantiles": 5} if algorithm is OUQRDQN else {}) | dict(policy_kwargs)
        return partial(algorithm, buffer_size=2000, learning_starts=20, seed=0, device="cpu")(
            policy, env, policy_kwargs=small, **kwargs
        )

    return build
