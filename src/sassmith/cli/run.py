"""`sassmith run`."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sassmith.cli.garbage import collect_seldom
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
from sassmith.cli.output import check_directory, check_files, make_directory, write_files
from sassmith.diagnostics import SassmithError

if TYPE_CHECKING:
    from sassmith.api.loading import Launchable
    from sassmith.gpu import Outcome

BUILDS_DIFFER = 1


def run(
    source: Input,
    words: KernelArguments = None,
    grid: Grid = "1",
    *,
    block: Block,
    cluster: Cluster = None,
    shared_memory: SharedMemory = 0,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Save argument N as DIR/argN.npy.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="OTHER", help="Run this build too; exit 1 if any bit differs.")
    ] = None,
    time: Annotated[bool, typer.Option("--time", help="Time the kernel, in turn with OTHER's.")] = False,
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="How often --time runs each.")] = 25,
    cpu: Annotated[
        bool, typer.Option("--cpu", help="Run in the emulator, on any target, and look for faults.")
    ] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="FAULT", help="With --cpu, go on after this kind of fault.")
    ] = None,
    step_limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="With --cpu, give up after N instructions.")
    ] = None,
    arch: Arch = None,
    kernel: KernelPattern = None,
) -> None:
    """Launch a kernel on the GPU, or on the CPU. The files given as arguments are not changed."""
    # Starting NumPy's threads, for which there is no work, would take a tenth of a small run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_seldom()
    from sassmith import gpu
    from sassmith.api.loading import load_for_launch
    from sassmith.cli.kernel_arguments import files_among, read_argument, read_extent

    if cpu and time:
        raise SassmithError(
            "--cpu cannot time a kernel; drop one, or see `sassmith analyze` for a prediction"
        )
    if not cpu and (ignore or step_limit):
        raise SassmithError("--ignore and --step-limit are the emulator's; add --cpu")
    arguments = [read_argument(word) for word in words or ()]
    blocks, threads = read_extent("--grid", grid), read_extent("--block", block)
    grouping = None if cluster is None else read_extent("--cluster", cluster)
    builds = [source] if against is None else [source, against]
    inputs = [*builds, *files_among(words or ())]
    if output is not None:
        _check_outputs(output, arguments, inputs)
    chosen = [load_for_launch(build, arch, kernel) for build in builds]
    shape: dict[str, Any] = {
        "grid": blocks,
        "block": threads,
        "cluster": grouping,
        "shared_memory": shared_memory,
    }
    if cpu:
        limit = {"step_limit": step_limit} if step_limit else {}
        outcomes = _emulate(chosen, arguments, **shape, **limit, ignore=ignore or ())
    else:
        kernels = [gpu.load(module).kernel(name) for module, name in chosen]
        outcomes = gpu.compare(kernels, *arguments, **shape, rounds=rounds if time else 0)

    if output is None:
        _print_arrays(outcomes[0])
    else:
        make_directory(output)
        write_files(_as_files(outcomes[0], output), inputs=inputs)
    if time:
        print(gpu.current_device().name)
        for build, outcome in zip(builds, outcomes, strict=True):
            print(f"{build}: {outcome.timing}")
    if against is not None:
        _print_comparison(source, against, *outcomes)
        raise typer.Exit(BUILDS_DIFFER if outcomes[1].differences else 0)


def _emulate(chosen: Sequence["Launchable"], arguments: Sequence[object], **options: Any) -> list["Outcome"]:
    from sassmith import emulator

    for note in (note for module, _ in chosen for note in module.note_lines):
        print(note, file=sys.stderr)
    outcomes = emulator.compare(
        [emulator.load(module).kernel(name) for module, name in chosen], *arguments, **options
    )
    if any(outcome.run.is_approximate for outcome in outcomes):
        print("note: the kernel used MUFU, whose last bits may differ on a GPU", file=sys.stderr)
    return list(outcomes)


def _check_outputs(directory: Path, arguments: Sequence[object], inputs: Sequence[Path]) -> None:
    import numpy as np

    check_directory(directory)
    if directory.exists():
        positions = [position for position, each in enumerate(arguments) if isinstance(each, np.ndarray)]
        check_files([_file_of(position, directory) for position in positions], inputs=inputs)


def _file_of(position: int, directory: Path) -> Path:
    return directory / f"arg{position + 1}.npy"


def _print_arrays(outcome: "Outcome") -> None:
    import numpy as np

    for position, array in outcome.arrays.items():
        values = np.array2string(array.ravel(), threshold=8, edgeitems=4, max_line_width=1000)
        print(f"arg{position + 1}: {array.dtype}{list(array.shape)} {values}")


def _as_files(outcome: "Outcome", directory: Path) -> dict[Path, bytes]:
    import numpy as np

    files = {}
    for position, array in outcome.arrays.items():
        np.save(stream := io.BytesIO(), array)
        files[_file_of(position, directory)] = stream.getvalue()
    return files


def _print_comparison(source: Path, against: Path, ours: "Outcome", theirs: "Outcome") -> None:
    if ours.timing and theirs.timing:
        print(f"{source} is {theirs.timing.median / ours.timing.median:.3f} times as fast as {against}")
    for position, count in theirs.differences.items():
        print(f"arg{position + 1}: {count:,} of {ours.arrays[position].size:,} elements differ")
    if not theirs.differences:
        print("the results have the same bits")
