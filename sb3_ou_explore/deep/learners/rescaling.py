"""Fitting the scaling to what is typical in the replay, and the weights to it, so that the policy stays as it was.

There are no absolute constants, so units do not matter, and nothing is remembered, so no extreme outlives the buffer.
"""

from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor
from torch import nn

from sb3_ou_explore.deep.learners import backgrounds
from sb3_ou_explore.deep.learners.averaging import Average
from sb3_ou_explore.deep.networks.extractors import CombinedPictures, pooled_parts
from sb3_ou_explore.deep.networks.heads import compress
from sb3_ou_explore.deep.networks.scaling import KNEE
from sb3_ou_explore.deep.replay.scout import ScoutReplay
from sb3_ou_explore.observations import Rows

#: A reading is odd if it lies this many times further from the median than this quantile of those that differ from it.
FENCE, FENCE_QUANTILE = 10.0, 0.9
#: The gain of a number that has never changed. Any change then reaches the clip, whatever its units.
CONSTANT_GAIN = 1e30
#: A scale is kept until it is off by this factor. Before a user's extractor, where no layer can undo it, by this one.
SLACK, EXTRACTOR_SLACK = 2.0, 10.0
#: A *small* reward is this quantile of the sizes of those that are not 0.
SMALL_QUANTILE = 0.25
#: A penalty of over this many small rewards has no say in the unit.
LARGEST_PENALTY = 100.0
#: The unit is at least this share of a return.
RETURN_SHARE = 0.2
#: The head's weights grow by at most this factor, since larger ones would take too long to unlearn.
MOST_GROWTH = 30.0
#: The scaling is fitted to this many observations, and the head to this many.
ROWS, HEAD_ROWS = 4096, 256
#: That is done again when the transitions have grown by this share, and at the latest after this many.
GROWTH, INTERVAL = 0.1, 5000
#: A buffer that is being refilled says what is typical of observations, and of rewards, once it holds this many.
ENOUGH_OBSERVATIONS, ENOUGH_REWARDS = 5000, 300


class Rescaler:
    """Decides when to look at the replay again: now and then, and at the first reward."""

    def __init__(self) -> None:
        self._due_at, self._knows_reward = 0.0, False

    def __call__(self, policy: Any, average: Average, replay: ScoutReplay, experience: int) -> None:
        """:param experience: The transitions that the buffer would hold had it never been emptied."""
        if (replay.n_added < self._due_at and replay.has_reward == self._knows_reward) or not replay.size:
            return
        leads, is_whole = average.leads_of(policy.q_net), _is_blank(policy) or replay.size >= experience // 2
        if (policy.scaling.width or policy.pictures) and (is_whole or replay.size >= ENOUGH_OBSERVATIONS):
            observations, n_rows = replay.spread_sample(ROWS)
            if policy.scaling.width:
                rescale_observations(policy, leads, observations, n_rows)
            if policy.pictures:
                rescale_pictures(policy, leads, observations)
        rewards = replay.rewards()
        if (is_whole or replay.size >= ENOUGH_REWARDS) and (unit := value_unit(rewards, replay.effective_horizon())):
            # An older model's head is linear, and stays so until it has a huge penalty to reach.
            knee = KNEE if rewards.min() / LARGEST_PENALTY < -unit else policy.scaling.knee.item()
            rescale_values(policy, leads, replay.spread_sample(HEAD_ROWS)[0], unit, knee)
        self._due_at, self._knows_reward = replay.n_added + min(GROWTH * replay.n_added, INTERVAL), replay.has_reward


def value_unit(rewards: np.ndarray, horizon: float) -> float:
    """The largest ordinary reward, or a share of ``horizon`` steps of them if that is more; 0 if all are 0.

    A huge prize is there to be won, and so sets the unit. A huge penalty is there to be avoided, and would drown the
    rewards that are left, so the head reaches its value by its exponential part.
    """
    sizes = abs(rewards[rewards != 0])
    small = float(np.quantile(sizes, SMALL_QUANTILE, method="lower")) if len(sizes) else 0.0
    if small < 1 / CONSTANT_GAIN:
        return 0.0
    ordinary = abs(rewards[rewards / LARGEST_PENALTY >= -small])
    return float(max(ordinary.max(), RETURN_SHARE * horizon * ordinary.mean(dtype=float)))


def typical(numbers: np.ndarray, range_share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, its spread max(standard deviation, ``range_share`` × range), and the readings that count."""
    n, median = len(numbers), np.sort(numbers, axis=0)[len(numbers) // 2]
    gaps = numbers - median
    distances, differing = np.sort(abs(gaps), axis=0), np.count_nonzero(gaps, axis=0)
    place = np.minimum(n - differing + (FENCE_QUANTILE * (differing - 1)).astype(int), n - 1)
    usual = abs(gaps) / FENCE <= distances[place, np.arange(len(place))]
    gaps = np.where(usual, gaps, 0).astype(float)
    spread = np.maximum(gaps.std(axis=0, where=usual), range_share * np.ptp(gaps, axis=0))
    return median + gaps.mean(axis=0, where=usual), spread, usual


@th.no_grad()
def rescale_observations(policy: Any, leads: list[th.Tensor], observations: Any, n_rows: int) -> None:
    """Standardise as ``observations`` call for. The first layer undoes the change, exactly but for what was clipped."""
    scaling, recipe, is_blank = policy.scaling, policy.recipe, _is_blank(policy)
    features, numbers = _features(policy), Rows.zeros(scaling.parts, n_rows).fill(observations)
    if features is None and not is_blank and scaling.clip.isinf():  # The user trained it on raw observations.
        return
    means, spreads, usual = typical(numbers, recipe.range_share)
    slack = EXTRACTOR_SLACK if features is None else SLACK
    shifts, gains = (each.cpu().numpy().astype(float) for each in (scaling.shifts, scaling.gains))
    varies = spreads > 1 / CONSTANT_GAIN
    is_off = (gains * spreads > slack) | (gains * spreads < 1 / slack) | (abs(means - shifts) > spreads * slack / 2)
    moved = np.flatnonzero(is_blank | (varies & is_off))
    old = np.clip((numbers[:, moved] - shifts[moved]) * gains[moved], -scaling.clip.item(), scaling.clip.item())
    shifts[moved], gains[moved] = means[moved], 1 / np.maximum(spreads[moved], 1 / CONSTANT_GAIN)
    if features is not None and len(moved):
        slopes, offsets = varies * 1.0, np.zeros(len(moved))  # A blank network only forgets what has never changed.
        if not is_blank:
            slopes, offsets = _fit((numbers[:, moved] - shifts[moved]) * gains[moved], old, usual[:, moved])
        for weight, bias in _layer(policy, leads, 0):
            columns = features[moved]
            bias += weight[:, columns] @ th.as_tensor(offsets).to(weight)
            weight[:, columns] *= th.as_tensor(slopes).to(weight)
    scaling.shifts.copy_(th.from_numpy(shifts))
    scaling.gains.copy_(th.from_numpy(gains))
    scaling.clip.fill_(recipe.clip)


def rescale_pictures(policy: Any, leads: list[th.Tensor], observations: Any) -> None:
    online, target = (pooled_parts(each.features_extractor) for each in (policy.q_net, policy.q_net_target))
    lead = dict(zip(policy.q_net.parameters(), leads, strict=True))
    for key, extractor in online.items():
        part = observations if key is None else observations[key]
        if extractor.picture.codes:
            backgrounds.refuse_unknown_codes(extractor._observation_space, part)
        elif policy.recipe.standardize:
            backgrounds.refit([extractor, target[key]], lead[extractor.layers[0].weight], part, _is_blank(policy))


@th.no_grad()
def rescale_values(policy: Any, leads: list[th.Tensor], observations: Any, unit: float, knee: float) -> None:
    """Count values in ``unit``. The head keeps every choice, and the values as nearly as a linear layer can."""
    scaling = policy.scaling
    old, old_knee = scaling.unit.item(), scaling.knee.item()
    if old / SLACK < unit < old * SLACK and knee == old_knee and not _is_blank(policy):
        return
    policy.set_training_mode(False)
    values = policy.q_net(policy.obs_to_tensor(observations)[0]).cpu().double().reshape(-1, 1)
    (slope,), (offset,) = _fit(compress(values, old, old_knee).numpy(), compress(values, unit, knee).numpy(), True)
    slope, offset = np.array([slope, offset]) * min(1.0, MOST_GROWTH / slope)
    for place, (weight, bias) in enumerate(_layer(policy, leads, -1)):
        weight *= slope
        bias *= slope
        bias[0] += offset if place else 0.0  # The state's value. A lead is a difference, and has no offset.
    scaling.unit.fill_(unit)
    scaling.knee.fill_(knee)


def _fit(x: np.ndarray, y: np.ndarray, counts: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the slope and offset of the least-squares line through the rows that count."""
    x_mean, y_mean, variance = x.mean(axis=0, where=counts), y.mean(axis=0, where=counts), x.var(axis=0, where=counts)
    covariance = np.mean((x - x_mean) * (y - y_mean), axis=0, where=counts)
    slope = np.divide(covariance, variance, out=np.ones_like(variance), where=np.ptp(x, axis=0) > 0)
    return slope, y_mean - slope * x_mean


def _linear(network: Any, index: int) -> nn.Linear:
    return [module for module in network.q_net.modules() if isinstance(module, nn.Linear)][index]


def _is_blank(policy: Any) -> bool:
    """Whether the network gives the same values for every observation, as a new one does."""
    return not _linear(policy.q_net, -1).weight.any()


def _layer(policy: Any, leads: list[th.Tensor], index: int) -> list[tuple[th.Tensor, th.Tensor]]:
    """A linear layer's weight and bias: their leads, then in the online and in the target network."""
    online, target = _linear(policy.q_net, index), _linear(policy.q_net_target, index)
    lead = dict(zip(policy.q_net.parameters(), leads, strict=True))
    return [(lead[online.weight], lead[online.bias]), (online.weight, online.bias), (target.weight, target.bias)]


def _features(policy: Any) -> np.ndarray | None:
    """Which input of the first layer each standardised number is; None if a user's extractor lies between them."""
    extractor, space, start = policy.q_net.features_extractor, policy.observation_space, 0
    starts: dict[str | None, int] = {None: 0}
    if type(extractor) in (CombinedExtractor, CombinedPictures):
        for key, inner in extractor.extractors.items():
            starts[key], start = start, start + getattr(inner, "features_dim", get_flattened_obs_dim(space[key]))
    elif type(extractor) is not FlattenExtractor:
        return None
    return np.concatenate([starts[part.key] + np.arange(part.width) for part in policy.scaling.parts])
