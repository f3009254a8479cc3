"""Results as pictures. Figures are made without pyplot, so the user's backend and open figures are left alone."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from sb3_ou_explore.files import atomic_write
from sb3_ou_explore.studies.metrics import CellResult
from sb3_ou_explore.studies.report.findings import Findings
from sb3_ou_explore.studies.run.store import slug
from sb3_ou_explore.studies.score.statistics import estimate

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
# Names are the user's text: a dollar sign in one must not start a formula, and in SVG the reader's fonts draw them.
STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def save(figure: Figure, stem: Path) -> None:
    """Write the figure as PNG and SVG."""
    for suffix in ("png", "svg"):
        with atomic_write(stem.with_name(f"{stem.name}.{suffix}")) as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure.savefig(file, format=suffix, dpi=110)


def write_plots(results: Findings) -> None:
    """Draw each task's learning curves, and its state visits where the states can be drawn."""
    with mpl.rc_context(STYLE):
        for task, arms in results.tasks.items():
            save(_curves(task, arms), picture(results, task, "curves"))
            if all(result.visits is not None for result in arms.values()):
                save(_visits(task, arms), picture(results, task, "visits"))


def picture(results: Findings, task: str, kind: str) -> Path:
    """The path of one of a task's figures, without its suffix."""
    tasks = dict.fromkeys(entry["task"] for entry in results.settings["cells"])
    return results.folder / f"{list(tasks).index(task) + 1}-{slug(task)}-{kind}"


def draw_curves(axes: Any, arms: dict[str, CellResult], kind: str = "greedy") -> list[Any]:
    """Draw each arm's mean ``greedy``, ``training_curve`` or ``cells``, with a band. Return the lines for a legend."""
    lines, settings, training = [], next(iter(arms.values())).settings, kind == "training_curve"
    for index, result in enumerate(arms.values()):
        x = result.bin_ends if training else settings["checkpoints"]
        mean, low, high = estimate(getattr(result, kind))
        known, colour = ~np.isnan(mean), COLOURS[index % len(COLOURS)]
        style = {"linestyle": ("-", "--", ":")[index // len(COLOURS) % 3], "marker": "o" if known.sum() == 1 else None}
        lines += axes.plot(np.array(x)[known], mean[known], color=colour, zorder=3 if index else 4, **style)
        axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    if not training and (settings["spacing"] == "log" or settings.get("evaluate_growth")):
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter("")
    if kind == "greedy" and settings["solved"] is not None:
        axes.axhline(settings["solved"], color="grey", linestyle=":", linewidth=1)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel("episodes" if settings["episodes"] else "steps")
    labels = {"greedy": "greedy return", "cells": "distinct cells seen"}
    axes.set_ylabel(labels.get(kind, f"training {settings['training_curve'].replace('_', ' ')}"))
    return lines


def _curves(task: str, arms: dict[str, CellResult]) -> Figure:
    kinds = ["greedy", "training_curve", *(["cells"] if next(iter(arms.values())).cells is not None else [])]
    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, kind in zip(figure.subplots(1, len(kinds)), kinds, strict=True):
        lines = draw_curves(axes, arms, kind)
    solved = "" if next(iter(arms.values())).settings["solved"] is None else "; dotted: solved"
    figure.suptitle(f"{task}: mean of {max(len(result.seeds) for result in arms.values())} seeds, 95% bands{solved}")
    figure.legend(lines, list(arms), loc="outside lower center", ncols=min(len(arms), 5), frameon=False)
    return figure


def _visits(task: str, arms: dict[str, CellResult]) -> Figure:
    grids: list[Any] = [result.visits for result in arms.values()]
    shares = [np.where(grid < 0, np.nan, grid / max(grid[grid > 0].sum(), 1)) for grid in grids]
    positive = np.concatenate([share[share > 0] for share in shares])
    norm, flat = LogNorm(positive.min(), max(positive.max(), 2 * positive.min())), len(grids[0]) == 1
    columns = 1 if flat else min(len(arms), 3)
    rows = -(-len(arms) // columns)
    figure = Figure(figsize=(10, 1.2 + rows * (0.8 if flat else 3.0)), layout="constrained")
    figure.get_layout_engine().set(hspace=0.06)  # type: ignore[call-arg,union-attr]
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes, (arm, result), share in zip(panels, arms.items(), shares, strict=False):
        shown: Any = {"extent": result.extent or None, "aspect": "auto" if flat or result.extent else "equal"}
        axes.imshow(np.isnan(share), cmap="Greys", vmin=0, vmax=1.6, interpolation="nearest", **shown)
        image = axes.imshow(np.ma.masked_where(~(share > 0), share), norm=norm, interpolation="nearest", **shown)
        axes.set_title(arm, loc="left")
        if result.extent:
            axes.set(xlabel="observation[0]", ylabel="observation[1]")
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.set_yticks([])
    for axes in panels[len(arms) :]:
        axes.set_visible(False)
    figure.colorbar(image, ax=panels, label="share of training steps", format="%g")
    figure.suptitle(f"{task}: where each arm acted (blank: never)")
    return figure
