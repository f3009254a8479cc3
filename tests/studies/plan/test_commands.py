import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_ou_explore.studies.plan import commands


@given(st.lists(st.text("a \\\"'$!&(é", max_size=5)))
def test_a_posix_shell_gets_the_words_back(words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.platform", "linux")
        line = commands.joined(words)
    assert shlex.split(line) == words


@pytest.mark.parametrize(
    "word, written",
    [
        (r"C:\my runs", r'"C:\my runs"'),
        (r"\\server\R&D", r'"\\server\R&D"'),
        ("D:\\a b\\", r'"D:\a b\\"'),
        ("ties='first'", "\"ties='first'\""),
        ("cost$", '"cost$"'),
        ("length=21", "length=21"),
    ],
)
def test_cmd_gets_double_quotes(word, written):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        line = commands.joined([word])
    assert line == written
