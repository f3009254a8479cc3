"""Arrays over torch's memory, for kernels.

A network is an int64 table with a row per layer: its sizes and the addresses of its tensors. One kernel then serves
every depth, and Python passes one array, not thirty. The engine checks the addresses before each call.
"""

from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic

from sb3_ou_explore.jit import vectorised

# Columns of the table. Each kind of tensor has two: the weight's address, then the bias's.
INPUTS, OUTPUTS = 0, 1
ONLINE, TARGET, MEAN, SQUARE, STEP, TARGET_COPY, GRADIENT = range(2, 16, 2)
ACTIVATIONS, LIVE = 16, 17
COLUMNS = 18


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
def size_of(table: np.ndarray, layer: int, bias: int) -> int:
    """The number of entries in a layer's weight (``bias=0``) or bias (``bias=1``)."""
    return table[layer, OUTPUTS] * (1 if bias else table[layer, INPUTS])


@vectorised
def matrix(scratch: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The start of ``scratch`` as a contiguous matrix."""
    return floats(scratch.ctypes.data, (rows, columns))
