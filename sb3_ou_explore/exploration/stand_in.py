"""A legal action in place of an illegal one that a rule suggests. Rules know nothing of masks."""

import numpy as np

from sb3_ou_explore.exploration.rule import GREEDY
from sb3_ou_explore.jit import jitable

#: The slots of the state: the suggestion that the ranks were drawn for, or GREEDY; then a rank for each action.
_DRAWN_FOR, _RANKS = 0, 1


def first_stand_in(n_actions: int) -> np.ndarray:
    """One env's state for :func:`legal_action`."""
    return np.r_[GREEDY, np.zeros(n_actions)]


@jitable
def legal_action(suggestion: int, mask: np.ndarray, state: np.ndarray, afresh: bool, rng: np.random.Generator) -> int:
    """Return ``suggestion`` if it is legal or ``GREEDY``, and else the legal action of the highest random rank.

    The ranks last for as long as the suggestion does, so a burst keeps its direction. They are independent of it,
    so if the rule favours no action, the legal ones are equally likely.

    :param afresh: Forget the ranks, as at the start of an episode.
    """
    if afresh or suggestion != state[_DRAWN_FOR]:
        state[_DRAWN_FOR] = GREEDY
    if suggestion == GREEDY or mask[suggestion]:
        return suggestion
    choice, highest = GREEDY, -1.0
    for action in range(len(mask)):
        if state[_DRAWN_FOR] == GREEDY:
            state[_RANKS + action] = rng.random()
        if mask[action] and state[_RANKS + action] > highest:
            choice, highest = action, state[_RANKS + action]
    if choice == GREEDY:
        raise ValueError("The action mask has no legal action; end the episode there, or allow one.")
    state[_DRAWN_FOR] = suggestion
    return choice
