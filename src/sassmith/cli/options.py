"""Options that several commands share."""

from typing import Annotated

import typer

Arch = Annotated[
    str | None, typer.Option("--arch", metavar="TARGET", help="Take the code for this target, such as sm_90.")
]
KernelPattern = Annotated[
    str | None,
    typer.Option(
        "--kernel", metavar="PATTERN", help="Take the kernels whose names match; * and ? are wildcards."
    ),
]
