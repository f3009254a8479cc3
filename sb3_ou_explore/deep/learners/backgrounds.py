"""Fitting the scaling of a board or picture, so that its background is 0 and what differs from that is about 1."""

from typing import Any

import numpy as np
import torch as th

from sb3_ou_explore.deep.networks.extractors import CLIP, PooledConvolutions

#: A typical difference from the background is this quantile of those that are not 0.
TYPICAL_QUANTILE = 0.9
#: A gain is kept until it is off by this factor.
SLACK = 4.0
_TINY = 1e-30


@th.no_grad()
def refit(extractors: list[PooledConvolutions], lead: th.Tensor, observations: Any, is_blank: bool) -> None:
    """The background is the median: of each pixel in a large picture, and of each plane on a board, whose walls matter.

    The first layer undoes a new gain. It cannot undo a new background, so once the network has learned anything, that
    moves only if the old one is further off than the clip.

    :param extractors: The online network's and the target network's.
    :param lead: Of the first layer's weights.
    """
    first = extractors[0]
    planes = first.planes(th.as_tensor(observations, device=first.gains.device)).transpose(0, 1)
    medians = planes.median(dim=1).values if first.picture.is_large else _plane_medians(planes)
    gaps = abs(planes - medians[:, None])
    sizes = first.gains.new_tensor([_typical(plane) for plane in gaps])
    wanted = th.where(sizes > _TINY, 1 / sizes, 1 / sizes.max() if is_blank and sizes.max() > _TINY else first.gains)
    is_off = is_blank | (wanted > SLACK * first.gains) | (wanted < first.gains / SLACK)
    gains = th.where(is_off, wanted, first.gains)
    has_moved = is_blank | (abs(medians - first.shifts).flatten(1).median(dim=1).values * gains > CLIP)
    if not is_blank:
        for weight in (lead, *(each.layers[0].weight for each in extractors)):
            weight.view(-1, len(gains) + 2, weight.shape[1])[:, : len(gains)] *= (first.gains / gains)[:, None]  # type: ignore[operator,index,arg-type]
    shifts = th.where(has_moved[:, None, None], medians, first.shifts)
    for each in extractors:
        each.gains.copy_(gains)
        each.shifts.copy_(shifts)


def _plane_medians(planes: th.Tensor) -> th.Tensor:
    return planes.flatten(1).median(dim=1).values[:, None, None].expand(-1, *planes.shape[2:])


def _typical(gaps: th.Tensor) -> float:
    differing = gaps[gaps > 0]
    return differing.kthvalue(1 + int(TYPICAL_QUANTILE * (len(differing) - 1))).values.item() if len(differing) else 0.0


def refuse_unknown_codes(space: Any, observations: np.ndarray) -> None:
    """They have no plane, and would pass for empty places. So does 0, with which SB3 pads a stack of frames."""
    is_outside = (observations < getattr(space, "low", 0)) | (observations > getattr(space, "high", 1))
    if len(unknown := observations[(is_outside & (observations != 0)) | (observations % 1 != 0)]):
        raise ValueError(f"An observation holds {unknown[0]}, which is no code of {space}; mend the env or its space.")
