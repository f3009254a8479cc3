"""Results as CSV files and as text."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sb3_ou_explore.files import atomic_write
from sb3_ou_explore.studies.metrics import CellResult, format_kept, format_metric
from sb3_ou_explore.studies.report import advice
from sb3_ou_explore.studies.report.findings import Findings

_ROWS = {
    "final_return": "final greedy return",
    "final_return_iqm": "  interquartile mean",
    "mean_return": "greedy, over training",
    "training_return": "training return",
    "solved": "seeds solved",
    "steps_to_solve": "median steps to solve",
    "seconds_to_solve": "  and seconds",
    "cpu_seconds": "CPU seconds",
    "explored_share": "steps that explored",
    "best_return": "best training episode",
    "best_step": "  came at step",
    "cells_seen": "distinct cells seen",
}
_ARMS_PER_TABLE = 4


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


def _all_arms(results: Findings) -> Iterator[tuple[str, str, CellResult]]:
    return ((task, arm, result) for task, arms in results.tasks.items() for arm, result in arms.items())


def write_tables(results: Findings) -> None:
    """Write ``summary.csv``, ``runs.csv``, ``curves.csv`` and ``training.csv``."""
    summary = (
        (task, arm, len(result.seeds), metric, *values)
        for task, arm, result in _all_arms(results)
        for metric, values in result.summary.items()
    )
    write_csv(results.folder / "summary.csv", ["task", "arm", "seeds", "metric", "value", "low", "high"], summary)
    runs = (
        (task, arm, *row)
        for task, arm, result in _all_arms(results)
        for row in zip(result.seeds, *result.per_seed.values(), strict=True)
    )
    write_csv(results.folder / "runs.csv", ["task", "arm", "seed", *next(_all_arms(results))[2].per_seed], runs)
    curves = (
        (task, arm, seed, *point)
        for task, arm, result in _all_arms(results)
        for row, seed in enumerate(result.seeds)
        for point in result.evaluations(row)
    )
    header = ["checkpoint", "step", "greedy_return", "cells_seen"]
    write_csv(results.folder / "curves.csv", ["task", "arm", "seed", *header], curves)
    training = (
        (task, arm, seed, *point)
        for task, arm, result in _all_arms(results)
        for seed, values in zip(result.seeds, result.training_curve, strict=True)
        for point in zip(result.bin_ends.tolist(), values.tolist(), strict=True)
    )
    write_csv(results.folder / "training.csv", ["task", "arm", "seed", "bin_end", "value"], training)


def heading(arm: str, result: CellResult) -> str:
    return f"{arm}\n{len(result.seeds)} seed{'s' * (len(result.seeds) > 1)}"


def task_table(arms: dict[str, CellResult]) -> list[list[str]]:
    """A row for each metric that some arm has: its label, then an entry for each arm."""
    rows = [[label, *(format_metric(result, metric) for result in arms.values())] for metric, label in _ROWS.items()]
    scores = [result.kept_score for result in arms.values()]
    rows.append(["kept model", *(format_kept(score) if score else "n/a" for score in scores)])
    if any(score and score.episodes for score in scores):
        rows.append(["  on fresh episodes", *(str(score.episodes or "exact") if score else "n/a" for score in scores)])
    return [row for row in rows if set(row[1:]) != {"n/a"}]


def show(results: Findings) -> None:
    """Print each task's table and verdict, and how to go on with the winner."""
    console = Console(markup=False, highlight=False, emoji=False)

    def text(words: str) -> Text:  # Redirected output may have an encoding that lacks a name's letters.
        return Text(words.encode(console.encoding, "backslashreplace").decode(console.encoding))

    for task, arms in results.tasks.items():
        width = math.ceil(len(arms) / math.ceil(len(arms) / _ARMS_PER_TABLE))
        for start in range(0, len(arms), width):
            some = dict(list(arms.items())[start : start + width])
            console.print(_table(task, some, text))
        parts = filter(None, [advice.task_notes(arms), *results.paragraphs[task]])
        console.print(text("".join("\n" + "\n".join(lines) + "\n" for lines in parts)), soft_wrap=True)
    lines = [advice.LEGEND, ""] if results.tasks else []
    if len(results.tasks) == 1:
        lines += [*advice.code_lines(results, *results.tasks), ""]
    page = results.folder / "report.html"
    lines += [*results.notes, f"Plots, tables and settings: {page if page.exists() else results.folder}"]
    console.print(text("\n".join(lines)), soft_wrap=True)


def _table(task: str, arms: dict[str, CellResult], text: Callable[[str], Text]) -> Table:
    table = Table(title=text(task), title_justify="left", box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    table.add_column(no_wrap=True)
    for arm, result in arms.items():
        table.add_column(text(heading(arm, result)), justify="right", overflow="fold", min_width=13)
    for label, *entries in task_table(arms):
        parts = (entry.replace(", ", ",").partition(" [") for entry in entries)
        table.add_row(label, *(Text.assemble(value, (rest and f"\n[{rest}", "dim")) for value, _, rest in parts))
    return table
