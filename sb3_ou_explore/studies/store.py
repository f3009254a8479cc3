"""The results folder.

``runs/KEY/SEED.json`` is one finished run, where KEY is a digest of everything that decides it. ``NAME-DIGEST/`` is
the report of one study, whose ``settings.json`` names the keys. So other settings get other files.
"""

import json
import re
from pathlib import Path
from typing import Any

from sb3_ou_explore.files import atomic_write

FORMAT = 1


def run_path(out: Path, key: str, seed: int) -> Path:
    return out / "runs" / key / f"{seed}.json"


def write(path: Path, data: dict[str, Any], indent: int | None = None) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps({"format": FORMAT, **data}, indent=indent).encode())


def read(path: Path) -> dict[str, Any] | None:
    """The file's data, or None if it is missing or damaged, in which case the run is done again."""
    try:
        data = json.loads(path.read_bytes())
        version = data["format"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if version != FORMAT:
        raise ValueError(f"{path} has format {version}, and this version reads {FORMAT}; upgrade sb3-ou-explore.")
    return data


def slug(name: str) -> str:
    """A part of a file name that stands for ``name``."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:60] or "study"
