"""Runs nvcc with a stand-in for ptxas.

nvcc's profile puts the toolkit first on PATH. So a dry run is asked for the environment that the profile
makes, and the real run gets that environment, with the stand-in first, and no profile. nvcc itself still
reads the arguments and runs every step.
"""

from __future__ import annotations

import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sassmith.diagnostics import SassmithError
from sassmith.integrations.files import reporting
from sassmith.integrations.hook import Hook, is_disabled
from sassmith.toolkit import find_tool

_NVCC = re.compile(r"nvcc([-_.]?[\d.]+)?")
_VARIABLE = re.compile(r"^#\$ (\w+)=(.*)$", re.MULTILINE)
# With link-time optimisation the machine code comes from nvlink.
_CODE_GENERATOR = re.compile(r"^#\$ (ptxas|nvlink(?= .*-d?lto\b)) ", re.MULTILINE)
_DEPENDENCY_FILE = re.compile(r"^#\$ -- Filter Dependencies -- > (.+)$", re.MULTILINE)
_DRY_RUN = ("--dryrun", "-dryrun")
_VERBOSE = ("--verbose", "-v")
_INSIDE = "SASSMITH_INSIDE_NVCC"


def run_nvcc(arguments: Sequence[str], **settings: Any) -> int:
    """nvcc's exit status. The arguments may start with the nvcc to use, and the `settings` are `Hook`'s."""
    if _INSIDE in os.environ:
        raise SassmithError(
            "the nvcc that was found is `sassmith nvcc` again; give the real one's path first"
        )
    names_nvcc = arguments and _NVCC.fullmatch(os.path.basename(arguments[0]))
    command = list(arguments) if names_nvcc else [str(find_tool("nvcc")), *arguments]
    if is_disabled() or any(each in _DRY_RUN for each in command):
        return _run(command).returncode
    hook = Hook(**settings)
    dry_run = _run([command[0], "--dryrun", *command[1:]], capture_output=True, stdin=subprocess.DEVNULL)
    plan = os.fsdecode(dry_run.stderr)
    tools = set(_CODE_GENERATOR.findall(plan))
    if dry_run.returncode or not tools:
        return _run(command).returncode
    environment = os.environ | dict(_VARIABLE.findall(plan))
    if any(each in _VERBOSE for each in command):
        # CMake learns the toolkit's directories from these lines, which nvcc prints as it reads its profile.
        print(*(line[0] for line in _VARIABLE.finditer(plan)), sep="\n", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(prefix="sassmith-") as scratch:
        for tool in tools:
            _write_stand_in(Path(scratch, tool), hook, environment["PATH"])
        environment["PATH"] = os.pathsep.join([scratch, environment["PATH"]])
        status = _run([command[0], "--dont-use-profile", *command[1:]], environment).returncode
        if not status and not Path(scratch, "ran").exists():
            raise SassmithError(
                f"nvcc passed over the stand-in for ptxas in {scratch}, so its output is unchanged; "
                "set TMPDIR to a directory that allows programs to run"
            )
    for name in () if status or not hook._inputs else _DEPENDENCY_FILE.findall(plan):
        _add_dependencies(Path(name), hook._inputs)
    return status


def _run(
    command: list[str], environment: Mapping[str, str] = os.environ, **options: Any
) -> subprocess.CompletedProcess[bytes]:
    try:
        # Open files are passed on, since make's job server is two of them.
        done = subprocess.run(command, env={**environment, _INSIDE: "1"}, close_fds=False, **options)
    except OSError as error:
        raise SassmithError(f"{command[0]} does not start: {error.strerror}") from error
    if done.returncode < 0:
        done.returncode = 128 - done.returncode
    return done


def _write_stand_in(path: Path, hook: Hook, search_path: str) -> None:
    real = shutil.which(path.name, path=search_path)
    if real is None:
        raise SassmithError(f"nvcc's toolkit has no {path.name}; reinstall it")
    order = path.with_suffix(".pickle")
    order.write_bytes(pickle.dumps((real, hook)))
    # It finds modules just where this process does.
    start = shlex.join([sys.executable, "-P", "-m", "sassmith.integrations.stand_in", str(order)])
    modules = shlex.quote(os.pathsep.join(sys.path))
    path.write_bytes(os.fsencode(f'#!/bin/sh\nPYTHONPATH={modules} exec {start} "$@"\n'))
    path.chmod(0o700)


def _add_dependencies(path: Path, inputs: Sequence[Path]) -> None:
    """Each also gets an empty rule, so that make does not stop when it is deleted."""
    if not path.is_file():
        return
    names = [os.fsencode(re.sub(r"([ #])", r"\\\1", str(each)).replace("$", "$$")) for each in inputs]
    with reporting("write", path):
        rule, *others = re.split(rb"(?<!\\)\n", path.read_bytes(), maxsplit=1)
        lines = [b" \\\n    ".join([rule, *names]), *others, *(name + b":\n" for name in names)]
        path.write_bytes(b"\n".join(lines))
