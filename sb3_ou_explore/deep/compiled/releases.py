"""On a release of SB3 or torch that we have not tested, one update is done on both routes and compared."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th

from sb3_ou_explore import mirrors

#: How far the routes may differ, as a share of the norm. Adam's first steps enlarge the rounding of tiny gradients.
GRADIENT_TOLERANCE, STEP_TOLERANCE = 1e-3, 0.05


def untested() -> str:
    """The installed releases that are newer than the tested ones, in words."""
    libraries = filter(mirrors.is_newer, ("stable_baselines3", "sb3_contrib", "torch"))
    return " and ".join(f"{name} {sys.modules[name].__version__}" for name in libraries)


def updates_agree(agent: Any, ours: Callable[[], None], stock: Callable[[], None]) -> bool:
    """Whether both give the same gradient and step. The agent and the random numbers are left as they were."""
    (gradient, step), (stock_gradient, stock_step) = _tried(agent, ours), _tried(agent, stock)
    return _is_near(gradient, stock_gradient, GRADIENT_TOLERANCE) and _is_near(step, stock_step, STEP_TOLERANCE)


def _tried(agent: Any, update: Callable[[], None]) -> tuple[np.ndarray, np.ndarray]:
    saved, random_state, n_updates = copy.deepcopy(agent.get_parameters()), np.random.get_state(), agent._n_updates
    before = agent.policy.parameters_to_vector()
    try:
        with th.random.fork_rng(devices=[]):
            update()
        gradients = [parameter.grad.ravel() for parameter in agent.policy.optimizer.param_groups[0]["params"]]
        return th.cat(gradients).numpy(), agent.policy.parameters_to_vector() - before
    finally:
        agent.set_parameters(saved)
        agent._n_updates = n_updates
        np.random.set_state(random_state)


def _is_near(ours: np.ndarray, stock: np.ndarray, tolerance: float) -> bool:
    return not np.linalg.norm(ours - stock) > tolerance * np.linalg.norm(stock)
