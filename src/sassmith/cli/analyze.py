"""`sassmith analyze`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import sassmith
from sassmith.cli.launch_options import BlocksPerSm, MemoryLevel, SharedMemory, Threads, read_threads
from sassmith.cli.options import Arch, Input, KernelPattern, SourceDirs
from sassmith.cli.output import check_output, json_text, wants_color, write_output, write_standard_output
from sassmith.cli.sources import note_withheld
from sassmith.diagnostics import SassmithError

FOUND = 1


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
    sarif: Annotated[
        Path | None, typer.Option("--sarif", metavar="OUT.sarif", help="Also write the findings in SARIF.")
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            "--fail-on",
            metavar="RULE,...",
            help="Exit with 1 on a finding of these rules; `warning` and `any` take all rules. Repeatable.",
        ),
    ] = None,
    source_dirs: SourceDirs = None,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Predict where a kernel's cycles go, and find what wastes them."""
    inputs = [source, profile] if profile else [source]
    failing = _read_rules(fail_on or [])
    if html and sarif and html.resolve() == sarif.resolve():
        raise SassmithError("--html and --sarif name the same file; give each its own")
    for path in (html, sarif):
        check_output(path, inputs=inputs)
    module = sassmith.load(source, arch=arch, kernel=kernel)
    result = sassmith.analyze(
        module,
        threads=read_threads(threads),
        shared_memory=shared_memory,
        blocks_per_sm=blocks_per_sm,
        memory=memory,
        profile=profile,
        source_dirs=source_dirs or (),
    )
    if html:
        page = result.to_html()
        write_output(html, page.encode(), inputs=[*inputs, *result._files.paths])
    if sarif:
        write_output(sarif, json_text(result.to_sarif()).encode(), inputs=[*inputs, *result._files.paths])
    if Path("-") not in (html, sarif):
        text = (
            json_text(result.to_json()) if as_json else result.to_text(listing=listing, color=wants_color())
        )
        write_standard_output(text.encode())
    container = module.program.container
    for part in container.left_out or () if container else ():
        print(f"{source}: note: not analysed: {part.what}", file=sys.stderr)
    note_withheld(result._files.withheld)
    if failed := [each for each in result.findings if failing & {each.rule, str(each.severity), "any"}]:
        rules = ", ".join(dict.fromkeys(each.rule for each in failed))
        print(f"{source}: fails on {rules}", file=sys.stderr)
        raise typer.Exit(FOUND)


def _read_rules(words: list[str]) -> set[str]:
    from sassmith.analysis.rules import RULES

    names = {name.strip() for word in words for name in word.split(",")}
    for name in sorted(names - {*RULES, "warning", "any"}):
        raise SassmithError(
            f"there is no rule {name!r}; give `warning`, `any`, or some of {', '.join(RULES)}"
        )
    return names
