"""SB3's preprocessing of observations."""

import numpy as np

from sb3_ou_explore.deep.compiled.memory import INPUTS, matrix
from sb3_ou_explore.deep.compiled.workspace import Workspace
from sb3_ou_explore.jit import vectorised


@vectorised
def encode(space: Workspace, observations: np.ndarray, n: int) -> np.ndarray:
    """The network's input, of shape (features, n), for the observations in the first ``n`` of ``space.rows``."""
    features, rows, one_hot = matrix(space.features, space.table[0, INPUTS], n), space.rows, space.one_hot
    if len(one_hot) == 0:
        for column in range(n):
            for i in range(observations.shape[1]):
                features[i, column] = observations[rows[column], i] / space.divisor
        return features
    space.features[: features.size] = 0
    offset = 0
    for part in range(len(one_hot)):
        for column in range(n):
            value = observations[rows[column], part]
            if not 0 <= value < one_hot[part]:
                raise RuntimeError("An observation is outside the observation space; mend the env or its space.")
            features[offset + int(value), column] = 1
        offset += one_hot[part]
    return features
