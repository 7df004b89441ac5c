"""Kernels that time one loop each, for judging the simulator."""

from __future__ import annotations

import random
from dataclasses import dataclass

from benchmarks.simulator_families import FAMILIES

HEADER = r"""
#pragma nv_diag_suppress 177, 550
#include <cuda_bf16.h>
#include <cuda_fp16.h>
typedef unsigned u32;
typedef unsigned long long u64;
#define F __device__ __forceinline__
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)
F u32 rotate(u32 x, int n) { return __funnelshift_l(x, x, n); }
F float ex2(float x) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
F float rcp(float x) { asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
F float rsq(float x) { asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x)); return x; }
F float tnh(float x) { asm("tanh.approx.f32 %0, %0;" : "+f"(x)); return x; }
F void mma(float* c, const u32* a, const u32* b, const char*) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
F void mma(float* c, const u32* a, const u32* b, float) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
F void mma(u32* c, const u32* a, const u32* b, int) {
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
"""

# The arrays start from memory and end there, so the compiler can neither fold nor drop the loop.
_KERNEL = """
extern "C" __global__ void __launch_bounds__({threads}) {name}(u32* clocks, char* data, int steps) {{
    __shared__ __align__(16) float tile[2048];
    for (int i = threadIdx.x; i < 2048; i += blockDim.x) tile[i] = ((float*)data)[i];
    int lane = threadIdx.x % 32;
    {declare}
    __syncthreads();
    u32 start = clock();
    #pragma unroll 1
    for (int step = 0; step < steps; step++) {{
        {body}
    }}
    u32 end = clock();
    clocks[2 * threadIdx.x] = start;
    clocks[2 * threadIdx.x + 1] = end;
    {keep}
}}
"""
DATA_BYTES = 1 << 22


@dataclass(frozen=True)
class Loop:
    name: str
    family: str
    source: str
    warps: int
    """On each scheduler."""


def draw(seed: int, names: list[str], each: int) -> list[Loop]:
    loops = []
    for name in names:
        for number in range(each):
            rng = random.Random(f"{seed} {name} {number}")
            arrays, body = FAMILIES[name](rng)
            declared = [part.split() for part in arrays.split(",")]
            words = sum(int(count) * (2 if kind in ("double", "u64") else 1) for kind, _, count in declared)
            warps = rng.choice([1, 2, 3, 4, 6, 8] if words < 30 else [1, 2, 3, 4])
            places = [
                f"(({kind}*)data)[{n * 65536} + i * 1024 + threadIdx.x]"
                for n, (kind, _, _) in enumerate(declared)
            ]
            both = list(zip(declared, places, strict=True))
            source = _KERNEL.format(
                name=f"{name}_{number}",
                threads=128 * warps,
                declare=" ".join(
                    f"{kind} {x}[{n}]; EACH(i, {n}) {x}[i] = {place};" for (kind, x, n), place in both
                ),
                body=body,
                keep=" ".join(f"EACH(i, {n}) {place} = {x}[i];" for (_, x, n), place in both),
            )
            loops.append(Loop(f"{name}_{number}", name, source, warps))
    return loops
