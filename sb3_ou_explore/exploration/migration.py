"""Bringing the rule state of a saved model up to the current format."""

import numpy as np

from sb3_ou_explore.exploration.rule import Rule
from sb3_ou_explore.exploration.rules import EZRule, OURule

#: The version of saved models, deep and tabular.
MODEL_FORMAT = 4


def check_format(version: object, source: object) -> None:
    """Refuse a model that a later version saved."""
    if version not in range(1, MODEL_FORMAT + 1):
        raise ValueError(
            f"{source} has format {version}, and this version reads up to {MODEL_FORMAT}; upgrade sb3-ou-explore."
        )


def migrated(rule: Rule, state: np.ndarray, version: int, size: int) -> np.ndarray:
    """One env's ``state`` of ``rule``, as saved in format ``version``, in today's layout of ``size`` numbers."""
    # A subclass may have appended numbers to its parent's state, which are kept, or have a layout of its own.
    if version == 1 and isinstance(rule, OURule) and len(state) == size - 3:
        # Format 1 has the age, what is owed, the gate and the preferences, and no record of episodes or bursts.
        return np.insert(state, 3, [0.0, 0.0, 0.0])
    if version in (2, 3) and isinstance(rule, OURule) and len(state) == size + 1:
        return np.delete(state, 6)  # The action that last led a burst.
    if version <= 2 and type(rule).initial_state is EZRule.initial_state:
        return np.r_[state, 0.0, 0.0]  # Nothing is owed, and the burst's first ε is unknown.
    return state
