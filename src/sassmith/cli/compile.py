"""`sassmith compile`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import sassmith
from sassmith.cli.output import check_output, write_output
from sassmith.diagnostics import Diagnostic, Location, SassmithError


def compile(
    source: Annotated[Path, typer.Argument(metavar="SRC", help="A .cu or .ptx file.")],
    arch: Annotated[str, typer.Option("--arch", metavar="TARGET", help="The target, such as sm_90.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT", help="A .cubin or .sass file.")],
    nvcc_options: Annotated[
        list[str] | None, typer.Argument(metavar="-- NVCC_OPTION", help="Passed to nvcc as they are.")
    ] = None,
    literal: Annotated[
        bool, typer.Option("--literal", help="Keep the PTX's order and its unused arithmetic.")
    ] = False,
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="Optimise, then restore the PTX's order.")
    ] = False,
) -> None:
    """Compile CUDA C++ or PTX with nvcc, to machine code or its text."""
    from sassmith.api.compiling_sources import compile_to_cubin

    suffix = output.suffix.lower()
    if suffix not in (".cubin", ".sass"):
        raise SassmithError(
            Diagnostic("the suffix picks the format; use .cubin or .sass", Location(str(output)))
        )
    check_output(output, inputs=[source])
    if literal or keep_order:
        module = sassmith.compile(
            source, arch, nvcc_options or (), literal=literal, keep_order=keep_order, log=sys.stderr
        )
        cubin = module.to_cubin(check=False)
    else:  # which works for any target that nvcc has
        cubin = compile_to_cubin(source, arch, nvcc_options or (), sys.stderr)
    data = cubin if suffix == ".cubin" else sassmith.load(cubin).to_text().encode()
    write_output(output, data, inputs=[source])
