"""`sassmith dis`."""

from pathlib import Path
from typing import Annotated

import typer

from sassmith.cli.garbage import stop_collecting
from sassmith.cli.inputs import open_module
from sassmith.cli.options import Arch, Input, KernelPattern
from sassmith.cli.output import write_output


def dis(
    source: Input,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="OUT.sass", help="Default: standard output.")
    ] = None,
    with_source: Annotated[
        bool, typer.Option("--source", help="Show each source line above its instructions.")
    ] = False,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Turn machine code into text that `asm` turns back into the same bytes."""
    stop_collecting()
    write_output(
        output, open_module(source, arch, kernel).to_text(source=with_source).encode(), source=source
    )
