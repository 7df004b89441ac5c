"""`sassmith dis`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import sassmith
from sassmith.cli.garbage import stop_collecting
from sassmith.cli.options import Arch, Input, KernelPattern, SourceDirs
from sassmith.cli.output import check_output, write_output
from sassmith.cli.sources import note_withheld


def dis(
    source: Input,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="OUT.sass", help="Default: standard output.")
    ] = None,
    with_source: Annotated[
        bool, typer.Option("--source", help="Show each source line above its instructions.")
    ] = False,
    named: Annotated[
        bool, typer.Option("--named", help="Name the values and leave out the control codes, for editing.")
    ] = False,
    source_dirs: SourceDirs = None,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Turn machine code into text that `asm` turns back into the same bytes."""
    check_output(output, inputs=[source])
    stop_collecting()
    module = sassmith.load(source, arch=arch, kernel=kernel)
    if named:
        module = module.named()
        for note in module.note_lines:
            print(note, file=sys.stderr)
    files = module._source_files(source_dirs or ()) if with_source or source_dirs else None
    text = module._to_text(files)
    write_output(output, text.encode(), inputs=[source, *(files.paths if files else ())])
    if files:
        note_withheld(files.withheld)
