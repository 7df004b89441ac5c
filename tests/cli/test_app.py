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
