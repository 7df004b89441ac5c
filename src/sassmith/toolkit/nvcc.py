"""Compile CUDA C++ or PTX to a cubin."""

from __future__ import annotations

import io
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TextIO

from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.targets.names import parse_name
from sassmith.toolkit.locate import find_build_nvcc, find_tool, release_needed
from sassmith.toolkit.messages import explain_failure
from sassmith.toolkit.profile import read_profile
from sassmith.toolkit.shell import is_plain_source, refuse_shell_syntax

_SUFFIXES = (".cu", ".ptx")
_STEP = re.compile(r"^#(?:\$| --error) .*\n", re.MULTILINE)
_PTXAS_STEP = re.compile(r"^#\$ ptxas (.*)", re.MULTILINE)
_INLINE_SASS = ".sass"
Ptxas = Callable[[list[str], TextIO], bool]
"""Runs a command line of ptxas's in its place, and writes to a log. False if it leaves the work to ptxas."""


def compile_file(
    source: str | os.PathLike[str],
    target: str,
    options: Sequence[str] = (),
    *,
    log: TextIO | None = None,
    ptxas: Ptxas | None = None,
) -> bytes:
    """The cubin that nvcc makes of a `.cu` or `.ptx` file, for a target such as `sm_90`.

    `options` go to nvcc as they are, but one with a name that nvcc's shell would run is refused. What a
    successful build prints (warnings, `-Xptxas -v`) goes to `log`. `ptxas` takes over where the real one
    stops at inline SASS.
    """
    return _compile(Path(source), target, options, log, Path(), ptxas)


def compile_source(
    text: str,
    target: str,
    options: Sequence[str] = (),
    *,
    language: Literal["cu", "ptx"] = "cu",
    log: TextIO | None = None,
) -> bytes:
    """Compiles a string as `compile_file` does a file. Messages call it `source.cu` or `source.ptx`."""
    source = Path(f"source.{language}")
    with tempfile.TemporaryDirectory(prefix="sassmith-") as directory:
        Path(directory, source).write_text(text, encoding="utf-8")
        return _compile(source, target, options, log, Path(directory), None)


def _compile(
    source: Path,
    target: str,
    options: Sequence[str],
    log: TextIO | None,
    directory: Path,
    ptxas: Ptxas | None,
) -> bytes:
    _require_source(source, directory)
    # `-arch=sm_90a` also runs a plain sm_90 pass, which rejects wgmma; -gencode names one target.
    generation, suffix = parse_name(target)
    release = release_needed(target)
    nvcc = find_build_nvcc() if release else find_tool("nvcc")
    gencode = f"-gencode=arch=compute_{generation}{suffix},code={target}"
    with tempfile.TemporaryDirectory(prefix="sassmith-") as scratch:
        cubin = Path(scratch, "out.cubin")
        is_plain = source.suffix in _SUFFIXES and is_plain_source(source, directory)
        given = source if is_plain else _stand_in_for(directory / source, Path(scratch))
        # nvcc has no `--`, so a name that starts with a dash has to be spelled as a path.
        name = f"./{given}" if str(given).startswith("-") else str(given)
        arguments = ["-cubin", gencode, *options, name, "-o", str(cubin)]
        # If the source itself has a block, a plain run is known to fail. One in a header costs that run.
        is_inline = ptxas and _INLINE_SASS.encode() in _read(directory / source)
        status, output = (1, f"'{_INLINE_SASS}'") if is_inline else _run_nvcc(nvcc, arguments, directory)
        if ptxas and status and f"'{_INLINE_SASS}'" in output:
            status, output = _run_with(ptxas, nvcc, arguments, directory, scratch)
        output = output.replace(str(given), str(source))
        if status != 0 and release and "Unsupported gpu architecture" in output:
            advice = f"set CUDA_HOME to a toolkit that does, such as CUDA {release}"
            raise SassmithError(Diagnostic(f"{nvcc} does not know {target}", Location(str(source)), advice))
        if status != 0:
            raise SassmithError(explain_failure(output, status, source, directory))
        made = cubin.read_bytes() if cubin.exists() else b""
    if not made.startswith(b"\x7fELF"):
        problem = f"nvcc made no cubin; leave out the option that stops it early: {' '.join(options)}"
        raise SassmithError(Diagnostic(problem, Location(str(source))))
    if log is not None:
        log.write(output)
    return made


def _read(source: Path) -> bytes:
    try:
        return source.read_bytes()
    except OSError as error:
        raise SassmithError(Diagnostic(f"cannot read: {error.strerror}", Location(str(source)))) from error


def _run_with(
    ptxas: Ptxas, nvcc: Path, arguments: list[str], directory: Path, scratch: str
) -> tuple[int, str]:
    """Has nvcc keep the PTX and print its steps. If ptxas, the last, fails, that step is run again."""
    status, output = _run_nvcc(nvcc, ["--verbose", "--keep", "--keep-dir", scratch, *arguments], directory)
    if status and (step := _PTXAS_STEP.search(output)):
        real = shutil.which("ptxas", path=read_profile(output).get("PATH")) or "ptxas"
        if ptxas([real, *shlex.split(step[1])], log := io.StringIO()):
            status, output = 0, output[: step.start()] + log.getvalue()
    return status, _STEP.sub("", output)


def _stand_in_for(source: Path, scratch: Path) -> Path:
    """A file with a name that nvcc can take, which compiles to what `source` does."""
    stand_in = scratch / f"source{source.suffix.lower()}"
    if stand_in.suffix == ".ptx":
        shutil.copyfile(source, stand_in)
        return stand_in
    # A copy would lose the headers beside the source, and its name in messages and line tables.
    name = str(source.absolute())
    if "\n" in name or "\r" in name or ('"' in name and ">" in name):
        raise SassmithError(f"neither nvcc nor #include can take the name {name!r}; rename it")
    stand_in.write_bytes(os.fsencode(f"#include <{name}>\n" if '"' in name else f'#include "{name}"\n'))
    return stand_in


def _require_source(source: Path, directory: Path) -> None:
    if not (directory / source).is_file():
        raise SassmithError(Diagnostic("no such file", Location(str(source))))
    if source.suffix.lower() not in _SUFFIXES:
        problem = "nvcc tells the language by the suffix; name the file .cu (CUDA C++) or .ptx"
        raise SassmithError(Diagnostic(problem, Location(str(source))))


def _run_nvcc(nvcc: Path, arguments: list[str], directory: Path) -> tuple[int, str]:
    refuse_shell_syntax([str(nvcc), *arguments], directory)
    try:
        result = subprocess.run(
            [nvcc, *arguments],
            cwd=directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise SassmithError(f"{nvcc} does not start: {error.strerror}; reinstall it") from error
    return result.returncode, result.stdout
