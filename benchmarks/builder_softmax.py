"""The time of examples/softmax.py against Triton's row softmax with its best count of warps. Needs a GPU.

python -m benchmarks.builder_softmax
"""

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from examples.softmax import softmax
from sassmith import gpu
from sassmith.gpu.arrays import Mirror

SHAPES = [
    (131072, 128),
    (65536, 512),
    (32768, 781),
    (32768, 1024),
    (1024, 256),
    (4096, 1024),
    (16384, 2000),
    (4096, 4096),
    (16384, 4096),
    (4096, 5001),
    (4096, 12288),
    (2048, 32768),
]


@triton.jit
def triton_softmax(x, y, columns, LONGEST: tl.constexpr):
    column = tl.arange(0, LONGEST)
    at, inside = tl.program_id(0).to(tl.int64) * columns + column, column < columns
    row = tl.load(x + at, mask=inside, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, (powers / tl.sum(powers, 0)).to(tl.float16), mask=inside)


def triton_builds(target, columns):
    """One for each count of warps that leaves a thread 2 to 128 elements, specialised as by the JIT."""
    longest = triton.next_power_of_2(columns)
    signature = {"x": "*fp16", "y": "*fp16", "columns": "i32", "LONGEST": "constexpr"}
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(3 if columns % 16 == 0 else 2)}
    source = triton.compiler.ASTSource(triton_softmax, signature, {"LONGEST": longest}, aligned)
    gpu_target = GPUTarget("cuda", int(target.removeprefix("sm_")), 32)
    counts = [warps for warps in (1, 2, 4, 8, 16, 32) if 2 <= longest // (32 * warps) <= 128]
    return {warps: triton.compile(source, gpu_target, {"num_warps": warps}) for warps in counts}


def launches_for(kernels, x, y, rows, columns):
    """`kernels` has the loaded kernel, its further arguments and its block for each contestant."""
    return [each.bind(x, y, np.int32(columns), *more, grid=rows, **block) for each, more, block in kernels]


def measure(kernels, rows, columns):
    """Checks each kernel on some rows, and returns its microseconds on the whole matrix."""
    some = (4 * np.random.default_rng(0).standard_normal((32, columns))).astype(np.float16)
    powers, result = np.exp(some.astype(np.float32) - some.max(axis=1, keepdims=True)), np.empty_like(some)
    for launch in launches_for(kernels, some, result, len(some), columns):
        result.fill(np.nan)
        launch.run()
        assert np.allclose(result, powers / powers.sum(axis=1, keepdims=True), rtol=2e-3, atol=2e-7)
    matrix = np.tile(some, (rows // len(some), 1))
    x, y = Mirror(matrix, "x"), Mirror(matrix, "y")  # all the kernels share them
    x.upload(stream=0)
    launches = launches_for(kernels, np.uint64(x.address), np.uint64(y.address), rows, columns)
    return [1e6 * each.median for each in gpu.time_in_turn(launches, rounds=50)]


def main():
    device = gpu.current_device()
    print(f"{device.name}, Triton {triton.__version__}\nrows columns: builder us, Triton us (warps), ratio")
    for rows, columns in SHAPES:
        module, threads = softmax(device.target, columns, columns)
        kernels = [(gpu.load(module).kernel(), (), {"block": threads})]
        builds = triton_builds(device.target, columns)
        for warps, built in builds.items():
            block = {"block": 32 * warps, "shared_memory": built.metadata.shared}
            kernels.append((gpu.load(built.asm["cubin"]).kernel(), (0, 0), block))
        ours, *theirs = measure(kernels, rows, columns)
        best, warps = min(zip(theirs, builds, strict=True))
        print(f"{rows:7} {columns:6}: {ours:7.1f} {best:7.1f} ({warps:2}) {ours / best:6.3f}", flush=True)


if __name__ == "__main__":
    main()
