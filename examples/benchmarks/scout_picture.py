"""Draw where ε-greedy, OU noise and the scout go in a maze, for the manual."""

from pathlib import Path

import gymnasium as gym
import tyro
from matplotlib.figure import Figure

from sb3_ou_explore import OUDQN
from sb3_ou_explore.studies.report.plots import COLOURS

RULES = {"white": "ε-greedy", "ou": "OU noise", "scout": "the scout"}
ROWS, GAP = 4, 0.25


def main(path: Path = Path("docs/images/maze.png"), steps: int = 5000, seed: int = 0) -> None:
    """Each dot is a step. The whole run is warm-up, so no step is greedy."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (rule, title), colour in zip(figure.subplots(1, len(RULES)), RULES.items(), COLOURS, strict=False):
        env = gym.make("PointMaze-v0", rows=ROWS)
        model = OUDQN("MlpPolicy", env, exploration=rule, learning_starts=steps, buffer_size=steps, seed=seed)
        axes.scatter(*model.learn(steps).replay_buffer.next_observations[:, 0].T, s=3, color=colour, alpha=0.4)
        for wall in range(1, ROWS):
            axes.hlines(wall / ROWS, *((0, 1 - GAP) if wall % 2 else (GAP, 1)), color="black")
        axes.set(title=title, xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], aspect="equal")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    tyro.cli(main)
