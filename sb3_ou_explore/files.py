"""Naming a file, and writing it so that a crash leaves the old one or the new one, never a part."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def with_suffix(path: str | os.PathLike[str], suffix: str) -> Path:
    """As in SB3, a name without a suffix gets the format's. So does the name of a folder, such as ``lr-0.1``."""
    path = Path(path)
    return path if path.suffix and not path.is_dir() else Path(f"{path}.{suffix}")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces ``path`` once the block has ended without an error.

    As with a plain write, a link is followed, and an earlier file's permissions are obeyed and kept.
    """
    path = path.resolve()
    if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
        with path.open("wb") as file:
            yield file
        return
    if path.exists():
        path.open("ab").close()  # Replacing needs only the right to write to the folder.
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
