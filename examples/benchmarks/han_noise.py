"""Han's Figure 1: white noise against OU noise of the same variance."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
import tyro
from matplotlib.figure import Figure

from sb3_ou_explore import OUProcess
from sb3_ou_explore.seeding import stream
from sb3_ou_explore.studies.report import plots
from sb3_ou_explore.studies.score.statistics import estimate

PATH_STEPS, WALK_STEPS, LAGS = 200, 100, 20


def main(path: Path = Path("docs/images/han-noise.png"), theta: float = 0.3, paths: int = 100) -> None:
    """Draw the figure, and print its numbers with 95% intervals. Each path is also the velocity of one walk."""
    noises = {
        "OU": OUProcess(theta=theta, shape=(paths, 2), seed=0).sample(PATH_STEPS),
        "white": stream(0, "white").standard_normal((PATH_STEPS, paths, 2)),
    }
    with mpl.rc_context(plots.STYLE):
        figure = Figure(figsize=(11, 4.5), layout="constrained")
        axes = figure.subplot_mosaic([["white", "white lags", "walks"], ["OU", "OU lags", "walks"]])
        for (name, noise), colour in zip(noises.items(), plots.COLOURS, strict=False):
            products = [(noise[lag:] * noise[: PATH_STEPS - lag]).mean(axis=(0, 2)) for lag in range(LAGS + 1)]
            correlation, walks = estimate(np.transpose(products)), np.cumsum(noise[:WALK_STEPS], axis=0)
            numbers = {f"autocorrelation at lag {lag}": np.array(correlation)[:, lag] for lag in (1, 5)}
            numbers[f"distance after {WALK_STEPS} steps"] = np.array(estimate(np.linalg.norm(walks[-1], axis=1)))
            for label, (value, low, high) in numbers.items():
                print(f"{name}, {label}: {value:.3f} [{low:.3f}, {high:.3f}]")
            axes[name].plot(noise[:, 0, 0], color=colour, linewidth=1)
            axes[name].set(title=f"{name} noise", xlabel="step")
            axes[f"{name} lags"].bar(range(LAGS + 1), correlation.value, color=colour)
            axes[f"{name} lags"].set(title="autocorrelation", xlabel="lag", xticks=range(0, LAGS + 1, 5))
            axes["walks"].plot(walks[..., 0], walks[..., 1], color=colour, linewidth=0.4, alpha=0.7)[0].set_label(name)
        axes["OU lags"].plot(np.exp(-theta * np.arange(LAGS + 1)), "k:", label="exp(−θ·lag)")
        axes["OU lags"].legend(frameon=False)
        axes["walks"].set(title=f"{paths} walks of {WALK_STEPS} steps", aspect="equal")
        for line in axes["walks"].legend(frameon=False).get_lines():
            line.set_linewidth(2)
        figure.savefig(path, dpi=100)


if __name__ == "__main__":
    tyro.cli(main)
