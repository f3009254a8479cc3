"""The arrays that the kernels share."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sb3_ou_explore.deep.compiled.memory import ACTIVATIONS, COLUMNS, GRADIENT, INPUTS, LIVE, OUTPUTS, TARGET_COPY

MEMO_SLOTS = 2**16
MEMO_BYTES = 2**25


class Layout(NamedTuple):
    """All that decides the shape of a workspace."""

    #: Of the input, each hidden layer and the output.
    widths: tuple[int, ...]
    use_tanh: bool
    n_actions: int
    quantile_loss: bool
    #: The sizes of the one-hot parts of an observation; empty if it is used as it is, divided by ``divisor``.
    one_hot: tuple[int, ...]
    divisor: float
    batch_size: int
    n_envs: int


class Batch(NamedTuple):
    """Transitions as a buffer's ``sample`` gives them, a row each."""

    observations: np.ndarray
    next_observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    #: (1 − done) times the discount.
    discounts: np.ndarray


class Memo(NamedTuple):
    """A hash table from next observations to the target network's values for its best action."""

    keys: np.ndarray
    values: np.ndarray
    #: An entry is valid if its stamp is ``version[0]``, which rises when the target network changes.
    stamps: np.ndarray
    version: np.ndarray


class Workspace(NamedTuple):
    table: np.ndarray
    use_tanh: bool
    n_actions: int
    quantile_loss: bool
    one_hot: np.ndarray
    divisor: np.float32
    batch: Batch
    memo: Memo
    #: Row numbers, and the memo slot of each.
    rows: np.ndarray
    slots: np.ndarray
    targets: np.ndarray
    features: np.ndarray
    scratch: np.ndarray
    zeros: np.ndarray


def allocate(layout: Layout) -> tuple[Workspace, list[dict[int, np.ndarray]]]:
    """Return a workspace, and for each layer the arrays that its row of the table points to, by column."""
    widths, n = layout.widths, max(layout.batch_size, layout.n_envs)
    n_quantiles, observed = widths[-1] // layout.n_actions, len(layout.one_hot) or widths[0]
    table, owned = np.zeros((len(widths) - 1, COLUMNS), np.int64), []
    for row, (inputs, outputs) in zip(table, pairwise(widths), strict=True):
        arrays = {ACTIVATIONS: _floats(outputs, n), LIVE: _floats(outputs)}
        for column in (TARGET_COPY, GRADIENT):
            arrays[column], arrays[column + 1] = _floats(outputs, inputs), _floats(outputs)
        row[[INPUTS, OUTPUTS, *arrays]] = inputs, outputs, *(array.ctypes.data for array in arrays.values())
        owned.append(arrays)
    size, largest = layout.batch_size, max(a * b for a, b in pairwise(widths))
    slots = min(MEMO_SLOTS, 2 ** (MEMO_BYTES // (4 * (observed + n_quantiles + 2)) // 2).bit_length())
    workspace = Workspace(
        table=table,
        use_tanh=layout.use_tanh,
        n_actions=layout.n_actions,
        quantile_loss=layout.quantile_loss,
        one_hot=np.array(layout.one_hot, np.int64),
        divisor=np.float32(layout.divisor),
        batch=Batch(_floats(size, observed), _floats(size, observed), np.zeros(size, np.int64), *_floats(2, size)),
        memo=Memo(
            np.zeros((slots, observed), np.uint32),
            _floats(slots, n_quantiles),
            np.zeros(slots, np.int64),
            np.ones(1, np.int64),
        ),
        rows=np.zeros(n, np.int64),
        slots=np.zeros(n, np.int64),
        targets=_floats(size, n_quantiles),
        features=_floats(widths[0] * n),
        scratch=_floats(max(widths[1:]) * n + largest),
        zeros=_floats(largest),
    )
    return workspace, owned


def _floats(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, as torch's tensors do: vector loads that straddle two are slower."""
    spare = np.zeros(math.prod(shape) + 16, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
