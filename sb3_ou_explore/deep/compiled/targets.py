"""TD targets. Between two syncs the target network is a fixed function, so its answers are remembered."""

import numpy as np

from sb3_ou_explore.deep.compiled.features import encode
from sb3_ou_explore.deep.compiled.memory import TARGET, TARGET_COPY, floats, size_of
from sb3_ou_explore.deep.compiled.network import best_action, forward
from sb3_ou_explore.deep.compiled.workspace import Workspace
from sb3_ou_explore.jit import vectorised


@vectorised
def forget_if_changed(space: Workspace) -> None:
    """Compare the target network with our copy of it. Anyone may have written to it, so nothing less is safe."""
    table = space.table
    for layer in range(len(table)):
        for bias in range(2):
            size, changed = size_of(table, layer, bias), False
            now, copy = floats(table[layer, TARGET + bias], size), floats(table[layer, TARGET_COPY + bias], size)
            for i in range(size):
                changed |= now[i] != copy[i]
            if changed:
                space.memo.version[0] += 1
                for i in range(size):
                    copy[i] = now[i]


@vectorised
def compute_targets(space: Workspace) -> None:
    """Fill ``space.targets`` with reward + discount × the target network's values for its best next action."""
    batch, memo, targets, n_actions = space.batch, space.memo, space.targets, space.n_actions
    observations, misses = batch.next_observations, 0
    bits = observations.view(np.uint32)
    for row in range(len(targets)):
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
            for quantile in range(targets.shape[1]):
                targets[row, quantile] = memo.values[slot, quantile]
        else:
            space.rows[misses], space.slots[misses] = row, slot
            misses += 1
    if misses:
        outputs = forward(space.table, TARGET, space.use_tanh, encode(space, observations, misses))
        for column in range(misses):
            row, slot, best = space.rows[column], space.slots[column], best_action(outputs, column, n_actions)
            for quantile in range(targets.shape[1]):
                targets[row, quantile] = memo.values[slot, quantile] = outputs[quantile * n_actions + best, column]
            for i in range(bits.shape[1]):
                memo.keys[slot, i] = bits[row, i]
            memo.stamps[slot] = memo.version[0]
    for row in range(len(targets)):
        for quantile in range(targets.shape[1]):
            targets[row, quantile] = batch.rewards[row] + batch.discounts[row] * targets[row, quantile]
