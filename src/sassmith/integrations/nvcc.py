"""Runs nvcc with a stand-in for ptxas.

nvcc's profile puts the toolkit first on PATH. So a dry run is asked for the environment that the profile
makes, and the real run gets that environment, with the stand-in first, and no profile. nvcc itself still
reads the arguments and runs every step.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sassmith.diagnostics import Diagnostic, SassmithError, Severity
from sassmith.inline.ptx import MACRO
from sassmith.integrations.ccache import ccache_variables, refuse_outer_cache
from sassmith.integrations.files import reporting
from sassmith.integrations.hook import Hook, is_disabled
from sassmith.integrations.scripts import write_script
from sassmith.integrations.stand_in import stand_in
from sassmith.toolkit.locate import find_build_nvcc
from sassmith.toolkit.profile import read_profile, wheel_variables
from sassmith.toolkit.shell import refuse_shell_syntax

_NVCC = re.compile(r"nvcc([-_.]?[\d.]+)?")
_CCACHE = re.compile("ccache")
# With link-time optimisation the machine code comes from nvlink.
_CODE_GENERATOR = re.compile(r"^#\$ (ptxas|nvlink(?= .*-d?lto\b)) ", re.MULTILINE)
_LINK = re.compile(r"^#\$ .* -lcuda(rt|devrt)", re.MULTILINE)
_DEPENDENCY_FILE = re.compile(r"^#\$ -- Filter Dependencies -- > (.+)$", re.MULTILINE)
_NATIVE = re.compile(r"(?<= )(-arch|--gpu-architecture)[= ]native(?= |$)")
_ARCHITECTURES = re.compile(r"-D__CUDA_ARCH_LIST__=([\d,]+)")
_LINK_TIME_OPTION = re.compile(
    r"^-d?lto$|^--(dlink-time-opt|lto|ltoir)$|^-ltoir$|(^|[=\[,\"])lto_\d+[af]?($|[\],\"])"
)
_LTO_OUTPUT = "kind=nvvm"
_ADDED_BY_CMAKE = "-forward-unknown-to-host-compiler"
_DRY_RUN = ("--dryrun", "-dryrun")
_VERBOSE = ("--verbose", "-v")
_INSIDE = "SASSMITH_INSIDE_NVCC"
_UNCACHED = {"CCACHE_DISABLE": "1"}
"""This environment is for an nvcc that is ccache in disguise, and does not have the hook in its key."""


def run_nvcc(arguments: Sequence[str], **settings: Any) -> int:
    """nvcc's exit status. The arguments may start with ccache and an nvcc; the `settings` are `Hook`'s."""
    if _INSIDE in os.environ:
        raise SassmithError(
            "the nvcc that was found is `sassmith nvcc` again; give the real one's path first"
        )
    refuse_outer_cache()
    ccache, arguments = _split_program(_CCACHE, arguments)
    nvcc, arguments = _split_program(_NVCC, arguments)
    command = [nvcc or str(find_build_nvcc()), *arguments]
    if not is_disabled():
        refuse_shell_syntax(command)
        # With link-time optimisation the code comes from nvlink, which takes no inline SASS.
        command[1:1] = [] if any(map(_LINK_TIME_OPTION.search, arguments)) else [f"-D{MACRO}"]
    if any(each in _DRY_RUN for each in command):
        return _run(command).returncode
    hook = Hook(**settings)
    hook._sources = [Path(each).absolute() for each in arguments if os.path.isfile(each)]
    build = partial(_build, hook, bool(nvcc) and _ADDED_BY_CMAKE in arguments)
    if not ccache:
        return build(command)
    # ccache also keeps the messages and the dependency file.
    key = repr((hook._key, is_disabled(), hook._verbose, hook._inputs))
    with tempfile.TemporaryDirectory(prefix="sassmith-") as scratch:
        return _run([ccache, *command], ccache_variables(ccache, key, build, Path(scratch))).returncode


def _split_program(name: re.Pattern[str], arguments: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    if arguments and name.fullmatch(os.path.basename(arguments[0])):
        return arguments[0], arguments[1:]
    return None, arguments


def _build(hook: Hook, is_cmake_launcher: bool, command: list[str]) -> int:
    nvcc, *arguments = command
    dry_run = _run([nvcc, "--dryrun", *arguments], _UNCACHED, capture_output=True, stdin=subprocess.DEVNULL)
    if dry_run.returncode:
        return _run(command, _UNCACHED).returncode
    plan = os.fsdecode(dry_run.stderr)
    tools = set() if is_disabled() else set(_CODE_GENERATOR.findall(plan))
    if is_cmake_launcher and _LTO_OUTPUT in plan and not is_disabled():
        _warn_of_link_time_optimization()
    profile = read_profile(plan)
    with tempfile.TemporaryDirectory(prefix="sassmith-") as directory, hook._whole_build():
        scratch = Path(directory)
        witness = scratch / "ran"
        changes = wheel_variables(plan, scratch) if _LINK.search(plan) else {}
        if tools:
            search_path = (os.environ | profile)["PATH"]
            for tool in tools:
                write_script(scratch / tool, partial(stand_in, _real(tool, search_path), hook, witness))
            changes |= {"PATH": os.pathsep.join([directory, search_path]), **_UNCACHED}
            command = _with_named_targets(command, plan)
        status = _run_with_profile(command, profile | changes) if changes else _run(command).returncode
        if tools and not status and not witness.exists():
            raise SassmithError(
                f"nvcc passed over the stand-in for ptxas in {scratch}, so its output is unchanged; "
                "set TMPDIR to a directory that allows programs to run, "
                "and keep -arch=native out of option files"
            )
    for name in () if status or not hook._inputs else _DEPENDENCY_FILE.findall(plan):
        _add_dependencies(Path(name), hook._inputs)
    return status


def _with_named_targets(command: list[str], plan: str) -> list[str]:
    """The command with -arch=native spelled out, since for that nvcc puts its own folder first on PATH."""
    found = _ARCHITECTURES.search(plan)
    numbers = [each[:-1] for each in found[1].split(",")] if found else []
    if _LTO_OUTPUT in plan:  # -dlto does not go with -gencode
        named = [f"-arch=sm_{each}" for each in numbers if len(numbers) == 1]
    else:
        named = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in numbers]
    return shlex.split(_NATIVE.sub(" ".join(named), shlex.join(command))) if named else command


def _warn_of_link_time_optimization() -> None:
    problem = (
        "with link-time optimisation the code is made at the link, which CMake runs without its launcher"
    )
    way_out = (
        'set CMAKE_CUDA_COMPILER to a script that runs `sassmith nvcc "$@"`, and CUDA_HOME to the toolkit'
    )
    print(Diagnostic(problem, help=way_out, severity=Severity.WARNING), file=sys.stderr)


def _real(tool: str, search_path: str) -> str:
    if real := shutil.which(tool, path=search_path):
        return real
    raise SassmithError(f"nvcc's toolkit has no {tool}; reinstall it")


def _run_with_profile(command: list[str], profile: Mapping[str, str]) -> int:
    if any(each in _VERBOSE for each in command):
        # CMake learns the toolkit's directories from these lines, which nvcc prints as it reads its profile.
        print(
            *(f"#$ {name}={value}" for name, value in profile.items()), sep="\n", file=sys.stderr, flush=True
        )
    return _run([command[0], "--dont-use-profile", *command[1:]], profile).returncode


def _run(
    command: list[str], variables: Mapping[str, str] = {}, **options: Any
) -> subprocess.CompletedProcess[bytes]:
    try:
        # Open files are passed on, since make's job server is two of them.
        done = subprocess.run(
            command, env={**os.environ, **variables, _INSIDE: "1"}, close_fds=False, **options
        )
    except OSError as error:
        raise SassmithError(f"{command[0]} does not start: {error.strerror}") from error
    if done.returncode < 0:
        done.returncode = 128 - done.returncode
    return done


def _add_dependencies(path: Path, inputs: Sequence[Path]) -> None:
    """Each also gets an empty rule, so that make does not stop when it is deleted."""
    if not path.is_file():
        return
    names = [os.fsencode(re.sub(r"([ #])", r"\\\1", str(each)).replace("$", "$$")) for each in inputs]
    with reporting("write", path):
        rule, *others = re.split(rb"(?<!\\)\n", path.read_bytes(), maxsplit=1)
        lines = [b" \\\n    ".join([rule, *names]), *others, *(name + b":\n" for name in names)]
        path.write_bytes(b"\n".join(lines))
