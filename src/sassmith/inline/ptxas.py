"""Runs ptxas on PTX that may have blocks of inline SASS. Little is loaded unless it has one."""

from __future__ import annotations

import glob
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO

from sassmith.diagnostics import Diagnostic, SassmithError, Severity
from sassmith.inline.ptx import find_blocks, target_in
from sassmith.toolkit.locate import find_tool
from sassmith.toolkit.messages import explain_failure

_TARGET = re.compile(r"(?:^| )(?:-arch|--gpu-name)[= ](\w+)")
_NUMBERED = re.compile(r"(tmpxft_[0-9a-f]+_[0-9a-f]+-)\d+(_.*)")
_VERSION = re.compile(r"^\s*\.version\s+\d", re.MULTILINE)
_ANY_BYTES = "latin-1"
"""PTX is ASCII but for its comments, and any bytes pass through this encoding unchanged."""


class PtxasError(SassmithError):
    """ptxas refused its input."""

    def __init__(self, output: str, status: int, name: str) -> None:
        super().__init__(explain_failure(output, status, Path(name), Path()))
        self.output, self.status, self._name = output, status, name

    def __reduce__(self) -> tuple[type[PtxasError], tuple[str, int, str]]:
        return PtxasError, (self.output, self.status, self._name)


def as_ptx(code: bytes | str) -> str | None:
    """The text, if this is PTX. NVRTC ends it with a zero byte."""
    data = (code.encode() if isinstance(code, str) else bytes(code)).rstrip(b"\0")
    return text if b"\0" not in data and _VERSION.search(text := data.decode(_ANY_BYTES)) else None


def compile_ptx(ptx: str, options: Sequence[str], name: str, log: TextIO) -> bytes:
    """The cubin for the PTX's own target, unless the options name another. A file `name` is its source."""
    if isinstance(options, str):
        raise SassmithError(f"options is a list of strings, not {options!r}")
    named = [] if _TARGET.search(" ".join(options)) else [f"-arch={target_in(ptx)}"]
    sources = [Path(name)] if os.path.isfile(name) else []
    return _compile([str(find_tool("ptxas")), *named, *options], ptx, name, log, lambda: sources)


def run_with_blocks(command: Sequence[str], log: TextIO) -> bool:
    """Runs ptxas's command as if it knew inline SASS. With none, it does nothing and is False."""
    source = next((each for each in command[1:] if each.endswith(".ptx") and os.path.isfile(each)), None)
    if not source or not find_blocks(ptx := Path(source).read_bytes().decode(_ANY_BYTES)):
        return False
    if "-o" not in command:
        problem = (
            f"the PTX for {target_in(ptx)} has inline SASS, which the driver cannot compile; "
            "build a cubin for every GPU that is to run it"
        )
        print(Diagnostic(problem, severity=Severity.WARNING), file=log)
        return True
    at = command.index("-o")
    options = [each for each in (*command[:at], *command[at + 2 :]) if each != source]
    Path(command[at + 1]).write_bytes(
        _compile(options, ptx, source, log, lambda: _preprocessed(Path(source)))
    )
    return True


def compile_with(
    ptxas: Callable[[str], bytes],
    ptx: str,
    target: str | None,
    name: str,
    log: TextIO,
    sources: Callable[[], Iterable[Path]] = tuple,
) -> bytes:
    """The cubin with the PTX's blocks in it. `ptxas` may be called twice, and `sources` for a message."""
    if not (blocks := find_blocks(ptx)):
        return ptxas(ptx)
    from sassmith.inline.building import build_cubin

    cubin, warnings = build_cubin(ptx, blocks, target or target_in(ptx) or "", ptxas, name, sources)
    log.writelines(f"{each}\n" for each in warnings)
    return cubin


def _compile(
    command: Sequence[str], ptx: str, name: str, log: TextIO, sources: Callable[[], Iterable[Path]]
) -> bytes:
    """`command` is ptxas with its options. What it prints the last time goes to the log."""
    printed = ""

    def ptxas(text: str) -> bytes:
        nonlocal printed
        with tempfile.TemporaryDirectory(prefix="sassmith-") as directory:
            given, made = Path(directory, "given.ptx"), Path(directory, "made.cubin")
            given.write_bytes(text.encode(_ANY_BYTES))
            done = subprocess.run(
                [*command, given, "-o", made], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
            printed = done.stdout.decode(errors="replace").replace(str(given), name)
            if done.returncode or not made.is_file():
                raise PtxasError(printed, done.returncode or 1, name)
            return made.read_bytes()

    target = _TARGET.search(" ".join(command))
    cubin = compile_with(ptxas, ptx, target[1] if target else None, name, log, sources)
    log.write(printed)
    return cubin


def _preprocessed(ptx: Path) -> Iterable[Path]:
    """The source that nvcc's front end made the PTX of. nvcc numbers its temporary files."""
    numbered = _NUMBERED.fullmatch(ptx.stem)
    pattern = f"{numbered[1]}*{glob.escape(numbered[2])}" if numbered else glob.escape(ptx.stem)
    return ptx.parent.glob(f"{pattern}.cpp1.ii")
