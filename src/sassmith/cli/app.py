"""The commands, and how their failures become messages and exit codes."""

import signal
import sys
from typing import Annotated

import typer

import sassmith
from sassmith.cli.asm import asm
from sassmith.cli.bench import bench
from sassmith.cli.check import HAZARD, check
from sassmith.cli.compile import compile_
from sassmith.cli.dis import dis
from sassmith.cli.equiv import equiv
from sassmith.cli.run import run
from sassmith.diagnostics import SassmithError

BAD_INPUT = 2

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command("dis")(dis)
app.command("asm")(asm)
app.command("check")(check)
app.command("equiv")(equiv)
app.command("compile")(compile_)
app.command("run")(run)
app.command("bench")(bench)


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
    """Read, edit, assemble and run SASS, the machine code of NVIDIA GPUs."""


def main() -> None:
    if hasattr(signal, "SIGPIPE"):
        # `sassmith dis x.cubin | head` ends as quietly as any other Unix program.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        app(prog_name="sassmith")
    except SassmithError as error:
        print(error, file=sys.stderr)
        sys.exit(HAZARD if isinstance(error, sassmith.HazardError) else BAD_INPUT)
