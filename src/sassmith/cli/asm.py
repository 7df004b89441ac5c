"""`sassmith asm`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import sassmith
from sassmith.cli.app import HAZARD
from sassmith.cli.garbage import stop_collecting
from sassmith.cli.options import Arch, KernelPattern
from sassmith.cli.output import check_output, write_output
from sassmith.diagnostics import Severity


def asm(
    source: Annotated[
        Path,
        typer.Argument(metavar="IN.sass", help="The text to assemble: .sass, .cuasm, maxas's or TuringAs's."),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT.cubin", help="The cubin to write.")],
    no_check: Annotated[
        bool, typer.Option("--no-check", help="Assemble without looking for hazards.")
    ] = False,
    recompute: Annotated[
        bool, typer.Option("--recompute", help="Compute again the control codes that an edit made unsafe.")
    ] = False,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Turn text into machine code."""
    check_output(output, inputs=[source])
    stop_collecting()
    module = sassmith.load(source, arch=arch, kernel=kernel)
    module = module.recomputed() if recompute else module.completed()
    cubin = module.to_cubin(check=False)
    for note in module.note_lines:
        print(note, file=sys.stderr)
    findings = [] if no_check else sassmith.check(module)
    for finding in findings:
        if finding.severity is not Severity.NOTE:
            print(finding, file=sys.stderr)
    if any(finding.severity is Severity.ERROR for finding in findings):
        raise typer.Exit(HAZARD)
    write_output(output, cubin, inputs=[source])
