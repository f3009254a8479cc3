"""Writing a command that can be pasted into a POSIX shell or cmd.exe."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable

_BARE = re.compile(r"[\w@+=:./-]+")
#: What the two shells read differently even between double quotes.
_SPECIAL = re.compile(r'["$`!]|\\\\|\\$')


def joined(words: Iterable[object]) -> str:
    return " ".join(_quoted(str(word)) for word in words)


def _quoted(word: str) -> str:
    if _BARE.fullmatch(word):
        return word
    if not _SPECIAL.search(word):
        return f'"{word}"'
    if sys.platform != "win32":
        return shlex.quote(word)
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]  # The space makes it quote, as cmd.exe needs for & or (.
