import os
import re
import signal

import pytest


def test_the_version_is_printed(sassmith):
    assert re.fullmatch(r"sassmith \d+\.\d+\S*\n", sassmith("--version").stdout)


@pytest.mark.parametrize("arguments", [["disassemble"], ["dis"], ["asm", "in.sass"], ["dis", "x", "--fast"]])
def test_wrong_usage_exits_with_2(sassmith, arguments):
    assert "Usage: sassmith" in sassmith(*arguments, status=2).stderr


def test_a_closed_pipe_is_quiet(sassmith):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert sassmith("--help", stdout=pipe, status=-signal.SIGPIPE).stderr == ""


@pytest.mark.parametrize("arguments", [["--help"], ["isa", "FFMA"], ["check", "k.sass", "--json"]], ids=str)
def test_a_full_disk_is_one_line_whatever_prints(sassmith, tmp_path, arguments):
    (tmp_path / "k.sass").write_text(".target sm_90\n.kernel k\nEXIT ;\n")
    with open("/dev/full", "wb") as full:
        result = sassmith(*arguments, stdout=full, status=2)
    assert result.stderr == "error: cannot write: No space left on device\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["opt", "k.sass", "--passes", "mine.py", "-o", "mine.py"],
        ["bench", "NOP", "--setup", "a.sass", "--emit", "a.sass"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_file_that_an_option_reads_is_not_overwritten(sassmith, tmp_path, arguments):
    files = {
        "k.sass": ".target sm_90\n.kernel k\nEXIT ;\n",
        "mine.py": "transform = lambda kernel: kernel",
        "a.sass": "NOP",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert "this is the input too" in sassmith(*arguments, status=2).stderr
    assert {name: (tmp_path / name).read_text() for name in files} == files
