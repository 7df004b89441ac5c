"""The sound inputs that are corrupted. They are small, so that one trial takes milliseconds."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import sassmith
from sassmith import toolkit
from tools.fuzz.packing import archive_of, cuasm_of, fatbin_of, object_of, printed, run

_PLAIN = 'extern "C" __global__ void store(int* out) { *out = 41; }'
# A call, a jump table, a variable, a shuffle and shared memory: each brings its own metadata.
_VARIED = r"""
__device__ int counter;
__device__ __noinline__ int twice(int x) { return 2 * x; }
extern "C" __global__ void varied(int* out, int n) {
    __shared__ int tile[32];
    asm volatile("{ to: .branchtargets a, b; brx.idx %0, to; a: add.s32 %0, %0, 3; b: }" : "+r"(n));
    tile[n] = twice(counter);
    *out = __shfl_xor_sync(~0u, tile[1], 1);
}
"""
_BY_HAND = Path(__file__).parents[2] / "examples" / "saxpy.sass"


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    data: bytes
    is_text: bool = False
    cubin: bytes = b""
    """For a container, one that it holds."""


def make_samples() -> list[Sample]:
    varied = toolkit.compile_source(_VARIED, "sm_90", ["-lineinfo"])
    older = toolkit.compile_source(_VARIED, "sm_75")
    relocatable = toolkit.compile_source(_VARIED, "sm_80", ["-rdc=true"])
    unit = object_of(_PLAIN, "-arch=sm_90")
    plain = sassmith.load(unit).to_cubin()
    library = run(
        *("gcc", "-shared", "-s", "-Wl,-z,noseparate-code", "unit.o", "-o", "out"),
        files={"unit.o": unit},
        output="out",
    )
    cubins = {"plain": plain, "varied": varied, "older": older, "relocatable": relocatable}
    containers = {f"{way}.fatbin": fatbin_of({"sm_90": plain}, way) for way in ("raw", "lz4", "zstd")}
    containers |= {"unit.o": unit, "unit.a": archive_of({"a_long_member_name.o": unit}), "unit.so": library}
    texts = {f"{name}.sass": sassmith.load(cubin).to_text() for name, cubin in cubins.items()}
    texts |= {
        "by_hand.sass": _BY_HAND.read_text(encoding="utf-8"),
        "cuobjdump.txt": printed(older, "cuobjdump", "-sass"),
        "nvdisasm.txt": printed(varied, "nvdisasm", "-hex", "-c", "-g"),
        "older.cuasm": cuasm_of(older),
    }
    return [
        *(Sample(f"{name}.cubin", data) for name, data in cubins.items()),
        *(Sample(name, data, cubin=plain) for name, data in containers.items()),
        *(Sample(name, text.encode(), is_text=True) for name, text in texts.items()),
    ]
