"""Which code is installed, and in which version."""

import hashlib
import json
import os
import re
import sys
import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_LIBRARIES = "sb3-ou-explore", "stable-baselines3", "sb3-contrib", "gymnasium", "torch", "numpy", "numba", "scipy"
_PACKAGE = Path(__file__).parents[2]
_STDLIB = sysconfig.get_path("stdlib")
#: Our modules that decide no run.
_REPORTING = re.compile(r"cli|zoo|studies/(api|metrics|report/.*)")
_distributions = cache(metadata.packages_distributions)


def digest(data: Any) -> str:
    """A short name for plain data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


@cache
def versions() -> dict[str, str]:
    """The versions of Python and of the libraries that decide a run, and a digest of our own code that does."""
    files = {path.relative_to(_PACKAGE).with_suffix("").as_posix(): path for path in _PACKAGE.rglob("*.py")}
    sources = [files[name].read_text("utf-8") for name in sorted(files) if not _REPORTING.fullmatch(name)]
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"python": "{}.{}".format(*sys.version_info), **libraries, "source": digest(sources)}


@cache
def release(module: str) -> str | None:
    """A digest of the installed files of a loaded module's package, or None if the module is the user's own.

    A reinstall may change the files under the same version. A script and an editable install are the user's own.
    """
    package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
    if package.replace("_", "-") in _LIBRARIES:
        return ""  # These are in versions().
    if {"site-packages", "dist-packages"} & set(file.split(os.sep)) and package in _distributions():
        return digest([metadata.distribution(name).read_text("RECORD") for name in _distributions()[package]])
    return "" if package in sys.stdlib_module_names and (not file or file.startswith(_STDLIB)) else None
