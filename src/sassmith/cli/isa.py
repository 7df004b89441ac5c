"""`sassmith isa`."""

from typing import Annotated

import typer

from sassmith.api.reference import reference


def isa(
    mnemonic: Annotated[
        str | None,
        typer.Argument(metavar="[MNEMONIC]", help="Such as FFMA or IMAD.WIDE. Default: list them all."),
    ] = None,
    arch: Annotated[str, typer.Option("--arch", metavar="TARGET", help="The target.")] = "sm_90",
    bits: Annotated[bool, typer.Option("--bits", help="Lay out the bits of every form.")] = False,
) -> None:
    """Show what an instruction does, with its timing, forms, modifiers and bits."""
    print(reference(mnemonic, arch, bits=bits), end="")
