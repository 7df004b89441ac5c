import os
import signal

import pytest


def test_text_goes_to_standard_output_or_a_file(sassmith, cubin, tmp_path):
    text = sassmith("dis", cubin).stdout
    assert sassmith("dis", cubin, "-o", "out.sass", "--arch", "sm_90").stdout == ""
    assert (tmp_path / "out.sass").read_text() == text
    assert "EXIT ;" in text


def test_a_pattern_selects_kernels(sassmith, cubin):
    text = sassmith("dis", cubin, "--kernel", "rot*").stdout
    assert [line.split()[1] for line in text.splitlines() if line.startswith(".kernel")] == ["rotate"]


@pytest.mark.parametrize(("option", "expected"), [("--kernel=absent", "rotate"), ("--arch=sm_80", "sm_90")])
def test_a_selection_that_finds_nothing_says_what_there_is(sassmith, cubin, option, expected):
    assert expected in sassmith("dis", cubin, option, status=2).stderr


@pytest.mark.parametrize("damage", [lambda data: data[:1000], lambda _: b"", lambda data: data[::-1]])
def test_a_damaged_cubin_is_one_line_and_leaves_the_output(sassmith, cubin, tmp_path, damage):
    cubin.write_bytes(damage(cubin.read_bytes()))
    (tmp_path / "out.sass").write_text("old")
    (line,) = sassmith("dis", "in.cubin", "-o", "out.sass", status=2).stderr.splitlines()
    assert line.startswith("in.cubin")
    assert (tmp_path / "out.sass").read_text() == "old"


@pytest.mark.parametrize("name", ["absent.cubin", "."])
def test_an_unreadable_input_is_one_line(sassmith, name):
    (line,) = sassmith("dis", name, status=2).stderr.splitlines()
    assert line.startswith(f"{name}: error: ")


def test_a_closed_pipe_is_quiet(sassmith, cubin):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert sassmith("dis", cubin, stdout=pipe, status=-signal.SIGPIPE).stderr == ""


def test_a_full_disk_is_one_line(sassmith, cubin):
    with open("/dev/full", "wb") as full:
        result = sassmith("dis", cubin, stdout=full, status=2)
    assert result.stderr == "standard output: error: cannot write: No space left on device\n"


def test_no_heavy_package_is_imported(sassmith, cubin):
    report = sassmith("dis", cubin, python_options=["-X", "importtime"]).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & {
        "numpy",
        "rich",
        "pydantic",
        "cuda",
        "elftools",
        "sassmith.gpu",
        "sassmith.toolkit",
    }
