"""`sassmith trace`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sassmith.cli.options import (
    Arch,
    Block,
    Cluster,
    Grid,
    Input,
    KernelArguments,
    KernelPattern,
    SharedMemory,
)
from sassmith.cli.output import check_files, json_text, write_files, write_standard_output
from sassmith.diagnostics import SassmithError


def trace(
    source: Input,
    words: KernelArguments = None,
    grid: Grid = "1",
    *,
    block: Block,
    cluster: Cluster = None,
    shared_memory: SharedMemory = 0,
    region: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PLACE",
            help="loop:N, phases:N, lines:FIRST-LAST, FILE:FIRST-LAST, or FROM..TO with labels or offsets. "
            "Repeatable; by default, every loop.",
        ),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page with the timeline.")
    ] = None,
    perfetto: Annotated[
        Path | None, typer.Option(metavar="OUT.json", help="Write the timeline for Perfetto.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    tolerance: Annotated[
        float | None, typer.Option(metavar="X", help="Let floating-point results differ by this fraction.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="The launches that time the probes.")] = 15,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Measure on the GPU how long each warp spends in regions of a kernel."""
    from sassmith import tracing
    from sassmith.api.loading import load_for_launch
    from sassmith.cli.kernel_arguments import files_among, read_argument, read_extent

    inputs = [source, *files_among(words or ())]
    if html and perfetto and html.resolve() == perfetto.resolve():
        raise SassmithError("--html and --perfetto name the same file; give each its own")
    check_files(list(filter(None, (html, perfetto))), inputs=inputs)
    module, name = load_for_launch(source, arch, kernel)
    result = tracing.trace(
        module,
        *map(read_argument, words or ()),
        grid=read_extent("--grid", grid),
        block=read_extent("--block", block),
        cluster=None if cluster is None else read_extent("--cluster", cluster),
        shared_memory=shared_memory,
        kernel=name,
        regions=region or (),
        tolerance=tolerance,
        rounds=rounds,
    )
    files = {html: result.to_html().encode()} if html else {}
    files |= {perfetto: json.dumps(result.to_perfetto()).encode()} if perfetto else {}
    write_files(files, inputs=inputs)
    write_standard_output((json_text(result.to_json()) if as_json else result.to_text()).encode())
