"""The manual's tables and overview picture, from a study's report folder, or from several that hold its parts."""

from collections.abc import Callable
from pathlib import Path

import matplotlib as mpl
import numpy as np
import tyro
from matplotlib.figure import Figure
from scipy import stats

from sb3_ou_explore.studies.metrics import CellResult, format_metric, short
from sb3_ou_explore.studies.report import plots
from sb3_ou_explore.studies.report.results import Results
from sb3_ou_explore.studies.score.statistics import p_value


def arms_of(chosen: dict[str, dict[str, CellResult]]) -> list[str]:
    return list(dict.fromkeys(arm for cells in chosen.values() for arm in cells))


def entry(cell: CellResult, metric: str, first: CellResult | None) -> str:
    """A mark shows where an arm's mean return clearly differs from the first arm's."""
    if metric == "solved" and cell.settings["solved"] is not None:
        return f"{cell.per_seed[metric].sum():.0f} of {len(cell.seeds)}"
    if metric == "cpu_seconds" and metric in cell.summary:
        return f"{short(cell.summary[metric].value)} s"
    text = format_metric(cell, metric)
    if first and metric in ("mean_return", "final_return"):
        ours, theirs = cell.per_seed[metric], first.per_seed[metric]
        text += (" ▲" if ours.mean() > theirs.mean() else " ▼") if p_value(theirs, ours) < 0.05 else ""
    return text


def table(chosen: dict[str, dict[str, CellResult]], metrics: list[str]) -> None:
    """A row for each task, and in each entry all of ``metrics``. An arm that has no runs on a task is left empty."""
    arms = arms_of(chosen)
    print(f"\n{'; '.join(metrics)}\n\n| task | {' | '.join(arms)} |\n|---|{'--:|' * len(arms)}")
    for task, cells in chosen.items():
        first = cells.get(arms[0])
        entries = {arm: "; ".join(entry(cell, metric, first) for metric in metrics) for arm, cell in cells.items()}
        print(f"| {task} | {' | '.join(entries.get(arm, '') for arm in arms)} |")


def log_geometric_mean(values: np.ndarray, axis: int) -> np.ndarray:
    return np.log(values).mean(axis)


def log_median(values: np.ndarray, axis: int) -> np.ndarray:
    return np.log(np.median(values, axis))


def speed_up(pairs: list[tuple[CellResult, CellResult]], centre: Callable[..., np.ndarray] = log_median) -> str:
    """The geometric mean over tasks of the ratio of typical steps to solve, resampling the seeds of every cell."""

    def ratio(*samples: np.ndarray, axis: int) -> np.ndarray:
        centres = np.array([centre(sample, axis) for sample in samples])
        return np.exp(np.mean(centres[1::2] - centres[::2], axis=0))

    samples = [cell.per_seed["steps_to_solve"] for pair in pairs for cell in pair]
    low, high = stats.bootstrap(samples, ratio, method="percentile", rng=np.random.default_rng(0)).confidence_interval
    return f"{ratio(*samples, axis=0):.2f}× [{low:.2f}, {high:.2f}]"


def overall(cells: list[CellResult]) -> str:
    """One arm's runs solved, and the geometric mean of their steps, with equal weight for each task."""

    def geometric_mean(*samples: np.ndarray, axis: int) -> np.ndarray:
        return np.exp(np.mean([log_geometric_mean(sample, axis) for sample in samples], axis=0))

    steps, solved = ([cell.per_seed[metric] for cell in cells] for metric in ("steps_to_solve", "solved"))
    text = f"solved {sum(map(sum, solved)):.0f} of {sum(map(len, solved))}, at worst {min(map(np.mean, solved)):.0%}"
    text += f"; geometric mean of steps {geometric_mean(*steps, axis=0):,.0f}"
    if min(map(len, steps)) < 2:
        return text
    test = stats.bootstrap(steps, geometric_mean, method="percentile", rng=np.random.default_rng(0))
    return text + " [{:,.0f}, {:,.0f}]".format(*test.confidence_interval)


def overview(chosen: dict[str, dict[str, CellResult]], path: Path) -> None:
    columns = min(len(chosen), 3 if len(chosen) < 7 else 4)
    rows = -(-len(chosen) // columns)
    with mpl.rc_context(plots.STYLE):
        figure = Figure(figsize=(max(6, 3.4 * columns), 0.5 + 2.8 * rows), layout="constrained")
        for index, (task, cells) in enumerate(chosen.items(), 1):
            lines = plots.draw_curves(figure.add_subplot(rows, columns, index, title=task), cells)
        figure.legend(lines, list(cells), loc="outside lower center", ncols=len(cells), frameon=False)
        figure.savefig(path, dpi=90)


def main(
    folders: tyro.conf.Positional[tuple[Path, ...]],
    metrics: tuple[str, ...] = ("mean_return", "steps_to_solve+solved+cpu_seconds", "explored_share"),
    picture: Path | None = None,
    without: tuple[str, ...] = (),
) -> None:
    """Print the tables, each arm's totals and the first one's speed-ups, and draw ``picture``, but for ``without``.

    Metrics that are joined by + share a table. A later folder's runs of an arm on a task replace an earlier one's.
    """
    chosen: dict[str, dict[str, CellResult]] = {}
    for task, cells in (item for folder in folders for item in Results(folder).tasks.items()):
        if task not in without:
            chosen.setdefault(task, {}).update({arm: cell for arm, cell in cells.items() if arm not in without})
    for metric in metrics:
        table(chosen, metric.split("+"))
    first, *rivals = arms_of(chosen)
    scored = {
        task: cells for task, cells in chosen.items() if next(iter(cells.values())).settings["solved"] is not None
    }
    print()
    for arm in (first, *rivals):
        if own := [cells[arm] for cells in scored.values() if arm in cells]:
            print(f"{arm}: {overall(own)}")
    for rival in rivals:
        shared = {
            task: (cells[first], cells[rival]) for task, cells in scored.items() if {first, rival} <= cells.keys()
        }
        if not (pairs := list(shared.values())) or min(len(cell.seeds) for pair in pairs for cell in pair) < 2:
            continue
        ratios = f"{speed_up(pairs)} by medians, {speed_up(pairs, log_geometric_mean)} by geometric means"
        print(f"steps to solve, {rival} ÷ {first}: {ratios}")
        if len(rivals) == 1:
            print(*(f"    {task}: {speed_up([pair])}" for task, pair in shared.items()), sep="\n")
    if picture:
        arms = arms_of(chosen)  # One legend serves all tasks, so each needs all arms, in one order.
        whole = {task: {arm: cells[arm] for arm in arms} for task, cells in chosen.items() if len(cells) == len(arms)}
        overview(whole, picture)


if __name__ == "__main__":
    tyro.cli(main)
