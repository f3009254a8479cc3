"""Arrays over torch's memory, for kernels.

A network is two tables, of layers and of tensors, that hold sizes and addresses. One kernel then serves every MLP,
and Python passes two arrays, not thirty. The engine checks the addresses before each call.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from sb3_ou_explore.jit import vectorised

ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)

# The kinds of layer. A LOOKUP is a first Linear layer that picks the weights of one-hot inputs.
INPUT, LOOKUP, LINEAR, RMS_NORM, DUELING, RELU, LEAKY_RELU, TANH, ELU, SILU, GELU = range(11)
#: In place of a count of classes: the number is a feature that the convolutions have made.
LEARNED = -1

LAYER = np.dtype(
    [
        ("kind", np.int64),
        ("inputs", np.int64),
        ("outputs", np.int64),
        ("weight", np.int64),  # The row of its weight among the tensors, or -1. A bias has the next row.
        ("values", np.int64),  # The address of its outputs.
        ("delta", np.int64),  # The address of the loss's gradient at its outputs.
        ("spare", np.int64),  # The address of scratch space; for the INPUT, of the shifts, the gains and the clip.
        # LeakyReLU's slope, ELU's alpha, RMSNorm's eps or Dueling's gain; for the INPUT, whether it needs a delta.
        ("option", np.float32),
    ],
    align=True,
)
#: A tensor's shape, then addresses: of its weights, of Adam's state, and of arrays of ours. The ``online`` weights
#: learn. They are the ``acting`` ones, the model's own, unless those are a mean that they are ahead of by ``lead``.
TENSOR = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("rows", "width"),
            *("online", "target", "acting", "lead"),
            *("mean", "square", "step"),
            *("copy", "gradient", "live", "zeros"),
        )
    ]
)


class Network(NamedTuple):
    layers: np.ndarray
    tensors: np.ndarray
    #: For each number of an observation, its count of one-hot classes, 0, or ``LEARNED``.
    classes: np.ndarray


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    signature = types.CPointer(types.float32)(types.int64)
    return signature, lambda context, builder, sig, args: builder.inttoptr(
        args[0], context.get_value_type(sig.return_type)
    )


@vectorised
def floats(address: int, shape: Any) -> np.ndarray:
    """The float32 array at ``address``."""
    return carray(_pointer(address), shape)  # type: ignore[call-arg]


@vectorised
def clear(address: int, size: int) -> None:
    values = floats(address, size)
    for i in range(size):
        values[i] = ZERO
