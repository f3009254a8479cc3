"""Which code is the user's own, which versions the rest has, and digests of files."""

import hashlib
import json
import os
import re
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

_LIBRARIES = "sb3-ou-explore", "stable-baselines3", "sb3-contrib", "gymnasium", "torch", "numpy", "numba", "scipy"
_PACKAGE = Path(__file__).parents[1]
_INSTALLED = tuple(os.path.join(folder, "") for folder in (sysconfig.get_path("stdlib"), _PACKAGE))
#: Our modules that decide no run.
_REPORTING = re.compile(
    r"cli|zoo|studies/(api|advice|comparison|film|models|metrics|page|plots|results|tables|verdict)"
)
#: For each of the user's modules: its spec, which a reload replaces, and its file's digest when that spec was new.
_FIRST_SEEN: dict[str, tuple[Any, str | None]] = {}


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that decide a run, and a digest of our own code that does."""
    files = {path.relative_to(_PACKAGE).with_suffix("").as_posix(): path for path in _PACKAGE.rglob("*.py")}
    sources = [files[name].read_text("utf-8") for name in sorted(files) if not _REPORTING.fullmatch(name)]
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"python": "{}.{}".format(*sys.version_info), **libraries, "source": digest(sources)}


@cache
def release(package: str) -> str:
    """Stands for an installed package's files, which a reinstall may change under the same version."""
    if package in sys.stdlib_module_names or package.replace("_", "-") in _LIBRARIES:
        return ""  # These are in versions().
    return digest([metadata.distribution(name).read_text("RECORD") for name in _distributions().get(package, ())])


@cache
def _distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def digest(data: Any, *, ordered: bool = False) -> str:
    """A short name for plain data. The order of a dict's keys counts only if ``ordered``."""
    return hashlib.sha256(json.dumps(data, sort_keys=not ordered).encode()).hexdigest()[:16]


def file_digest(path: str) -> str | None:
    """A digest of a file's content or a folder's names, or None if there is neither."""
    try:
        if os.path.isdir(path):
            return digest(sorted(os.listdir(path)))
        status = os.stat(path)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _content_digest(os.path.abspath(path), stamp) if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=4096)
def _content_digest(path: str, stamp: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def is_installed_file(path: str) -> bool:
    return path.startswith(_INSTALLED) or f"site-packages{os.sep}" in path or f"dist-packages{os.sep}" in path


def is_installed(name: str | None) -> bool:
    """Whether the module of that name came with Python or a package. A notebook, or text run by ``exec``, did not."""
    package = str(name).partition(".")[0]
    if package.replace("_", "-") in _LIBRARIES:
        return True
    module = sys.modules.get(str(name)) or sys.modules.get(package)
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return name != "__main__" and (is_installed_file(file) if file else package in sys.stdlib_module_names)


def own_file(name: str) -> str | None:
    """The file of one of the user's loaded modules. A script has none, since its code travels as it is in memory."""
    file = vars(sys.modules[name]).get("__file__") if hasattr(sys.modules.get(name), "__dict__") else None
    return file if isinstance(file, str) and name != "__main__" and not is_installed(name) else None


def loaded_digest(name: str) -> str | None:
    """The digest of a user's module as this process loaded it."""
    spec = getattr(sys.modules[name], "__spec__", None)
    if name not in _FIRST_SEEN or _FIRST_SEEN[name][0] is not spec:
        _FIRST_SEEN[name] = spec, file_digest(str(own_file(name)))
    return _FIRST_SEEN[name][1]
