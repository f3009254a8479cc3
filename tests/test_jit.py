import os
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


def test_the_cache_outlives_damage_and_other_edits_but_no_edit_to_a_called_file(tmp_path):
    package = tmp_path / "sb3_ou_explore"
    shutil.copytree(Path(sb3_ou_explore.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    action, compiled = python(CODE, cwd=tmp_path).split()
    assert compiled == "True"
    for pattern, length in ("_hold*.nbc", 100), ("step_all*.nbi", 0):
        (damaged,) = package.rglob(f"*{pattern}")
        damaged.write_bytes(damaged.read_bytes()[:length])
    assert python(CODE, cwd=tmp_path).split() == [action, "True"]
    for unrelated in ("cli.py", "tabular/agent.py"):
        (package / unrelated).write_text("", "utf-8")
    assert python(CODE, cwd=tmp_path).split() == [action, "False"]
    rule = package / "exploration" / "rule.py"
    rule.write_text(rule.read_text("utf-8").replace("int(rng.random() * n_actions)", "999"), "utf-8")
    assert python(CODE, cwd=tmp_path).split() == ["999", "True"]


def test_it_works_on_a_full_disk(tmp_path):
    fill = """
import errno, os
def full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")
os.replace = full
"""
    assert python(fill + CODE, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}).split()[1] == "True"
    assert not list(tmp_path.rglob("*.nb?"))


def test_it_works_where_no_folder_is_writable():
    refuse = """
from numba.core import caching
def refuse(_):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
"""
    assert python(refuse + CODE).split()[1] == "True"


def test_without_the_jit_everything_gives_the_same_numbers():
    code = """
from sb3_ou_explore import UCBQ, QLearning
from sb3_ou_explore.envs.inspection import mdp_of
from sb3_ou_explore.exploration import OURule
from sb3_ou_explore.exploration.explorer import Explorer
from sb3_ou_explore.mdp import optimal_value
for agent in QLearning("Taxi-v4", use_masking=True, seed=0), UCBQ("ChainWorld-v0", epsilon=0.1, seed=0):
    print(agent.learn(300).q_table.sum().round(6), end=" ")
print(optimal_value(mdp_of(agent.env), 9), Explorer(OURule(), 5, 8, 0).step(0.5)[0])
print(agent.why_not_compiled())
"""
    plain, compiled = (python(code, env=os.environ | {"NUMBA_DISABLE_JIT": flag}).splitlines() for flag in "10")
    assert plain == [compiled[0], "NUMBA_DISABLE_JIT is set"]
