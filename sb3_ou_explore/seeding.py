"""Random streams that are independent of each other and of the env's own."""

import zlib

import numpy as np

from sb3_ou_explore import checks


def stream(seed: int | None, purpose: str) -> np.random.Generator:
    """Return the generator that ``seed`` gives for one ``purpose``.

    ``default_rng(seed)`` would repeat the numbers that a Gymnasium env draws after ``reset(seed=seed)``.
    """
    entropy = None if seed is None else checks.integer("seed", seed)
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(zlib.crc32(purpose.encode()),)))
