"""Every choice in ScoutDQN's learner that is not one of DQN's arguments."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sb3_ou_explore import checks


class Recipe(NamedTuple):
    """Change a part with ``policy_kwargs={"recipe": {"rms_norm": False}}``, or as a subclass's ``recipe``."""

    #: Normalise each hidden layer by its root mean square, before the activation (Zhang and Sennrich, 2019).
    rms_norm: bool = True
    #: Boards and pictures go through our pooled convolutions, and not through SB3's extractors.
    pool: bool = True
    #: The first layer starts at this multiple of torch's usual weights.
    first_layer_gain: float = 0.1
    #: Observations are centred and divided by max(standard deviation, ``range_share`` × range), then clipped.
    standardize: bool = True
    range_share: float = 0.1
    clip: float = 10.0
    #: An n-step return stops before an off-policy action: at first, one that explored.
    cut_returns: bool = True
    #: Whenever an action is learned from, the network says afresh whether it is off-policy.
    refresh_cuts: bool = True
    #: The head holds the gaps between actions 1/(1 − ``advantage``) times as wide as they are, clear of its noise.
    advantage: float = 0.75
    #: The share of the future's value that a step loses by closing a loop, where the scout finds that state is hidden.
    loop_discount: float = 0.2
    #: The policy's weights are the mean over about this share of the updates so far. With 0 they are the latest.
    averaging: float = 0.1
    #: This share of the greedy training steps is taken with the latest weights, whose swings try the close calls.
    latest_share: float = 0.5
    #: Each update shrinks the weight matrices by this much of the learning rate, against learning episodes by heart.
    weight_decay: float = 0.15


#: The most that a field may be, where there is a limit.
LIMITS = {"advantage": 0.99, "loop_discount": 1.0, "averaging": 1.0, "latest_share": 1.0}


def make_recipe(changes: Mapping[str, Any]) -> Recipe:
    """The default recipe with ``changes``, checked, and with the field types that the kernels were compiled for."""
    checks.known_keys("recipe", changes, Recipe._fields)
    fields: dict[str, Any] = {}
    for name, value in changes.items():
        if isinstance(Recipe._field_defaults[name], bool):
            fields[name] = checks.flag(name, value)
        else:
            fields[name] = checks.number(name, value, 0, LIMITS.get(name, math.inf))
    return Recipe(**fields)
