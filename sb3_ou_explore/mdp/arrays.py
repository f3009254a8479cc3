"""A finite MDP, stored as the few outcomes of each state and action."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sb3_ou_explore import checks


class FiniteMDP:
    """S states and A actions, each pair with M possible outcomes, so memory grows with S·A·M and not with S².

    The other outcome arrays may have any shape that broadcasts to that of ``next_states``, if they have three axes.

    :param next_states: Shape (S, A, M): where each outcome leads.
    :param probabilities: Each outcome's probability. Pad with zeros where a pair has fewer than M.
    :param rewards: Each outcome's reward.
    :param terminated: Whether an outcome ends the episode.
    :param start: The first state, or a probability for each state.
    """

    def __init__(
        self,
        next_states: ArrayLike,
        probabilities: ArrayLike,
        rewards: ArrayLike,
        terminated: ArrayLike = False,
        start: ArrayLike = 0,
    ) -> None:
        shape = np.shape(next_states)
        if len(shape) != 3 or 0 in shape:
            raise ValueError(f"next_states has shape {shape}; pass an array of shape (states, actions, outcomes).")
        self.n_states, self.n_actions = shape[:2]
        self.next_states = _frozen("next_states", indices("next_states", next_states, self.n_states), shape, np.int64)
        self.probabilities = _frozen("probabilities", probabilities, shape, np.float64)
        self.rewards = _frozen("rewards", rewards, shape, np.float64)
        self.terminated = _frozen("terminated", terminated, shape, np.bool_)
        if np.ndim(start) == 0:
            start = np.arange(self.n_states) == checks.integer("start", start, 0, self.n_states - 1)
        self.start = _frozen("start", start, (self.n_states,), np.float64)
        check_distribution("probabilities", self.probabilities)
        check_distribution("start", self.start)
        if not np.isfinite(self.rewards).all():
            raise ValueError("rewards holds NaN or infinity; pass finite numbers.")
        #: The running sums that :func:`draw` samples from.
        self.cumulative, self.start_cumulative = _cumulative(self.probabilities), _cumulative(self.start)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):  # Compiled code trusts the constructor's checks.
            raise AttributeError(f"{name} cannot be changed; build a new FiniteMDP.")
        super().__setattr__(name, value)

    @classmethod
    def from_dense(
        cls, transitions: ArrayLike, rewards: ArrayLike, terminal: ArrayLike = (), start: ArrayLike = 0
    ) -> Self:
        """Build an MDP from textbook arrays.

        :param transitions: Shape (S, A, S): the probability of each next state.
        :param rewards: Shape (S, A) or (S, A, S).
        :param terminal: The states whose entry ends the episode, as indices or as a mask.
        :param start: The first state, or a probability for each state.
        """
        transitions, rewards, terminal = np.array(transitions, float), np.asarray(rewards), np.asarray(terminal)
        if transitions.ndim != 3 or transitions.shape[0] != transitions.shape[2]:
            raise ValueError(f"transitions has shape {transitions.shape}; pass the shape (states, actions, states).")
        if rewards.shape not in (transitions.shape, transitions.shape[:2]):
            raise ValueError(f"rewards has shape {rewards.shape}; pass {transitions.shape[:2]} or {transitions.shape}.")
        ends = indices("terminal", np.flatnonzero(terminal) if terminal.dtype == bool else terminal, len(transitions))
        transitions[ends] = 0.0  # Nothing leaves a terminal state, so its rows may be left empty.
        transitions[ends, :, ends] = 1.0
        check_distribution("transitions", transitions)
        width = np.count_nonzero(transitions, axis=2).max()
        next_states = np.argsort(transitions == 0, axis=2, kind="stable")[..., :width]
        rewards = rewards[..., None] if rewards.ndim == 2 else np.take_along_axis(rewards, next_states, 2)
        return cls(
            next_states, np.take_along_axis(transitions, next_states, 2), rewards, np.isin(next_states, ends), start
        )


def draw(cumulative: np.ndarray, uniform: float) -> int:
    """The first outcome whose running sum exceeds ``uniform``, as Gymnasium's toy-text envs pick it."""
    low, high = 0, len(cumulative) - 1
    while low < high:
        middle = (low + high) >> 1
        if cumulative[middle] > uniform:
            high = middle
        else:
            low = middle + 1
    return low


def indices(name: str, values: ArrayLike, count: int) -> np.ndarray:
    """Return ``values`` as integers, all below ``count``. Compiled code indexes with them unchecked."""
    array = np.asarray(values)
    if not ((array >= 0) & (array < count) & (array % 1 == 0)).all():
        raise ValueError(f"{name} is out of range; pass whole numbers from 0 to {count - 1}.")
    return array.astype(np.int64)


def check_distribution(name: str, array: np.ndarray) -> None:
    """Refuse an array whose last axis does not hold probabilities."""
    wrong = ~((array >= 0).all(axis=-1) & (abs(array.sum(axis=-1) - 1.0) < 1e-6))
    if wrong.any():
        where = np.argwhere(wrong)[0].tolist() or ""
        raise ValueError(f"{name}{where} is no distribution; pass non-negative numbers that sum to 1.")


def _frozen(name: str, values: ArrayLike, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    given = np.shape(values)
    if given and (len(given) != len(shape) or any(n not in (1, m) for n, m in zip(given, shape, strict=True))):
        raise ValueError(f"{name} has shape {given}; pass the shape {shape}, or one number.")
    array = np.array(np.broadcast_to(values, shape), dtype, order="C")
    array.flags.writeable = False
    return array


def _cumulative(probabilities: np.ndarray) -> np.ndarray:
    sums = probabilities.cumsum(axis=-1)
    return sums / sums[..., -1:]  # Rounding must not leave room for a padded outcome.
