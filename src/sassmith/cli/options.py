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
