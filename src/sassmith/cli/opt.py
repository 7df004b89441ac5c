"""`sassmith opt`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sassmith.api.selection import listed
from sassmith.cli.app import HAZARD
from sassmith.cli.garbage import stop_collecting
from sassmith.cli.options import Arch, Input, KernelPattern, Passes, SharedMemory, Untested
from sassmith.cli.output import check_output, write_container
from sassmith.cli.workers import Jobs, Scheduler, workers
from sassmith.diagnostics import Diagnostic, Location, Severity
from sassmith.optimizer.settings import TIME_LIMIT


def opt(
    source: Input,
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="OUT", help="A file of INPUT's kind; a .sass name gives text."
        ),
    ],
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="The most threads in a block of any launch.")
    ] = None,
    blocks_per_sm: Annotated[
        int | None, typer.Option(metavar="N", help="The blocks that must fit on a multiprocessor.")
    ] = None,
    max_registers: Annotated[int | None, typer.Option(metavar="N", help="The budget of registers.")] = None,
    shared_memory: SharedMemory = 0,
    passes: Passes = None,
    tuned: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Build the winners that `tune --save` recorded, and no more."),
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="REPORT", help="Take launches and counts from this .ncu-rep file.")
    ] = None,
    untested: Untested = False,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", help="Leave a kernel alone that takes longer than this.")
    ] = TIME_LIMIT,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Make kernels faster, with a proof that no result bit changes. It needs no GPU."""
    stop_collecting()
    from sassmith.api.optimizing_files import optimize_file
    from sassmith.api.pass_specs import file_of, read_pass
    from sassmith.optimizer.tested_targets import note_on
    from sassmith.report.optimization import Summary

    notes: list[Diagnostic] = []
    inputs = list(filter(None, (tuned, profile, *map(file_of, passes or ()))))
    check_output(output, inputs=[source, *inputs])
    with (
        Summary(sys.stderr if output == Path("-") else sys.stdout) as summary,
        workers(jobs, scheduler) as pool,
    ):
        data = optimize_file(
            source,
            as_text=output.suffix == ".sass",
            arch=arch,
            kernel=kernel,
            threads=threads,
            blocks_per_sm=blocks_per_sm,
            max_registers=max_registers,
            shared_memory=shared_memory,
            passes=[read_pass(each) for each in passes or ()],
            tuned=tuned,
            profile=profile,
            untested=untested,
            time_limit=time_limit,
            report=summary.add,
            note=notes.append,
            **pool,
        )
    write_container(output, data, original=source, inputs=inputs)
    if untried := note_on(each.target for each in summary.kernels):
        notes.append(Diagnostic(untried, severity=Severity.NOTE))
    for note in notes:
        print(note, file=sys.stderr)
    if faulty := [each.name for each in summary.kernels if each.fails_check]:
        problem = f"the output still has the hazards of {listed(faulty)}; `sassmith check` shows them"
        print(Diagnostic(problem, Location(str(source))), file=sys.stderr)
        raise typer.Exit(HAZARD)
