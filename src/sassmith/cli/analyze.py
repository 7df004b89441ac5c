"""`sassmith analyze`."""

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
from sassmith.cli.options import Arch, Input, KernelPattern
from sassmith.cli.output import write_output


def analyze(
    source: Input,
    threads: Threads = None,
    shared_memory: SharedMemory = None,
    blocks_per_sm: BlocksPerSm = None,
    memory: MemoryLevel = "L2",
    profile: Annotated[
        Path | None,
        typer.Option("--profile", metavar="X.ncu-rep", help="An Nsight Compute report of this build."),
    ] = None,
    listing: Annotated[bool, typer.Option("--listing", help="Show every instruction with its cost.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="OUT.html", help="Also write a page that needs no other file."),
    ] = None,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Predict where a kernel's cycles go, and find what wastes them."""
    result = analysis.analyze(
        open_module(source, arch, kernel),
        threads=threads,
        shared_memory=shared_memory,
        blocks_per_sm=blocks_per_sm,
        memory=memory,
        profile=profile,
    )
    if html:
        is_profile = profile and html.exists() and html.samefile(profile)
        write_output(html, result.to_html().encode(), source=profile if profile and is_profile else source)
    if html != Path("-"):
        text = (
            json_text(result.to_json()) if as_json else result.to_text(listing=listing, color=wants_color())
        )
        write_output(None, text.encode(), source=source)
