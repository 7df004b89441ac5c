"""Kernels whose lanes access memory in given patterns. The rules for passes and sectors fit them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RECORD = Path(__file__).with_suffix(".json")
PATTERNS = 48
IDLE = -1
"""The address of a lane that takes no part."""
_TYPES = {1: ("u8", 1), 4: ("u32", 1), 8: ("v2.u32", 2), 16: ("v4.u32", 4)}


def _accesses() -> Iterator[tuple[str, int, str]]:
    """Each kind's name, the bytes of a lane, and its PTX. %0 to %3 are data, %4 shared and %5 global."""
    for width, (name, count) in _TYPES.items():
        data = "{" + ",".join(f"%{n}" for n in range(count)) + "}"
        yield f"lds{width}", width, f"@p ld.volatile.shared.{name} {data}, [%4];"
        yield f"sts{width}", width, f"@p st.volatile.shared.{name} [%4], {data};"
        yield f"ldg{width}", width, f"@p ld.volatile.global.{name} {data}, [%5];"
        if width > 1:
            for cache in ("ca", "cg")[: 1 + width // 16]:
                copy = f"@p cp.async.{cache}.shared.global"
                yield f"copy_to_{cache}{width}", width, f"{copy} [%4], [%6], {width};"
                yield f"copy_from_{cache}{width}", width, f"{copy} [%7], [%5], {width};"
    yield "atoms4", 4, "@p atom.shared.add.u32 %0, [%4], %1;"
    yield (
        "atoms8",
        8,
        "{ .reg .b64 x; mov.b64 x, {%0,%1}; @p atom.shared.exch.b64 x, [%4], x; mov.b64 {%0,%1}, x; }",
    )
    yield "red4", 4, "@p red.global.add.u32 [%5], %1;"
    for count in (1, 2, 4):
        data = "{" + ",".join(f"%{n}" for n in range(count)) + "}"
        yield f"ldsm{count}", 16, f"ldmatrix.sync.aligned.m8n8.x{count}.shared.b16 {data}, [%4];"
        yield f"stsm{count}", 16, f"stmatrix.sync.aligned.m8n8.x{count}.shared.b16 [%4], {data};"


WIDTHS = {name: width for name, width, _ in _accesses()}
SOURCE = "".join(
    f"""extern "C" __global__ void {name}(const int* table, char* memory) {{
    __shared__ alignas(1024) char tile[32768];
    const unsigned base = __cvta_generic_to_shared(tile), own = threadIdx.x * {width};
    unsigned a = table[0], b = table[1], c = table[2], d = table[3], sum = 0;
    _Pragma("unroll") for (int i = 0; i < {PATTERNS}; i++) {{
        const int at = table[32 * i + threadIdx.x];
        asm volatile("{{ .reg .pred p; setp.ge.s32 p, %8, 0; {line} }}" : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
            : "r"(base + max(at, 0)), "l"(memory + at), "l"(memory + own), "r"(base + own), "r"(at)
            : "memory");
        sum += a ^ b ^ c ^ d;
    }}
    asm volatile("cp.async.wait_all;");
    if (table[0] == -2) memory[0] = sum;
}}
"""
    for name, width, line in _accesses()
)


def addresses(width: int) -> NDArray[np.int32]:
    """A row of the lanes' byte offsets for each pattern."""
    lane, random = np.arange(32), np.random.default_rng(width)
    elements = [lane * step for step in (0, 1, 2, 3, 4, 8, 32, 33)] + [lane + 1, 31 - lane]
    elements += [each for n in (2, 4, 8, 16) for each in (lane // n, lane % n, lane // n * 8, lane % n * 16)]
    elements += [
        lane & ~2,
        (lane & ~2) * 2,
        lane // 4 * 2 + lane % 2,
        lane % 8 * 8 + lane // 8,
        lane ^ lane // 8,
    ]
    elements += [
        np.where(lane < 16, lane // 2, lane & ~2),
        lane % 4 + lane // 4 * 5,
        lane // 16 + lane % 2 * 2,
    ]
    for active in (lane == 0, lane < 8, lane < 16, lane % 2 == 0, lane % 16 < 4, lane % 4 < 2, lane % 8 == 0):
        elements.append(np.where(active, lane, IDLE))
    elements += [np.where(lane % 2 == 0, lane // 2, IDLE), np.where(lane < 20, lane * 8, IDLE)]
    elements += [random.integers(0, 64 << n % 3, 32) for n in range(PATTERNS - len(elements))]
    table = np.array(elements)
    return np.where(table == IDLE, IDLE, table * width).astype(np.int32)
