"""`sassmith diff`."""

from pathlib import Path
from typing import Annotated

import typer

from sassmith.api import analysis
from sassmith.cli.inputs import open_module
from sassmith.cli.launch_options import (
    BlocksPerSm,
    MemoryLevel,
    SharedMemory,
    Threads,
    json_text,
    wants_color,
)
from sassmith.cli.options import Arch, KernelPattern
from sassmith.cli.output import write_output

REGRESSED = 1


def diff(
    a: Annotated[Path, typer.Argument(metavar="A", help="The earlier build.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The later build.")],
    threads: Threads = None,
    shared_memory: SharedMemory = None,
    blocks_per_sm: BlocksPerSm = None,
    memory: MemoryLevel = "L2",
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with 1 if B is predicted to be worse.")
    ] = False,
    tolerance: Annotated[
        float, typer.Option("--tolerance", metavar="PERCENT", help="By how much a loop's cycles may grow.")
    ] = 2,
    summary: Annotated[bool, typer.Option("--summary", help="Leave out the aligned listing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Show what changed between two builds: registers, spills, instructions and predicted cycles."""
    result = analysis.diff(
        open_module(a, arch, kernel),
        open_module(b, arch, kernel),
        threads=threads,
        shared_memory=shared_memory,
        blocks_per_sm=blocks_per_sm,
        memory=memory,
        tolerance=tolerance / 100,
    )
    text = (
        json_text(result.to_json()) if as_json else result.to_text(listing=not summary, color=wants_color())
    )
    write_output(None, text.encode(), source=a)
    if fail_on_regression and result.regressions:
        raise typer.Exit(REGRESSED)
