"""The tabular agents' file: a NumPy ``.npz`` of arrays and one JSON header, with no pickle."""

import json
import os
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from sb3_ou_explore import files
from sb3_ou_explore.exploration.migration import MODEL_FORMAT, check_format
from sb3_ou_explore.tabular.learner import NO_STATE


def with_suffix(path: str | os.PathLike[str], must_exist: bool = False) -> Path:
    """The file that ``path`` names. One that ``must_exist`` is also looked for with the suffix added."""
    path, suffixed = Path(path), Path(f"{Path(path)}.npz")
    is_elsewhere = must_exist and not path.exists() and suffixed.exists()
    return suffixed if is_elsewhere else files.with_suffix(path, "npz")


def write(path: Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = json.dumps({"format": MODEL_FORMAT, **header}, default=_plain)
    with files.atomic_write(path) as file:
        np.savez(file, header=np.array(text), **arrays)


def read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with path.open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file))
            header = json.loads(arrays.pop("header").item())
            version = header["format"]
        except (zipfile.BadZipFile, zlib.error, TokenError, OSError, EOFError, KeyError, ValueError, RuntimeError) as e:
            raise damaged(path, e) from e
    check_format(version, path)
    return header, arrays


def check_layout(path: Path, arrays: dict[str, np.ndarray], **expected: np.ndarray) -> None:
    """Refuse arrays that do not fit each other: the compiled loop would index past their ends."""
    if missing := {*expected, "log", "rule_state"} - arrays.keys():
        raise damaged(path, f"its {min(missing)} array is missing")
    for name, model in expected.items():
        if (arrays[name].shape, arrays[name].dtype) != (model.shape, model.dtype):
            raise damaged(path, f"its {name} array does not fit its header")
    progress = arrays["progress"][0]
    in_range = NO_STATE <= progress["state"] < arrays["q"].shape[1] and progress["step"] >= 0
    if not in_range or progress["episodes"] != len(arrays["log"]) or not np.isfinite(arrays["q"]).all():
        raise damaged(path, "it holds impossible values")


def damaged(path: Path, cause: object) -> ValueError:
    return ValueError(f"{path} is damaged or is no saved tabular agent ({cause}); restore it from a copy.")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ValueError(f"{value!r} cannot be saved without pickle; use numbers, text and lists in exploration_kwargs.")
