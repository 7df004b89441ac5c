"""The options with which `analyze` and `diff` describe a launch."""

from typing import Annotated

import typer

Threads = Annotated[
    str | None,
    typer.Option(
        "--threads", metavar="X,Y,Z", help="Threads in a block. Default: the launch bounds, or 256."
    ),
]
SharedMemory = Annotated[
    int | None, typer.Option("--shared-memory", metavar="BYTES", help="Dynamic shared memory of a block.")
]
BlocksPerSm = Annotated[
    int | None,
    typer.Option(
        "--blocks-per-sm",
        metavar="N",
        help="The most blocks that the grid gives a multiprocessor. Default: all that fit.",
    ),
]
MemoryLevel = Annotated[
    str, typer.Option("--memory", metavar="LEVEL", help="What serves global loads: L1, L2 or DRAM.")
]


def read_threads(word: str | None) -> tuple[int, ...] | None:
    from sassmith.cli.kernel_arguments import read_extent

    return None if word is None else read_extent("--threads", word)
