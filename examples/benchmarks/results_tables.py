"""The manual's tables and overview picture, from a study's report folder, or from several with other arms."""

from collections.abc import Callable
from pathlib import Path

import matplotlib as mpl
import numpy as np
import tyro
from matplotlib.figure import Figure
from scipy import stats

from sb3_ou_explore.studies import plots
from sb3_ou_explore.studies.metrics import CellResult, format_metric
from sb3_ou_explore.studies.results import Results
from sb3_ou_explore.studies.statistics import p_value


def table(chosen: dict[str, dict[str, CellResult]], metric: str) -> None:
    """A row for each task. A mark shows where an arm's mean clearly differs from the first arm's."""
    arms = list(next(iter(chosen.values())))
    print(f"\n{metric}\n\n| task | {' | '.join(arms)} |\n|---|{'--:|' * len(arms)}")
    for task, cells in chosen.items():
        first, entries = cells[arms[0]].per_seed[metric], []
        for cell in cells.values():
            clear = metric == "mean_return" and p_value(first, cell.per_seed[metric]) < 0.05
            mark = (" ▲" if cell.per_seed[metric].mean() > first.mean() else " ▼") if clear else ""
            entries.append(format_metric(cell, metric) + mark)
        print(f"| {task} | {' | '.join(entries)} |")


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
    metrics: tuple[str, ...] = ("mean_return", "steps_to_solve", "solved", "explored_share"),
    picture: Path | None = None,
    without: tuple[str, ...] = (),
) -> None:
    """Print the tables, each arm's totals and the first one's speed-ups, and draw ``picture``, but for ``without``."""
    chosen: dict[str, dict[str, CellResult]] = {}
    for task, cells in (item for folder in folders for item in Results(folder).tasks.items()):
        if task not in without:
            chosen.setdefault(task, {}).update({arm: cell for arm, cell in cells.items() if arm not in without})
    for metric in metrics:
        table(chosen, metric)
    first, *rivals = next(iter(chosen.values()))
    print()
    for arm in (first, *rivals):
        if scored := [cells[arm] for cells in chosen.values() if cells[arm].settings["solved"] is not None]:
            print(f"{arm}: {overall(scored)}")
    for rival in rivals:
        pairs = [(cells[first], cells[rival]) for cells in chosen.values()]
        ratios = f"{speed_up(pairs)} by medians, {speed_up(pairs, log_geometric_mean)} by geometric means"
        print(f"steps to solve, {rival} ÷ {first}: {ratios}")
        if len(rivals) == 1:
            print(*(f"    {task}: {speed_up([pair])}" for task, pair in zip(chosen, pairs, strict=True)), sep="\n")
    if picture:
        overview(chosen, picture)


if __name__ == "__main__":
    tyro.cli(main)
