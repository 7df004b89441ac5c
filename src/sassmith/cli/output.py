"""Write a command's result whole or not at all."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sassmith.diagnostics import Diagnostic, Location, SassmithError


def write_output(path: Path | None, data: bytes, *, inputs: Collection[Path]) -> None:
    """To standard output if `path` is None or `-`."""
    if path is None or path == Path("-"):
        write_standard_output(data)
    else:
        write_files({path: data}, inputs=inputs)


def write_standard_output(data: bytes) -> None:
    # Not sys.stdout: what a full disk left in its buffer would fail once more at exit.
    with _reporting("standard output"), open(sys.stdout.fileno(), "wb", closefd=False) as stream:
        stream.write(data)


def write_container(path: Path, data: bytes, *, original: Path, inputs: Collection[Path]) -> None:
    """As `write_output`, and whoever may run the `original` may run the copy."""
    write_output(path, data, inputs=[original, *inputs])
    if path != Path("-") and path.is_file():
        with suppress(OSError):  # not every file system has modes
            path.chmod(path.stat().st_mode | original.stat().st_mode & 0o111)


def make_directory(directory: Path) -> None:
    with _reporting(directory):
        directory.mkdir(parents=True, exist_ok=True)


def write_files(files: Mapping[Path, bytes], *, inputs: Collection[Path]) -> None:
    """No file is replaced until all are on disk, and never one of the `inputs` that they came from."""
    for path in files:
        with _reporting(path):
            if path.is_file() and any(map(path.samefile, inputs)):
                raise SassmithError(
                    Diagnostic("this is the input too; name another output", Location(str(path)))
                )
    with ExitStack() as cleanup:
        drafts = {}
        for path, data in files.items():
            with _reporting(path):
                if path.exists() and not path.is_file():
                    # A device or a pipe, such as /dev/null, must be written and not replaced.
                    path.write_bytes(data)
                else:
                    drafts[path] = _write_draft(Path(os.path.realpath(path)), data, cleanup)
        for path, draft in drafts.items():
            with _reporting(path):
                draft.replace(os.path.realpath(path))


def json_text(document: Mapping[str, object]) -> str:
    return json.dumps(document, indent=2) + "\n"


def wants_color() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _write_draft(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    draft = path.with_name(f".sassmith-{os.urandom(6).hex()}")
    with draft.open("xb") as stream:
        cleanup.callback(draft.unlink, missing_ok=True)
        stream.write(data)
    if path.exists():
        draft.chmod(path.stat().st_mode)
    return draft


@contextmanager
def _reporting(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SassmithError(Diagnostic(f"cannot write: {error.strerror}", Location(str(path)))) from error
