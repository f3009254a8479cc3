"""The entry points: greedy actions, and a gradient step for each kind of target."""

from typing import Any

import numpy as np

from sb3_ou_explore.deep.compiled.adam import adam_step, clip_factor, polyak
from sb3_ou_explore.deep.compiled.backward import backward, publish_gradient
from sb3_ou_explore.deep.compiled.forward import ONLINE, TARGET, forward, forward_again
from sb3_ou_explore.deep.compiled.losses import huber_loss, quantile_huber_loss
from sb3_ou_explore.deep.compiled.memo import forget_if_changed, recall, remember
from sb3_ou_explore.deep.compiled.memory import LINEAR, ONE, Network, clear, floats
from sb3_ou_explore.deep.learners.targets import advantage_learning, best_action, q_learning
from sb3_ou_explore.deep.learners.weighting import weigh
from sb3_ou_explore.exploration.rule import GREEDY
from sb3_ou_explore.jit import vectorised


def fill_greedy(held: Any, observations: np.ndarray, actions: np.ndarray, legal: np.ndarray) -> None:
    """Replace each ``GREEDY`` in ``actions`` by the online network's best legal action."""
    (network, rows, values), n = held.item, 0
    for env in range(len(actions)):
        if actions[env] == GREEDY:
            rows[n] = env
            n += 1
    forward(network, ONLINE, observations, rows[:n], values)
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
        loss = huber_loss(outputs, batch.actions, space.targets, ONE, delta)
    _descend(network, n, max_norm, adam, last)
    return loss


def scout_update(
    held: Any, tau: float, reward_scale: float, first: bool, last: bool, max_norm: float, adam: tuple[float, ...]
) -> float:
    """Likewise ScoutDQN's, after which the target network moves by ``tau``."""
    space, recipe, weighting = held.item
    network, batch, rows, n = space.network, space.batch, space.rows, len(space.rows)
    forward(network, ONLINE, space.next_observations, rows, space.next_online)
    forward_again(network, TARGET, rows, space.next_target)
    forward(network, TARGET, space.observations, rows, space.target)
    forward_again(network, ONLINE, rows, space.online)  # Last, as the backward pass needs its values.
    advantage_learning(batch, space.next_online, space.next_target, space.target, recipe, reward_scale, space.targets)
    weigh(weighting, _last_hidden(network, n), space.online, batch.actions, space.targets)
    outputs, delta = _start_gradient(network, n)
    loss = huber_loss(outputs, batch.actions, space.targets, np.float32(np.inf), delta)  # The squared error.
    _descend(network, n, max_norm, adam, last)
    if tau:
        polyak(network.tensors, np.float32(tau))
    return loss


@vectorised
def _last_hidden(network: Network, n: int) -> np.ndarray:
    """What the last linear layer was given in the last pass; no units if that is the observation."""
    below = 0
    for index in range(2, len(network.layers)):
        if network.layers[index].kind == LINEAR:
            below = index - 1
    return floats(network.layers[below].values, (network.layers[below].outputs if below else 0, n))


@vectorised
def _start_gradient(network: Network, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The outputs of the last pass, and zeros to take the loss's gradient."""
    last = network.layers[len(network.layers) - 1]
    clear(last.delta, last.outputs * n)
    return floats(last.values, (last.outputs, n)), floats(last.delta, (last.outputs, n))


@vectorised
def _descend(network: Network, n: int, max_norm: float, adam: tuple[float, ...], publish: bool) -> None:
    """An infinite ``max_norm`` means no clipping."""
    backward(network, n)
    factor = ONE if max_norm == np.inf else clip_factor(network.tensors, max_norm)
    adam_step(network.tensors, factor, adam)
    if publish:
        publish_gradient(network.tensors, factor)
