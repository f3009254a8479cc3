"""Between two syncs DQN's target network is a fixed function, so its outputs are remembered."""

from typing import NamedTuple

import numpy as np

from sb3_ou_explore.deep.compiled.memory import floats
from sb3_ou_explore.jit import vectorised

MEMO_SLOTS = 2**16
MEMO_BYTES = 2**25


class Memo(NamedTuple):
    """A hash table from observations to the target network's outputs."""

    keys: np.ndarray
    values: np.ndarray
    #: An entry is valid if its stamp is ``version[0]``, which rises when the target network changes.
    stamps: np.ndarray
    version: np.ndarray
    #: The rows of a batch that were not found, and the slot of each.
    missed: np.ndarray
    slots: np.ndarray


def empty_memo(width: int, outputs: int, batch_size: int) -> Memo:
    slots = min(MEMO_SLOTS, 2 ** (MEMO_BYTES // (4 * (width + outputs + 2)) // 2).bit_length())
    keys, values = np.zeros((slots, width), np.uint32), np.zeros((slots, outputs), np.float32)
    return Memo(keys, values, np.zeros(slots, np.int64), np.ones(1, np.int64), *np.zeros((2, batch_size), np.int64))


@vectorised
def forget_if_changed(memo: Memo, tensors: np.ndarray) -> None:
    """Compare the target network with our copy of it. Anyone may have written to it, so nothing less is safe."""
    for index in range(len(tensors)):
        size, changed = tensors[index].rows * tensors[index].width, False
        now, copy = floats(tensors[index].target, size), floats(tensors[index].copy, size)
        for i in range(size):
            changed |= now[i] != copy[i]
        if changed:
            memo.version[0] += 1
            for i in range(size):
                copy[i] = now[i]


@vectorised
def recall(memo: Memo, observations: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill the rows of ``out`` whose observations are known, and return the numbers of the others."""
    bits, misses = observations.view(np.uint32), 0
    flat = floats(out.ctypes.data, (len(out), memo.values.shape[1]))
    for row in range(len(bits)):
        code = np.uint64(0)
        for i in range(bits.shape[1]):
            code = (code + np.uint64(bits[row, i])) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing.
            code ^= code >> np.uint64(32)
        slot = np.int64(code & np.uint64(len(memo.stamps) - 1))
        known = memo.stamps[slot] == memo.version[0]
        if known:
            for i in range(bits.shape[1]):
                known &= memo.keys[slot, i] == bits[row, i]
        if known:
            for i in range(flat.shape[1]):
                flat[row, i] = memo.values[slot, i]
        else:
            memo.missed[misses], memo.slots[misses] = row, slot
            misses += 1
    return memo.missed[:misses]


@vectorised
def remember(memo: Memo, observations: np.ndarray, outputs: np.ndarray, misses: int) -> None:
    """Keep the outputs, by now computed, that the last :func:`recall` missed."""
    bits, flat = observations.view(np.uint32), floats(outputs.ctypes.data, (len(outputs), memo.values.shape[1]))
    for miss in range(misses):
        row, slot = memo.missed[miss], memo.slots[miss]
        for i in range(flat.shape[1]):
            memo.values[slot, i] = flat[row, i]
        for i in range(bits.shape[1]):
            memo.keys[slot, i] = bits[row, i]
        memo.stamps[slot] = memo.version[0]
