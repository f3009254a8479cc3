"""Han's Figure 1: white noise against OU noise. It trains nothing, so it has a study file of its own kind."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from sb3_ou_explore import checks
from sb3_ou_explore.exploration import OUProcess
from sb3_ou_explore.seeding import stream
from sb3_ou_explore.studies import plots, store
from sb3_ou_explore.studies.sources import digest, versions
from sb3_ou_explore.studies.statistics import estimate
from sb3_ou_explore.studies.tables import write_csv

PATH_STEPS, WALK_STEPS, LAGS = 200, 100, 20


def run(table: Mapping[str, Any], out: Path) -> Path:
    """Write the figure and its numbers, and return their folder. Each seed is one path and one walk."""
    checks.known_keys("The study", table, ["name", "description", "seeds", "noise"])
    if not isinstance(table["noise"], dict):
        raise ValueError("noise is not valid; make it a table, headed [noise], with theta and sigma.")
    checks.known_keys("[noise]", table["noise"], ["theta", "sigma"])
    n = checks.integer("seeds", table.get("seeds", 100), 1, 10_000)
    process = OUProcess(**table["noise"], shape=(n, 2), seed=0)
    sigma = checks.number("sigma", process.sigma, 0, strict=True)
    noises = {"OU": process.sample(PATH_STEPS), "white": stream(0, "white").normal(0, sigma, (PATH_STEPS, n, 2))}
    settings = {"theta": process.theta, "sigma": sigma, "seeds": n, "versions": versions(), "cells": []}
    folder, rows = out / f"{store.slug(str(table.get('name', 'noise')))}-{digest(settings)[:8]}", []
    with mpl.rc_context(plots.STYLE):
        figure = Figure(figsize=(11, 4.5), layout="constrained")
        axes = figure.subplot_mosaic([["white", "white lags", "walks"], ["OU", "OU lags", "walks"]])
        for (name, noise), colour in zip(noises.items(), plots.COLOURS, strict=False):
            products = [(noise[lag:] * noise[: PATH_STEPS - lag]).mean(axis=(0, 2)) for lag in range(LAGS + 1)]
            correlation = estimate(np.transpose(products) / sigma**2)
            walks = np.cumsum(noise[:WALK_STEPS], axis=0)
            rows += [
                (name, "autocorrelation", lag, *values) for lag, values in enumerate(zip(*correlation, strict=True))
            ]
            rows.append((name, "distance", WALK_STEPS, *estimate(np.linalg.norm(walks[-1], axis=1))))
            axes[name].plot(noise[:, 0, 0], color=colour, linewidth=1)
            axes[name].set(title=f"{name} noise", xlabel="step")
            axes[f"{name} lags"].bar(range(LAGS + 1), correlation.value, color=colour)
            axes[f"{name} lags"].set(title="autocorrelation", xlabel="lag", xticks=range(0, LAGS + 1, 5))
            axes["walks"].plot(walks[..., 0], walks[..., 1], color=colour, linewidth=0.4, alpha=0.7)[0].set_label(name)
        axes["OU lags"].plot(np.exp(-process.theta * np.arange(LAGS + 1)), "k:", label="exp(−θ·lag)")
        axes["OU lags"].legend(frameon=False)
        axes["walks"].set(title=f"{n} walks of {WALK_STEPS} steps", aspect="equal")
        for line in axes["walks"].legend(frameon=False).get_lines():
            line.set_linewidth(2)
        plots.save(figure, folder / "noise")
    write_csv(folder / "summary.csv", ["noise", "metric", "steps", "value", "low", "high"], rows)
    store.write(folder / "settings.json", settings, indent=2)
    return folder
