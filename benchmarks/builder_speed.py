"""The time to build, allocate, check and assemble 5,000 instructions, against nvcc's on sgemm.cu.

python -m benchmarks.builder_speed
"""

import itertools
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import sassmith
from sassmith import toolkit
from sassmith.builder import PT, RZ, Builder, build

ROOT = Path(__file__).parents[1]
STEPS = 73
ROUNDS = 5


def long_product() -> sassmith.Module:
    """The main loop of a matrix product, unrolled: 64 FFMAs and four shared loads a step."""
    k = Builder("long_product", "sm_90", max_registers=128)
    out, turns = k.parameters(out="u64", turns="u32")
    tiles = k.shared(512 * (STEPS + 1))
    sums, fragments = k.reg("sums", 8, 8), k.reg("fragments", 2, 2, 8)
    thread, slot, left, address, more = (
        *map(k.reg, ["thread", "slot", "left"]),
        k.reg("address", 2),
        k.pred("more"),
    )

    def fetch(step: int) -> None:
        for number, quad in enumerate(fragments[step % 2].reshape(4, 4)):
            k.LDS[128](quad, [slot + tiles + 512 * step + 128 * number])

    k.S2R(thread, "SR_TID.X")
    k.LDC(left, turns)
    k.LOP3.LUT(slot, thread, 0x70, RZ, 0xC0, ~PT)
    for pair in sums.reshape(32, 2):
        k.CS2R(pair, "SRZ")
    with k.loop(while_=more):
        fetch(0)
        for step in range(STEPS):
            fetch(step + 1)
            a, b = fragments[step % 2]
            for i, j in itertools.product(range(8), repeat=2):
                k.FFMA(sums[i, j], a[i], b[j], sums[i, j])
        k.IADD3(left, left, -1, RZ)
        k.ISETP.NE.AND(more, PT, left, RZ, PT)
    k.LDC[64](address, out)
    k.IMAD.WIDE.U32(address, thread, 256, address)
    for number, quad in enumerate(sums.reshape(16, 4)):
        k.STG.E[128]([address + 16 * number], quad)
    k.EXIT()
    return build(k)


def with_sassmith() -> None:
    """In a new process, so that starting Python and reading the tables count, and no cache is warm."""
    script = "from benchmarks.builder_speed import long_product; long_product().to_cubin()"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def with_nvcc() -> None:
    toolkit.compile_file(ROOT / "tests" / "cases" / "sgemm.cu", "sm_90")


def seconds(work: Callable[[], None]) -> tuple[float, float]:
    """By the clock, and of processor time in child processes."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    work()
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    print(
        f"{len(long_product().kernels[0].instructions):,} instructions; medians of {ROUNDS} rounds, in turn"
    )
    rounds = [(seconds(with_sassmith), seconds(with_nvcc)) for _ in range(ROUNDS)]
    for kind, name in enumerate(("clock", "processor")):
        ours, nvcc = (statistics.median(each[kind] for each in side) for side in zip(*rounds, strict=True))
        print(f"{name:<9}  sassmith {ours:.2f} s  nvcc {nvcc:.2f} s  ratio {ours / nvcc:.2f}")


if __name__ == "__main__":
    main()
