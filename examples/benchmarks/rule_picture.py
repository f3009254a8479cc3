"""Draw when and how each rule explores, for the manual."""

from pathlib import Path

import numpy as np
import tyro
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from sb3_ou_explore.exploration import RULES
from sb3_ou_explore.studies.report.plots import COLOURS

BLIND = {name: rule for name, rule in RULES.items() if name != "scout"}
EPISODES, STEPS, SKIPPED = 40, 200, 20


def main(path: Path = Path("docs/images/rules.png")) -> None:
    """A row is an episode and a colour is one of three actions, at ε = 0.1."""
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    for axes, (name, rule_class) in zip(figure.subplots(1, len(BLIND), sharey=True), BLIND.items(), strict=True):
        rule, rng = rule_class(), np.random.default_rng(0)
        state = rule.initial_state(3, rng)
        actions = [[rule.step(state, 3, 0.1, t == 0, rng) for t in range(STEPS)] for _ in range(SKIPPED + EPISODES)]
        colours = ListedColormap(["#f4f4f4", *COLOURS[:3]])
        axes.imshow(actions[SKIPPED:], cmap=colours, vmin=-1, vmax=2, aspect="auto", interpolation="nearest")
        axes.set(title=name, xlabel="step")
    figure.axes[0].set_ylabel("episode")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    tyro.cli(main)
