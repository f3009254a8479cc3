"""Write an exploration rule, and compare it with ε-greedy and εz-greedy."""

import numpy as np
import tyro

from sb3_ou_explore import GREEDY, Rule, compare


class WholeEpisodes(Rule):
    """Spend a share ε of the episodes exploring, on one action that changes now and then."""

    compiled = True  # numba can compile step(); leave this out to run any Python

    def __init__(self, switch: float = 0.02) -> None:
        self.switch = switch

    def initial_state(self, n_actions, rng):
        return np.zeros(2)  # whether this episode explores, and the action

    def step(self, state, n_actions, epsilon, episode_start, rng):
        if episode_start:
            state[0] = rng.random() < epsilon
        if episode_start or rng.random() < self.switch:
            state[1] = int(rng.random() * n_actions)
        return int(state[1]) if state[0] else GREEDY


def main(timesteps: int = 200_000, seeds: int = 20) -> None:
    """Compare the rules on a chain of 21 states."""
    task = {"env_kwargs": {"length": 21}, "agent": "q-learning", "timesteps": timesteps}
    compare("ChainWorld-v0", settings={"exploration": WholeEpisodes}, seeds=seeds, jobs=1, **task)


if __name__ == "__main__":
    tyro.cli(main)
