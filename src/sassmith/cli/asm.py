"""`sassmith asm`."""

from pathlib import Path
from typing import Annotated

import typer

from sassmith.cli.inputs import open_module
from sassmith.cli.options import Arch, KernelPattern
from sassmith.cli.output import write_output


def asm(
    source: Annotated[Path, typer.Argument(metavar="IN.sass", help="The text to assemble.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT.cubin", help="The cubin to write.")],
    no_check: Annotated[
        bool, typer.Option("--no-check", help="Assemble without looking for hazards.")
    ] = False,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Turn text into machine code."""
    write_output(output, open_module(source, arch, kernel).to_cubin(), source=source)
