import shutil
from pathlib import Path

import sb3_ou_explore
from tests.helpers import python

CODE = """
import contextlib, io
from sb3_ou_explore.exploration import WhiteRule
from sb3_ou_explore.exploration.explorer import Explorer
with contextlib.redirect_stderr(io.StringIO()) as notice:
    action = Explorer(WhiteRule(), 1000, 1, seed=0).step(1.0)[0][0]
print(action, "compiling" in notice.getvalue())
"""


def test_the_cache_is_used_but_never_after_an_edit_to_a_called_file(tmp_path):
    package = tmp_path / "sb3_ou_explore"
    shutil.copytree(Path(sb3_ou_explore.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    first, second = (python(CODE, cwd=tmp_path).split() for _ in range(2))
    assert (first[1], second) == ("True", [first[0], "False"])
    rule = package / "exploration" / "rule.py"
    rule.write_text(rule.read_text("utf-8").replace("int(rng.random() * n_actions)", "999"), "utf-8")
    assert python(CODE, cwd=tmp_path).split() == ["999", "True"]


def test_it_works_where_no_folder_is_writable():
    refuse = """
from numba.core import caching
def refuse(_):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
"""
    assert python(refuse + CODE).split()[1] == "True"
