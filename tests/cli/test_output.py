import os
import stat
from pathlib import Path

import pytest

from sassmith.cli.output import write_files, write_output
from sassmith.diagnostics import SassmithError

SOURCE = Path(__file__)


def test_a_replaced_file_keeps_its_mode_and_links(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    write_output(link, b"new", inputs=[SOURCE])
    assert (real.read_bytes(), stat.S_IMODE(real.stat().st_mode), link.is_symlink()) == (b"new", 0o600, True)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(pipe, b"data", inputs=[SOURCE])
        assert reader.read() == b"data"


def test_one_failure_leaves_every_file_as_it_was(tmp_path):
    (kept := tmp_path / "kept").write_bytes(b"old")
    with pytest.raises(SassmithError, match="absent/file: error: cannot write: No such file"):
        write_files({kept: b"new", tmp_path / "absent/file": b"new"}, inputs=())
    assert (kept.read_bytes(), list(tmp_path.iterdir())) == (b"old", [kept])


def test_an_input_is_never_overwritten(tmp_path):
    (source := tmp_path / "kernel.sass").touch()
    with pytest.raises(SassmithError, match="this is the input too"):
        write_output(source, b"new", inputs=[SOURCE, source])
