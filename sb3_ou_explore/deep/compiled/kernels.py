"""The entry points: greedy actions, and a gradient step for each kind of target."""

import math
from typing import Any

import numpy as np

from sb3_ou_explore.deep.compiled.adam import adam_step, add_leads, clip_factor, follow
from sb3_ou_explore.deep.compiled.backward import backward, publish_gradient
from sb3_ou_explore.deep.compiled.forward import ONLINE, TARGET, forward
from sb3_ou_explore.deep.compiled.losses import huber_loss, quantile_huber_loss
from sb3_ou_explore.deep.compiled.memo import forget_if_changed, recall, remember
from sb3_ou_explore.deep.compiled.memory import ONE, Network, clear, floats
from sb3_ou_explore.deep.learners.targets import best_action, best_values, mark_off_policy, q_learning, relative_errors
from sb3_ou_explore.exploration.rule import GREEDY
from sb3_ou_explore.jit import vectorised


def fill_greedy(held: Any, which: int, observations: np.ndarray, actions: np.ndarray, legal: np.ndarray) -> None:
    """Replace each ``GREEDY`` in ``actions`` by the best legal action under ``which`` weights."""
    (network, rows, values), n = held.item, 0
    for env in range(len(actions)):
        if actions[env] == GREEDY:
            rows[n] = env
            n += 1
    forward(network, np.int64(which), observations, rows[:n], values)
    for column in range(n):
        env = rows[column]
        actions[env] = best_action(values[env], legal[env])


def dqn_update(held: Any, first: bool, last: bool, max_norm: float, adam: tuple[float, ...]) -> float:
    """Take DQN's or QR-DQN's gradient step on the workspace's batch, and return the loss.

    ``first`` and ``last`` mark the ends of a call to ``train``, between which nobody else touches the model.
    """
    space, memo, by_quantiles = held.item
    network, batch, n = space.network, space.batch, len(space.rows)
    if first:
        forget_if_changed(memo, network.tensors)
    missed = recall(memo, space.next_observations, space.next_target)
    if len(missed):
        forward(network, TARGET, space.next_observations, missed, space.next_target)
        remember(memo, space.next_observations, space.next_target, len(missed))
    q_learning(batch, space.next_target, space.targets)
    forward(network, ONLINE, space.observations, space.rows, space.online)
    outputs, delta = _start_gradient(network, n)
    if by_quantiles:
        loss = quantile_huber_loss(outputs, batch.actions, space.targets, delta)
    else:
        loss = huber_loss(outputs, batch.actions, space.targets, delta)
    backward(network, n)
    _descend(network, max_norm, adam, 0.0, last)
    return loss


def scout_weights(held: Any) -> None:
    """The first of three parts of ``ScoutLearner.update``, between which any convolutions run."""
    add_leads(held.item)


def scout_gradient(held: Any, n_updates: int) -> float:
    """From the workspace's batch to the MLP's gradient. Return the loss."""
    space, recipe, limit, factors, (values, bootstraps, errors) = held.item
    network, batch, n, unit, knee = space.network, space.batch, len(space.rows), float(factors[-2]), float(factors[-1])
    forward(network, TARGET, space.next_observations, space.rows, space.next_target)
    forward(network, ONLINE, space.observations, space.rows, space.online)
    # The head's expansion keeps the order of the actions, so only the chosen outputs need it.
    best_values(space.next_target, batch.next_legal, bootstraps)
    for row in range(n):
        values[row] = _expand(space.online[row, 0, batch.actions[row]], unit, knee)
        bootstraps[row] = _expand(bootstraps[row], unit, knee)
    relative_errors(batch, values, bootstraps, unit, knee, recipe.loop_discount, limit, errors)
    mark_off_policy(batch, space.online, errors, n_updates)
    delta, loss = _start_gradient(network, n)[1], 0.0
    for row in range(n):
        delta[batch.actions[row], row] = -errors[row] / n  # The expansion's slope is the error's divisor.
        loss += 0.5 * errors[row] ** 2 / n
    backward(network, n)
    return loss


def scout_step(held: Any, rate: float, tau: float, first: bool, last: bool, max_norm: float, adam: tuple) -> None:
    """Descend. The mean of the weights then moves by ``rate``, and the target network by ``tau``."""
    network, recipe = held.item[0].network, held.item[1]
    _descend(network, max_norm, adam, recipe.weight_decay, last)
    follow(network.tensors, np.float32(rate), np.float32(tau))


@vectorised
def _expand(output: float, unit: float, knee: float) -> float:
    return unit * (knee * math.sinh(output / knee) if output < 0 else output)


@vectorised
def _start_gradient(network: Network, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The outputs of the last pass, and zeros to take the loss's gradient."""
    last = network.layers[len(network.layers) - 1]
    clear(last.delta, last.outputs * n)
    return floats(last.values, (last.outputs, n)), floats(last.delta, (last.outputs, n))


@vectorised
def _descend(network: Network, max_norm: float, adam: tuple[float, ...], decay: float, publish: bool) -> None:
    """An infinite ``max_norm`` means no clipping."""
    factor = ONE if max_norm == np.inf else clip_factor(network.tensors, max_norm)
    adam_step(network.tensors, factor, adam, decay)
    if publish:
        publish_gradient(network.tensors, factor)
