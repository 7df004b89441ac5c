"""`sassmith diff`."""

from pathlib import Path
from typing import Annotated

import typer

import sassmith
from sassmith.cli.launch_options import BlocksPerSm, MemoryLevel, SharedMemory, Threads, read_threads
from sassmith.cli.options import Arch, KernelPattern
from sassmith.cli.output import json_text, wants_color, write_standard_output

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
    result = sassmith.diff(
        sassmith.load(a, arch=arch, kernel=kernel),
        sassmith.load(b, arch=arch, kernel=kernel),
        threads=read_threads(threads),
        shared_memory=shared_memory,
        blocks_per_sm=blocks_per_sm,
        memory=memory,
        tolerance=tolerance / 100,
    )
    text = (
        json_text(result.to_json()) if as_json else result.to_text(listing=not summary, color=wants_color())
    )
    write_standard_output(text.encode())
    if fail_on_regression and result.regressions:
        raise typer.Exit(REGRESSED)
