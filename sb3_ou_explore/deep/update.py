"""The update on torch, for what SB3's ``train`` cannot do: masked targets, and ScoutDQN's."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch as th
from sb3_contrib.common.utils import quantile_huber_loss
from stable_baselines3.common.utils import polyak_update
from torch import nn
from torch.nn import functional

from sb3_ou_explore.deep.replay import empty_batch
from sb3_ou_explore.deep.sampling import Sampler
from sb3_ou_explore.deep.targets import advantage_learning, q_learning
from sb3_ou_explore.deep.weighting import weigh
from sb3_ou_explore.jit import call


class TorchUpdate:
    """Make a new one when :meth:`is_current` fails."""

    def __init__(self, model: Any, batch_size: int) -> None:
        model._prepare_buffer(model.replay_buffer)
        self._batch = empty_batch(batch_size, int(model.action_space.n))
        self._sampler = Sampler(model, self._batch)

    def is_current(self, batch_size: int) -> bool:
        return batch_size == len(self._batch.actions) and self._sampler.is_current()

    def train(self, model: Any, gradient_steps: int) -> float:
        """Take the gradient steps and return their mean loss."""
        model.policy.set_training_mode(True)
        (online, target), optimizer, total = model._family.networks(model), model.policy.optimizer, 0.0
        for step in range(gradient_steps):
            self._sampler.draw(*model._horizon())
            loss = self._loss(model, *(_tensors(each, model.device) for each in self._sampler.observations()))
            self._sampler.keep_cuts()
            optimizer.zero_grad()
            loss.backward()
            if model.max_grad_norm is not None:
                th.nn.utils.clip_grad_norm_(model.policy.parameters(), model.max_grad_norm)
            optimizer.step()
            if model._family.has_recipe and (tau := model._tau_after(step)):
                polyak_update(online.parameters(), target.parameters(), tau)
                polyak_update(model.batch_norm_stats, model.batch_norm_stats_target, 1.0)
            total += loss.item()
        return total / gradient_steps

    def _loss(self, model: Any, observations: Any, next_observations: Any) -> th.Tensor:
        family, batch, (size, n_actions) = model._family, self._batch, self._batch.legal.shape
        online, target = family.networks(model)
        scale = model.policy.scaling.reward_scale.item() if family.has_recipe else 1.0

        def outputs(network: Any, inputs: Any) -> th.Tensor:
            return network(inputs).reshape(size, -1, n_actions) / scale

        @th.no_grad()
        def array(network: Any, inputs: Any) -> np.ndarray:
            return _array(outputs(network, inputs))

        next_target = array(target, next_observations)
        targets = np.empty(next_target.shape[:2], np.float32)
        if family.has_recipe:
            arrays = array(online, next_observations), next_target, array(target, observations)
            call(advantage_learning, batch, *arrays, model.policy.recipe, scale, targets, what="the targets")
        else:
            call(q_learning, batch, next_target, targets, what="the targets")
        actions = th.as_tensor(batch.actions, device=model.device)
        with _last_hidden(online.q_net.modules() if family.has_recipe else ()) as seen:
            values = outputs(online, observations)
        for hidden in seen[-1:]:
            call(weigh, model._weighting, _array(hidden.T), _array(values), batch.actions, targets, what="the targets")
        taken = th.take_along_dim(values, actions.view(-1, 1, 1), dim=2).squeeze(2)
        wanted = th.from_numpy(targets).to(taken)
        if family.by_quantiles:
            return quantile_huber_loss(taken, wanted, sum_over_quantiles=True)
        threshold = np.inf if family.has_recipe else 1.0  # Only the squared error learns the mean.
        return functional.huber_loss(taken, wanted, delta=threshold)


@contextmanager
def _last_hidden(layers: Iterable[nn.Module]) -> Iterator[list[th.Tensor]]:
    """Collects what the last linear layer is given, unless the MLP has no hidden layer."""
    seen: list[th.Tensor] = []
    linear = [layer for layer in layers if isinstance(layer, nn.Linear)]
    with ExitStack() as undo:
        if len(linear) > 1:
            undo.enter_context(linear[-1].register_forward_pre_hook(lambda _, given: seen.append(given[0])))
        yield seen


def _array(tensor: th.Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.detach().float().cpu().numpy())


def _tensors(observations: Any, device: th.device) -> Any:
    if isinstance(observations, dict):
        return {key: _tensors(part, device) for key, part in observations.items()}
    return th.as_tensor(observations, device=device)
