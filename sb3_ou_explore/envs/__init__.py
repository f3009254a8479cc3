"""Small worlds that are hard to explore, each a finite MDP."""

import gymnasium as gym


def register_worlds() -> None:
    """Register the worlds with Gymnasium. Each enforces its own step limit, which depends on its size."""
    for name in ("ChainWorld", "DeepSea", "RiverSwim", "SparseGrid"):
        gym.register(f"{name}-v0", entry_point=f"{__name__}.worlds:{name}")
