"""Pictures of a finite MDP whose states lie on a grid."""

import numpy as np

from sb3_ou_explore.mdp.arrays import FiniteMDP

_PLAIN, _GAIN, _LOSS, _WALL, _AGENT = range(5)
_SIGNS = np.array(list(".+-#A"))
_COLOURS = np.array([(235, 235, 235), (0, 158, 115), (213, 94, 0), (60, 60, 60), (0, 114, 178)], np.uint8)


def cells(mdp: FiniteMDP, layout: np.ndarray, state: int) -> np.ndarray:
    """What each cell shows. A state is marked if entering it can pay or cost a tenth of the largest reward."""
    kinds = np.full(mdp.n_states, _PLAIN)
    rewards = np.where(mdp.probabilities > 0, mdp.rewards, 0.0)
    threshold = 0.1 * abs(rewards).max()
    kinds[mdp.next_states[rewards < -threshold]] = _LOSS
    kinds[mdp.next_states[rewards > threshold]] = _GAIN
    kinds[state] = _AGENT
    return np.where(layout < 0, _WALL, kinds[layout])


def as_text(grid: np.ndarray) -> str:
    """One character a cell."""
    return "".join("".join(row) + "\n" for row in _SIGNS[grid])


def as_image(grid: np.ndarray) -> np.ndarray:
    """One square a cell, smaller on large grids."""
    side = int(np.clip(1024 // max(grid.shape), 1, 32))
    image = _COLOURS[grid].repeat(side, axis=0).repeat(side, axis=1)
    if side > 4:
        image[::side] = image[:, ::side] = 255
    return image
