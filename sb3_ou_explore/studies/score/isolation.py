"""Keeping a run, or one of its evaluations, apart from the rest of its process."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

_GLOBAL_GENERATORS = threading.RLock()


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Give the block the global generators, seeded, and one torch thread. Put them back afterwards."""
    with _GLOBAL_GENERATORS, ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        np.random.seed(seed)
        random.seed(seed)
        if th := sys.modules.get("torch"):
            stack.callback(th.set_rng_state, th.get_rng_state())
            th.default_generator.manual_seed(seed)
            if th.get_num_threads() > 1:
                stack.callback(th.set_num_threads, th.get_num_threads())
                th.set_num_threads(1)
        yield
