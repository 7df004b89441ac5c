"""The commands, and how their failures become messages and exit codes."""

import errno
import io
import os
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

import sassmith
from sassmith.diagnostics import SassmithError

HAZARD = 1
BAD_INPUT = 2

# Each is the function of that name in the module of that name. A module may also give Typer `SETTINGS`.
COMMANDS = (
    *("dis", "asm", "check", "equiv", "compile", "opt", "analyze", "diff"),
    *("run", "bench", "tune", "trace", "selftest", "ls", "extract", "patch", "nvcc", "isa"),
)

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sassmith {version('sassmith')}")
        raise typer.Exit


@app.callback()
def _sassmith(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Read, edit, check, optimise and run SASS, the machine code of NVIDIA GPUs."""


def _add_command(name: str) -> None:
    module = import_module(f"sassmith.cli.{name}")
    app.command(name, **getattr(module, "SETTINGS", {}))(getattr(module, name))


def _run() -> None:
    try:
        try:
            app(prog_name="sassmith")
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # What is left in the buffer would fail once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SassmithError(f"cannot write: {error.strerror}") from error


def main() -> None:
    # Only the command that was asked for is imported, since start-up is most of a small job.
    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        _add_command(name)
    if hasattr(signal, "SIGPIPE"):
        # `sassmith dis x.cubin | head` ends as quietly as any other Unix program.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows gives a pipe or a file its code page, which cannot spell every name.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        _run()
    except SassmithError as error:
        print(error, file=sys.stderr)
        sys.exit(HAZARD if isinstance(error, sassmith.HazardError) else BAD_INPUT)
