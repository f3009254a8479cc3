"""Every choice in ScoutDQN's learner that is not one of DQN's arguments."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sb3_ou_explore import checks


class Recipe(NamedTuple):
    """Change a part with ``policy_kwargs={"recipe": {"dueling": False}}``, or as a subclass's ``recipe``."""

    #: Normalise each hidden layer by its root mean square, before the activation (Zhang and Sennrich, 2019).
    rms_norm: bool = True
    #: Q = V + A − mean A (Wang et al., 2016).
    dueling: bool = True
    #: The first layer starts at this multiple of torch's usual weights.
    first_layer_gain: float = 0.1
    #: The last layer starts at zero, so that no action is preferred before a reward has been seen.
    zero_start: bool = True
    #: Observations are centred and divided by max(standard deviation, ``range_share`` × range), then clipped.
    standardize: bool = True
    range_share: float = 0.1
    clip: float = 10.0
    #: Rewards are divided by max(largest reward, ``return_share`` × largest discounted return), both in size.
    scale_rewards: bool = True
    return_share: float = 0.1
    #: An n-step return stops before an off-policy action: at first, one that explored.
    cut_returns: bool = True
    #: Whenever an action is learned from, the target network says afresh whether it is off-policy.
    refresh_cuts: bool = True
    #: The online network picks the action to bootstrap from, and the lower of the two networks' values of it counts.
    double: bool = True
    #: The share of an action's gap to the best one that is taken off its target.
    advantage: float = 0.85
    #: The share of the future's value that a step loses by closing a loop, where the scout finds that state is hidden.
    loop_discount: float = 0.2
    #: Under a shaped reward, states whose errors are always large count for less.
    weigh_errors: bool = True
    #: With the scout, every step explores until a reward has been seen.
    await_reward: bool = True


#: What the recipes in models of format 3 leave unsaid.
FORMAT_3 = {"loop_discount": 0.0, "weigh_errors": False, "await_reward": False}


def make_recipe(changes: Mapping[str, Any]) -> Recipe:
    """The default recipe with ``changes``, checked, and with the field types that the kernels were compiled for."""
    checks.known_keys("recipe", changes, Recipe._fields)
    fields: dict[str, Any] = {}
    for name, value in changes.items():
        if isinstance(Recipe._field_defaults[name], bool):
            fields[name] = checks.flag(name, value)
        else:
            fields[name] = checks.number(name, value, 0, 1 if name == "loop_discount" else math.inf)
    return Recipe(**fields)
