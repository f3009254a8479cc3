"""The report as one HTML page that needs no other file."""

import base64
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from sb3_ou_explore.studies.report import advice, plots, tables
from sb3_ou_explore.studies.report.findings import Findings
from sb3_ou_explore.studies.run import store

# Every rule is for our own element, so that a notebook's page is left alone.
_STYLE = """
.ou-report { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 1em auto; padding: 0 1em;
  color: #1c1c1c; background: #fff; overflow-wrap: break-word }
.ou-report h2 { border-top: 1px solid #ccc; padding-top: .8em }
.ou-report ul { list-style: none; margin: .5em 0; padding: .5em 1em; border-left: 4px solid #ccc }
.ou-report h2 + ul { background: #eef5fa; border-color: #0072b2 }
.ou-report h2 + ul li:first-child { font-weight: bold }
.ou-report code { display: block; font-size: 13px; user-select: all }
.ou-report .scroll, .ou-report pre { overflow-x: auto }
.ou-report pre { padding: .8em; background: #f4f4f4; font-size: 13px }
.ou-report table { border-collapse: collapse; font-variant-numeric: tabular-nums; line-height: 1.25; margin-top: 1em }
.ou-report td, .ou-report th { padding: .2em .8em; text-align: right; border-bottom: 1px solid #e4e4e4;
  vertical-align: top; white-space: pre }
.ou-report td:first-child { text-align: left }
.ou-report img { max-width: 100% }
.ou-report figure { margin: 1.2em 0 }
.ou-report small { color: #595959 }
"""


def write_page(results: Findings) -> None:
    """Write ``report.html``, with the plots that are in the folder."""
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width">{_tag("title", _name(results))}'
    page = f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body(results)}\n</body></html>\n'
    store.write_bytes(results.folder / "report.html", page.encode(errors="replace"))


def body(results: Findings) -> str:
    """The page's content, as an element that may stand in another page."""
    parts = [_tag("h1", _name(results)), *(_tag("p", note) for note in results.notes)]
    for task in results.tasks:
        parts += _task(results, task)
    parts += [_tag("p", advice.LEGEND)] if results.tasks else _image(results.folder / "noise.svg", "Noise")
    # The class keeps a notebook from reading dollar signs in names as formulas.
    return "\n".join(
        [f'<div class="ou-report tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>', *parts, "</div>"]
    )


def _task(results: Findings, task: str) -> Iterator[str]:
    arms, winner = results.tasks[task], results.winner(task)
    yield _tag("h2", task)
    yield from (f"<ul>{''.join(map(_item, lines))}</ul>" for lines in results.paragraphs[task])
    header = _row("th", ["", *(tables.heading(arm, result) for arm, result in arms.items())])
    rows = "".join(_row("td", row) for row in tables.task_table(arms))
    yield f'<div class="scroll"><table>{header}{rows}</table></div>'
    yield from (f"<p>{_tag('small', note)}</p>" for note in advice.task_notes(arms))
    for kind, words in (("curves", "Learning curves"), ("visits", "Where each arm acted")):
        yield from _image(Path(f"{plots.picture(results, task, kind)}.svg"), words)
    if kept := store.kept_model(results.out, arms[winner].settings["key"]):
        yield _tag("h3", f"The best model: {winner}")
        yield from _image(kept.folder / store.FILM, "One greedy episode")
        yield _tag("pre", "\n".join(advice.code_lines(results, task)))


def _name(results: Findings) -> str:
    return results.settings.get("name", results.folder.name)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _row(name: str, texts: Iterable[str]) -> str:
    entries = (text.partition(" [") if name == "td" else (text, "", "") for text in texts)
    boxes = (escape(value) + (rest and f"<br>{_tag('small', f'[{rest}')}") for value, _, rest in entries)
    return f"<tr>{''.join(f'<{name}>{box}</{name}>' for box in boxes)}</tr>"


def _item(line: str) -> str:
    words, program, arguments = line.partition("sb3-ou-explore ")
    return f"<li>{escape(words)}{program and _tag('code', program + arguments)}</li>"


def _image(path: Path, words: str) -> Iterator[str]:
    if path.exists() and (content := path.read_bytes()):
        kind = "svg+xml" if path.suffix == ".svg" else "gif"
        source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
        yield f'<figure><img alt="{words}" src="{source}"></figure>'
