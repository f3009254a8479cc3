"""Bringing the rule state of a saved model up to the current format."""

import numpy as np

from sb3_ou_explore.exploration.rule import GREEDY, Rule
from sb3_ou_explore.exploration.rules import EZRule, OURule, ou

#: The version of saved models, deep and tabular.
MODEL_FORMAT = 5
#: Each earlier format has this many of the first fields of ``ou``, and then the preferences.
OU_FIELDS = {1: 3, 2: 7, 3: 7, 4: 6}
_FRESH_OU_FIELDS = [GREEDY if name == "leader" else 0.0 for name in ou.FIELD_NAMES]


def check_format(version: object, source: object) -> None:
    """Refuse a model that a later version saved."""
    if version not in range(1, MODEL_FORMAT + 1):
        raise ValueError(
            f"{source} has format {version}, and this version reads up to {MODEL_FORMAT}; upgrade sb3-ou-explore."
        )


def migrated(rule: Rule, state: np.ndarray, version: int, size: int) -> np.ndarray:
    """One env's ``state`` of ``rule``, as saved in format ``version``, in today's layout of ``size`` numbers."""
    if isinstance(rule, OURule) and version in OU_FIELDS:
        fresh = _FRESH_OU_FIELDS[OU_FIELDS[version] :]
        # A subclass may have appended numbers to its parent's state, which are kept, or have a layout of its own.
        if len(state) + len(fresh) == size:
            return np.insert(state, OU_FIELDS[version], fresh)
    if version <= 2 and type(rule).initial_state is EZRule.initial_state:
        return np.r_[state, 0.0, 0.0]  # Nothing is owed, and the burst's first ε is unknown.
    return state
