"""`sassmith nvcc`."""

from pathlib import Path
from typing import Annotated

import typer

from sassmith.optimizer.settings import TIME_LIMIT

SETTINGS = {"context_settings": {"ignore_unknown_options": True}}


def nvcc(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ccache] [NVCC] ARGS...",
            help="nvcc's own arguments, perhaps after ccache and the nvcc to use.",
        ),
    ] = None,
    no_opt: Annotated[bool, typer.Option("--sassmith-no-opt", help="Do not optimise.")] = False,
    passes: Annotated[
        list[str] | None,
        typer.Option("--sassmith-passes", metavar="PASS", help="A pass, as for `opt --passes`. Repeatable."),
    ] = None,
    kernel: Annotated[
        str | None,
        typer.Option("--sassmith-kernel", metavar="PATTERN", help="Optimise only the kernels that match."),
    ] = None,
    dump: Annotated[
        Path | None, typer.Option("--sassmith-dump", metavar="DIR", help="Write each cubin there as text.")
    ] = None,
    edits: Annotated[
        Path | None,
        typer.Option(
            "--sassmith-edits", metavar="DIR", help="Use the edited dumps there in place of ptxas's code."
        ),
    ] = None,
    tuned: Annotated[
        Path | None,
        typer.Option("--sassmith-tuned", metavar="FILE", help="Apply the winners that `tune` saved."),
    ] = None,
    untested: Annotated[
        bool,
        typer.Option(
            "--sassmith-untested", help="Change code before sm_70 or from sm_100 with no passed selftest."
        ),
    ] = False,
    time_limit: Annotated[
        float, typer.Option("--sassmith-time-limit", metavar="SECONDS", help="The most for one kernel.")
    ] = TIME_LIMIT,
    verbose: Annotated[
        bool, typer.Option("--sassmith-verbose", help="Say what became of each kernel.")
    ] = False,
) -> None:
    """Run nvcc, with each cubin passing through sassmith. SASSMITH_DISABLE=1 makes it plain nvcc."""
    from sassmith.integrations.nvcc import run_nvcc

    raise typer.Exit(
        run_nvcc(
            arguments or [],
            optimize=not no_opt,
            passes=passes or (),
            kernel=kernel,
            dump=dump,
            edits=edits,
            tuned=tuned,
            untested=untested,
            time_limit=time_limit,
            verbose=verbose,
        )
    )
