"""Bringing the policy of a ScoutDQN of format 3 or 4 up to date. It goes on giving the values that it gave."""

from collections.abc import Mapping
from typing import Any

import torch as th

from sb3_ou_explore.deep.recipe import LIMITS, Recipe

#: The heads of those formats are linear, as ours is far below its knee.
DISTANT_KNEE = 2.0**14
_STATISTICS = "scaling._extra_state"


def upgraded_recipe(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Without the parts that are gone. Neither format had weight decay or pooling, nor format 3 a discount on loops."""
    if "dueling" not in saved:
        return dict(saved)
    kept = {"loop_discount": 0.0, "weight_decay": 0.0, "pool": False} | {
        name: value for name, value in saved.items() if name in Recipe._fields
    }
    return Recipe()._asdict() | kept | {"advantage": min(saved["advantage"], LIMITS["advantage"])}


def upgrade_weights(policy: Any, weights: dict[str, Any], prefix: str, *_: Any) -> None:
    """A hook for before ``policy.load_state_dict``, which changes that one's copy of the ``weights``."""
    if prefix + _STATISTICS not in weights:
        return
    for owner in (prefix, f"{prefix}q_net.", f"{prefix}q_net_target."):
        del weights[owner + _STATISTICS]
        factors = weights[f"{owner}scaling.factors"]
        added = factors.new_tensor([policy.recipe.clip, factors[-1], DISTANT_KNEE])
        weights[f"{owner}scaling.factors"] = th.cat([factors[:-1], added])
    head, n_actions = len(policy.q_net.q_net) - 2, int(policy.action_space.n)
    for network in ("q_net", "q_net_target"):
        for name in (f"{prefix}{network}.q_net.{head}.weight", f"{prefix}{network}.q_net.{head}.bias"):
            rows = weights[name]
            value = rows[:1] if len(rows) > n_actions else rows.mean(dim=0, keepdim=True)  # With dueling, or without.
            weights[name] = th.cat([value, rows[-n_actions:] / (1 - policy.recipe.advantage)])


def drop_misfit_moments(optimizer: th.optim.Optimizer) -> None:
    """A head that was saved without dueling has gained a row, which the optimizer's state for it lacks."""
    for parameter, state in list(optimizer.state.items()):
        if any(th.is_tensor(each) and each.ndim and each.shape != parameter.shape for each in state.values()):
            del optimizer.state[parameter]
