"""Would the product's main loop gain from uniform operands? `python -m benchmarks.sgemm_uniform`.

Each loop does 192 FFMAs a step on meaningless data, and differs only in where their factors come from.
"""

from __future__ import annotations

from enum import StrEnum
from itertools import product

import numpy as np

from sassmith import gpu
from sassmith.builder import PT, RZ, UR, URZ, Builder, P, R, Struct, build, const

_STEPS, _TURNS, _SUMS, _THREADS = 4, 400, 192, 256
_TABLE_BYTES = 1 << 14
_FIRST_X, _FIRST_Y, _FIRST_UNIFORM = 192, 216, 8
_ADDRESS, _LEFT, _START, _END, _OUT = R[248], R[249], R[250], R[251], R[0:2]
_PLACE = UR[4]


class Source(StrEnum):
    """Of a row's factor. A column's always comes from shared memory."""

    SHARED = "shared memory, 12 by 16"
    COPIED = "`R2UR` after shared loads, 24 by 8"
    CACHED = "`ULDC` of constants that stay in the cache, 24 by 8"
    STREAMED = "`ULDC` of 16 KB of constants in turn, 24 by 8"


def main_loop(source: Source) -> bytes:
    k = Builder("loop", "sm_90", max_threads=_THREADS)
    out, _ = k.parameters(out="u64", table=Struct(_TABLE_BYTES + 1024, align=16))
    k.shared(8192)
    rows = 12 if source is Source.SHARED else 24
    for index in range(_ADDRESS.index):
        k.MOV(R[index], RZ)
    for index in range(2 * rows):
        k.UMOV(UR[_FIRST_UNIFORM + index], URZ)
    k.S2R(_ADDRESS, "SR_LANEID")
    k.IMAD(_ADDRESS, _ADDRESS, 16, RZ)
    k.UMOV(_PLACE, URZ)
    k.MOV(_LEFT, _TURNS)
    k.BAR.SYNC.DEFER_BLOCKING(0)
    k.CS2R[32](_START, "SR_CLOCKLO")
    with k.loop(while_=P[0]):
        k.IADD3(_LEFT, _LEFT, -1, RZ)
        k.ISETP.NE.AND(P[0], PT, _LEFT, RZ, PT)
        if source is Source.STREAMED:
            k.UIADD3(_PLACE, _PLACE, 4 * rows * _STEPS, URZ)
            k.ULOP3.LUT(_PLACE, _PLACE, _TABLE_BYTES - 1, URZ, 0xC0, "!UPT")
        for step in range(_STEPS):
            _step(k, source, rows, step)
    k.BAR.SYNC.DEFER_BLOCKING(0)
    k.CS2R[32](_END, "SR_CLOCKLO")
    k.IADD3(_END, _END, -_START, RZ)
    k.LDC[64](_OUT, out)
    k.STG.E.STRONG.GPU([_OUT], _END)
    k.EXIT()
    return build(k).to_cubin()


def _step(k: Builder, source: Source, rows: int, step: int) -> None:
    """It multiplies one set of factors, and fetches the other evenly in between."""
    is_uniform, is_constant = source is not Source.SHARED, source in (Source.CACHED, Source.STREAMED)
    columns, now, later = _SUMS // rows, step % 2, 1 - step % 2
    quads = [_FIRST_Y + 16 * later + first for first in range(0, columns, 4)]
    quads += [
        _FIRST_X + (0 if is_uniform else rows * later) + first
        for first in range(0, rows, 4)
        if not is_constant
    ]
    uniform = _FIRST_UNIFORM + rows * later
    for number, (row, column) in enumerate(product(range(rows), range(columns))):
        if number % 12 == 0 and number // 12 < len(quads):
            first = quads[number // 12]
            k.LDS[128](
                R[first : first + 4],
                [(RZ if is_uniform and first < _FIRST_Y else _ADDRESS) + 0x400 + 16 * number],
            )
        if source is Source.COPIED and number >= 96 and number % 4 == 0:
            k.R2UR(UR[uniform + number // 4 - 24], R[_FIRST_X + number // 4 - 24])
        if is_constant and number < 144 and number % 12 == 0:
            first = uniform + number // 6
            k.ULDC[64](UR[first : first + 2], const[0][_PLACE + 0x220 + 4 * (rows * step + number // 6)])
        total, y = R[number ^ 1], R[_FIRST_Y + 16 * now + column]
        if is_uniform:
            k.FFMA(total, y, UR[_FIRST_UNIFORM + rows * now + row], total)
        else:
            k.FFMA(total, R[_FIRST_X + rows * now + row], y, total)


def main() -> None:
    print(f"{gpu.current_device().name}\n| factors from | cycles an `FFMA` |\n| --- | --- |")
    for source in Source:
        kernel, cycles = gpu.load(main_loop(source)).kernel(), np.zeros(1, np.uint32)
        for _ in range(3):
            kernel.launch(cycles, bytes(_TABLE_BYTES + 1024), grid=1, block=_THREADS)
        print(f"| {source} | {cycles[0] / (_TURNS * _STEPS * _SUMS * _THREADS / 128):.3f} |")


if __name__ == "__main__":
    main()
