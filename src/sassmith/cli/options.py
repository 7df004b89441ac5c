"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Input = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="A cubin, .sass or .cuasm file, listing, fatbin, object, archive, library or executable.",
    ),
]
Container = Annotated[
    Path, typer.Argument(metavar="INPUT", help="A fatbin, object, archive, library, executable or cubin.")
]
Arch = Annotated[
    str | None, typer.Option("--arch", metavar="TARGET", help="Take the code for this target, such as sm_90.")
]
KernelPattern = Annotated[
    str | None,
    typer.Option(
        "--kernel",
        metavar="PATTERN",
        help="Take the kernels whose names match; * and ? are wildcards, and N: before it looks in cubin N.",
    ),
]
SourceDirs = Annotated[
    list[Path] | None,
    typer.Option("--source-dir", metavar="DIR", help="Read source files from this folder too. Repeatable."),
]
Passes = Annotated[
    list[str] | None,
    typer.Option(
        "--passes",
        metavar="PASS",
        help="FILE.py[:function], or as in 'spread(LDG, HMMA, loop=0)'. Repeatable.",
    ),
]
KernelArguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="ARGUMENT",
        help="One for each parameter: FILE.npy, a scalar such as i32:7, or zeros such as f32[32,1024].",
    ),
]
Grid = Annotated[str, typer.Option(metavar="X,Y,Z", help="Blocks to launch.")]
Block = Annotated[str, typer.Option(metavar="X,Y,Z", help="Threads in a block.")]
Cluster = Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Blocks in a cluster.")]
SharedMemory = Annotated[int, typer.Option(metavar="BYTES", help="Dynamic shared memory.")]
Untested = Annotated[
    bool,
    typer.Option(
        "--untested", help="Change code before sm_70 or from sm_100, though `selftest` has not passed."
    ),
]
