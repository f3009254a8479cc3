"""Small worlds that are hard to explore: six finite MDPs, and two with continuous observations."""

import gymnasium as gym

_HOMES = {
    "ChainWorld": "worlds",
    "DeepSea": "worlds",
    "RiverSwim": "worlds",
    "SparseGrid": "worlds",
    "Plain": "lattices",
    "Hill": "lattices",
    "PointMaze": "maze",
    "SwingUp": "swing_up",
}


def register_worlds() -> None:
    """Register the worlds with Gymnasium. Each enforces its own step limit, which may depend on its size."""
    for name, home in _HOMES.items():
        gym.register(f"{name}-v0", entry_point=f"{__name__}.{home}:{name}")
