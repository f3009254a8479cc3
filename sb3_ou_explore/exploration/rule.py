"""What an exploration rule is, and the form in which compiled loops take one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from numbers import Number
from typing import Any, ClassVar

import numba
import numpy as np

from sb3_ou_explore.jit import JIT_ENABLED, jitable, record

#: What :meth:`Rule.step` returns to leave the choice to the agent.
GREEDY = -1


class Rule(ABC):
    """Decides at each step whether to explore, and with which action.

    The constructor takes the ``exploration_kwargs``. All that changes from step to step lives in ``state``,
    of which each env has its own, and which is saved with the agent.
    """

    #: Set to True if numba can compile :meth:`step`. Compiled, ``self`` has only the rule's numeric attributes.
    compiled: ClassVar[bool] = False
    #: The ε at which every step explores; the deep agents use it during warm-up.
    full_epsilon: ClassVar[float] = 1.0
    #: True if each random action is independent of the last. The stand-ins for illegal ones then are, too.
    memoryless: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # What a parent says of its own step and state need not hold for others. Compiled, it checks no bounds.
        if vars(cls).keys() & {"step", "initial_state"}:
            for name in {"compiled", "memoryless", "pool"} - vars(cls).keys():
                setattr(cls, name, vars(Rule)[name])

    def initial_state(self, n_actions: int, rng: np.random.Generator) -> np.ndarray:
        """Return one env's state, a one-dimensional array of floats."""
        return np.zeros(0)

    def pool(self, n_envs: int) -> list[int]:
        """Called if the rule is to serve several envs. Return the indices of ``state`` that all have in common."""
        return []

    @abstractmethod
    def step(
        self, state: np.ndarray, n_actions: int, epsilon: float, episode_start: bool, rng: np.random.Generator
    ) -> int:
        """Update ``state`` in place and return an action from 0 to ``n_actions - 1``, or :data:`GREEDY`."""


def is_builtin(rule: Rule) -> bool:
    """Whether the rule's code is this package's, so that it may be compiled unchecked and kept on disk."""
    return all(method.__module__.startswith(f"{__package__}.") for method in (rule.step, rule.initial_state))


def first_state(rule: Rule, n_actions: int, rng: np.random.Generator) -> np.ndarray:
    """The rule's initial state, as the flat float array that the loops expect."""
    return np.array(rule.initial_state(n_actions, rng), dtype=np.float64).ravel()


def loop_form(rule: Rule) -> tuple[Callable[..., int], Any]:
    """Return ``step, rules``; a loop calls ``step(rules[0], state, ...)``, whether or not it is compiled."""
    if not (rule.compiled and JIT_ENABLED):
        return type(rule).step, [rule]
    fields = {name: value for name, value in vars(rule).items() if isinstance(value, Number | np.bool_)}
    return _compilable(type(rule).step, is_builtin(rule)), record(fields)


@cache
def _compilable(step: Callable[..., int], builtin: bool) -> Callable[..., int]:
    return jitable(step) if builtin else numba.njit(boundscheck=True)(step)


@jitable
def checked_action(action: int, n_actions: int) -> int:
    """Return a rule's answer if it is in range. Compiled loops index with it, and numba checks no bounds."""
    if not GREEDY <= action < n_actions or action != int(action):
        raise ValueError("exploration: the rule's step() must return GREEDY or an action from 0 to n_actions - 1.")
    return int(action)


@jitable
def uniform_action(n_actions: int, rng: np.random.Generator) -> int:
    """Draw one of ``n_actions`` equally likely actions, several times faster than ``rng.integers``."""
    return int(rng.random() * n_actions)
