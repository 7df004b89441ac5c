"""The processor time of `sassmith opt` against ptxas's: `python -m benchmarks.optimizer_speed`."""

from __future__ import annotations

import compileall
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import sassmith
from sassmith import toolkit

ROOT = Path(__file__).parents[1]
SOURCES = [
    *sorted((ROOT / "benchmarks" / "suite" / "cuda").glob("*.cu")),
    ROOT / "tools" / "corpus" / "sources" / "cub_algorithms.cu",
]


def seconds(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    # As pip does at installation. Under PYTHONDONTWRITEBYTECODE each run would compile the package again.
    compileall.compile_dir(Path(sassmith.__file__).parent, quiet=1)
    totals = [0.0, 0.0]
    with tempfile.TemporaryDirectory() as folder:
        ptx, cubin = Path(folder, "k.ptx"), Path(folder, "k.cubin")
        for source in SOURCES:
            seconds(toolkit.find_tool("nvcc"), "-ptx", "-arch=compute_90a", source, "-o", ptx)
            theirs = seconds(toolkit.find_tool("ptxas"), "-arch=sm_90a", ptx, "-o", cubin)
            ours = seconds(
                sys.executable, "-m", "sassmith", "opt", cubin, "-o", Path(folder, "out.cubin"), "--jobs", 1
            )
            totals = [totals[0] + theirs, totals[1] + ours]
            print(
                f"{source.name:<20} ptxas {theirs:5.2f} s  opt {ours:6.2f} s  ratio {ours / theirs:4.1f}",
                flush=True,
            )
    print(f"{'all':<20} ptxas {totals[0]:5.2f} s  opt {totals[1]:6.2f} s  ratio {totals[1] / totals[0]:4.1f}")


if __name__ == "__main__":
    main()
