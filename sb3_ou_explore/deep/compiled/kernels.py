"""The two entry points: a gradient step, and greedy actions."""

from typing import Any

import numpy as np

from sb3_ou_explore.deep.compiled.adam import adam_step, clip_factor
from sb3_ou_explore.deep.compiled.features import encode
from sb3_ou_explore.deep.compiled.losses import huber_loss, quantile_huber_loss
from sb3_ou_explore.deep.compiled.memory import ONLINE
from sb3_ou_explore.deep.compiled.network import ONE, backward, best_action, forward, publish_gradient
from sb3_ou_explore.deep.compiled.targets import compute_targets, forget_if_changed
from sb3_ou_explore.exploration.rule import GREEDY


def update(
    held: Any, first: bool, last: bool, max_norm: float, lr: float, beta1: float, beta2: float, eps: float
) -> float:
    """Take a gradient step on the workspace's batch and return the loss. An infinite ``max_norm`` means no clipping.

    ``first`` and ``last`` mark the ends of a call to ``train``, between which nobody else touches the model.
    """
    space = held.item
    batch, targets, n_actions = space.batch, space.targets, space.n_actions
    n, n_quantiles = targets.shape
    if first:
        forget_if_changed(space)
    compute_targets(space)
    for row in range(n):
        if not 0 <= batch.actions[row] < n_actions:
            raise RuntimeError("The replay buffer holds an action outside the action space; mend what fills it.")
        space.rows[row] = row
    features = encode(space, batch.observations, n)
    outputs = forward(space.table, ONLINE, space.use_tanh, features)
    loss: Any = 0.0
    values = space.scratch[:n_quantiles]
    for row in range(n):
        taken = batch.actions[row]
        for quantile in range(n_quantiles):
            values[quantile] = outputs[quantile * n_actions + taken, row]
        loss += quantile_huber_loss(values, targets[row]) if space.quantile_loss else huber_loss(values, targets[row])
        for quantile in range(n_quantiles):
            for action in range(n_actions):
                outputs[quantile * n_actions + action, row] = 0
            outputs[quantile * n_actions + taken, row] = values[quantile] / np.float32(n)
    backward(space.table, space.use_tanh, features, space.scratch)
    factor = ONE if max_norm == np.inf else clip_factor(space.table, max_norm)
    adam_step(space.table, space.zeros, factor, lr, beta1, beta2, eps)
    if last:
        publish_gradient(space.table, factor)
    return loss / n


def fill_greedy(held: Any, observations: np.ndarray, actions: np.ndarray) -> None:
    """Replace each ``GREEDY`` in ``actions`` by the online network's best action."""
    space, n = held.item, 0
    for env in range(len(actions)):
        if actions[env] == GREEDY:
            space.rows[n] = env
            n += 1
    outputs = forward(space.table, ONLINE, space.use_tanh, encode(space, observations, n))
    for column in range(n):
        actions[space.rows[column]] = best_action(outputs, column, space.n_actions)
