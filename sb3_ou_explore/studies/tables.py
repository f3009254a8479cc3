"""Results as CSV files and as text."""

import csv
import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sb3_ou_explore.files import atomic_write
from sb3_ou_explore.studies.results import CellResult, Results
from sb3_ou_explore.studies.statistics import Estimate

_ROWS = {
    "final_return": "final greedy return",
    "final_return_iqm": "  interquartile mean",
    "mean_return": "greedy, over training",
    "training_return": "training return",
    "solved": "seeds solved",
    "steps_to_solve": "median steps to solve",
    "explored_share": "steps that explored",
}
_ARMS_PER_TABLE = 3


def write_csv(path: Path, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write rows so that a spreadsheet shows names as text and runs none as a formula."""
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        writer.writerows(map(_csv_field, row) for row in rows)
        text.detach()


def _csv_field(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if math.isnan(value) else value


def _cells(results: Results) -> Iterator[tuple[str, str, CellResult]]:
    return ((task, arm, cell) for task, arms in results.tasks.items() for arm, cell in arms.items())


def write_tables(results: Results) -> None:
    """Write ``summary.csv``, ``runs.csv``, ``curves.csv`` and ``training.csv``."""
    summary = (
        (task, arm, len(cell.seeds), metric, *values)
        for task, arm, cell in _cells(results)
        for metric, values in cell.summary.items()
    )
    write_csv(results.folder / "summary.csv", ["task", "arm", "seeds", "metric", "value", "low", "high"], summary)
    runs = (
        (task, arm, *row)
        for task, arm, cell in _cells(results)
        for row in zip(cell.seeds, *cell.per_seed.values(), strict=True)
    )
    write_csv(results.folder / "runs.csv", ["task", "arm", "seed", *next(_cells(results))[2].per_seed], runs)
    curves = (
        (task, arm, seed, *point)
        for task, arm, cell in _cells(results)
        for seed, steps, returns in zip(cell.seeds, cell.steps, cell.greedy, strict=True)
        for point in zip(cell.settings["checkpoints"], steps.tolist(), returns.tolist(), strict=True)
    )
    write_csv(results.folder / "curves.csv", ["task", "arm", "seed", "checkpoint", "step", "greedy_return"], curves)
    training = (
        (task, arm, seed, *point)
        for task, arm, cell in _cells(results)
        for seed, values in zip(cell.seeds, cell.training_curve, strict=True)
        for point in zip(cell.bin_ends.tolist(), values.tolist(), strict=True)
    )
    write_csv(results.folder / "training.csv", ["task", "arm", "seed", "bin_end", "value"], training)


def show(results: Results) -> None:
    """Print a table for each task, then the verdicts."""
    console = Console(markup=False, highlight=False, emoji=False)
    for task, arms in results.tasks.items():
        names, settings = list(arms), next(iter(arms.values())).settings
        for start in range(0, len(names), _ARMS_PER_TABLE):
            console.print(_table(task, {name: arms[name] for name in names[start : start + _ARMS_PER_TABLE]}))
        if settings["solved"] is not None:
            console.print(f"Solved means a greedy return of {settings['solved']:.4g} at some evaluation.")
        if settings["cut_at"]:
            console.print(
                f"Evaluation episodes are cut at {settings['cut_at']:,} steps; max_episode_steps changes that."
            )
    lines = (
        ["\nBrackets hold 95% intervals. Verdicts compare the greedy return over training."] if results.tasks else []
    )
    lines += [*results.verdicts, *(f"Failed: {failure}" for failure in results.failures)]
    console.print("\n".join([*lines, f"Plots, tables and settings: {results.folder}"]), soft_wrap=True)


def _table(task: str, arms: dict[str, CellResult]) -> Table:
    table = Table(title=Text(task), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(no_wrap=True)
    for arm, cell in arms.items():
        table.add_column(Text(f"{arm}\n{len(cell.seeds)} seeds"), justify="right", overflow="fold")
    for metric, label in _ROWS.items():
        entries = [format_metric(cell, metric).partition(" [") for cell in arms.values()]
        table.add_row(
            label, *(Text.assemble(value, (f"\n[{rest}" if rest else "", "dim")) for value, _, rest in entries)
        )
    return table


def format_metric(cell: CellResult, metric: str) -> str:
    """One entry of the table, with its interval."""
    summary = cell.summary[metric]
    if math.isnan(summary.value):
        return "n/a"
    if metric in ("solved", "explored_share"):
        return f"{summary.value:.{0 if metric == 'solved' else 1}%}"
    if metric == "steps_to_solve" and cell.summary["solved"].value <= 0.5:
        return f"> {_short(summary.value)}"
    return _interval(summary)


def _interval(estimate: Estimate) -> str:
    value, low, high = map(_short, estimate)
    return value if math.isnan(estimate.low) else f"{value} [{low}, {high}]"


def _short(number: float) -> str:
    rounded = float(f"{number:.3g}")
    size, suffix = next((pair for pair in ((1e6, "M"), (1e3, "k")) if abs(rounded) >= pair[0]), (1, ""))
    return f"{rounded / size:g}{suffix}"
