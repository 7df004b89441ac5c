"""Conversions, named `convert.TO.FROM`, and the packing of narrow numbers into words."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from sassmith.rules.portable.notation import (
    BEFORE_VOLTA,
    FROM_AMPERE,
    FROM_VOLTA,
    INTEGER32,
    INTEGER64,
    VOLTA_AND_TURING,
)
from sassmith.rules.row import Rule


def _between_integers_and_floats(integer: str, real: str) -> Iterator[Rule]:
    """From Volta on, an instruction does not show the types S32 and F32."""
    for to, source in ((real, integer), (integer, real)):
        operands = f"{'D' if '64' in to else 'd'}, {'A' if '64' in source else 'a'}"
        pattern, types = f"convert.{to}.{source} {operands}", f".{to}.{source}".upper()
        shown = types.replace(".S32", "").replace(".F32", "")
        if to == real:
            yield Rule(pattern, f"I2F{types} {operands}", targets=BEFORE_VOLTA)
            yield Rule(pattern, f"I2FP{types} {operands}", targets=FROM_VOLTA)
            yield Rule(pattern, f"I2F{shown} {operands}", targets=FROM_VOLTA)
        else:
            yield Rule(pattern, f"F2I{types}.TRUNC {operands}", targets=BEFORE_VOLTA)
            yield Rule(
                pattern, f"F2I{shown}.TRUNC{'.NTZ' * ('64' not in types)} {operands}", targets=FROM_VOLTA
            )


def _unpack_integer(kind: str) -> Rule:
    size = int(kind[1:]) // 8

    def permutation(n: int) -> str:
        """PRMT takes byte 4 from RZ, and with 8 added, a byte's sign."""
        own = [n * size + byte for byte in range(size)]
        chosen = own + [own[-1] + 8 if kind[0] == "s" else 4] * (4 - size)
        return f"PRMT d, e, {sum(byte << 4 * place for place, byte in enumerate(chosen))}, RZ"

    return Rule(f"unpack.{kind} d, e, n", permutation, lambda n: n < 4 // size)


def _is_half(n: int) -> bool:
    return n < 2


ROWS = (
    *(
        row
        for pair in product(("u32", "s32", "u64", "s64"), ("f32", "f64"))
        for row in _between_integers_and_floats(*pair)
    ),
    Rule("convert.f64.f32 D, a", "F2F.F64.F32 D, a"),
    Rule("convert.f32.f64 d, A", "F2F.F32.F64 d, A"),
    Rule(f"convert.{INTEGER32}.{INTEGER64} d, A", "copy.u32 d, A.lo"),
    Rule(f"convert.{INTEGER64}.u32 D, a", "copy.u32 D.lo, a; copy.u32 D.hi, 0"),
    Rule(f"convert.{INTEGER64}.s32 D, a", "shift_right.s32 D.hi, a, 31; copy.u32 D.lo, a"),
    Rule("convert.f16.f32 d, a", "F2FP.F16.F32.PACK_AB d, RZ, a"),
    Rule("convert.f16.f32 d, a", "F2FP.PACK_AB d, RZ, a", targets=FROM_AMPERE),
    Rule("convert.f16.f32 d, a", "F2F.F16.F32 d, a"),
    Rule("convert.bf16.f32 d, a", "pack.bf16 d, a, 0", targets=FROM_AMPERE),
    # Half a unit is added, less the least bit of all where the result would be even. A NaN is kept apart.
    Rule(
        "convert.bf16.f32 d, a",
        """copy.f32 bits, a; shift_right.u32 odd, bits, 16; and.u32 odd, odd, 1; add.u32 odd, odd, 0x7fff;
        add.u32 bits, bits, odd; shift_right.u32 bits, bits, 16;
        eq.f32 is_number, a, a; select.u32 d, is_number, bits, 0x7fff""",
    ),
    Rule("pack.f16 d, a, b", "F2FP.F16.F32.PACK_AB d, b, a"),
    Rule("pack.f16 d, a, b", "F2FP.PACK_AB d, b, a", targets=FROM_AMPERE),
    Rule("pack.bf16 d, a, b", "F2FP.BF16.F32.PACK_AB d, b, a"),
    Rule("pack.bf16 d, a, b", "F2FP.BF16.PACK_AB d, b, a"),
    Rule(
        "pack.f16|bf16 d, a, b",
        "convert.T.f32 low, a; convert.T.f32 high, b; pack.u16 d, low, high",
        targets=range(80),
    ),
    Rule("pack.u16|s16 d, a, b", "PRMT d, a, 0x5410, b"),
    Rule("pack.u8|s8 d, a, b, c, e", "PRMT low, a, 0x40, b; PRMT high, c, 0x40, e; pack.u16 d, low, high"),
    *map(_unpack_integer, ("u8", "s8", "u16", "s16")),
    Rule("unpack.f16 d, e, n", lambda n: f"F2F.F32.F16 d, e{'.H1' * n}", _is_half, BEFORE_VOLTA),
    Rule("unpack.f16 d, e, n", lambda n: f"HADD2.F32 d, e.H{n}_H{n}, -RZ.H0_H0", _is_half, VOLTA_AND_TURING),
    Rule("unpack.f16 d, e, n", lambda n: f"HADD2.F32 d, -RZ, e.H{n}_H{n}", _is_half, FROM_AMPERE),
    Rule(
        "unpack.bf16 d, e, n", lambda n: ("shift_left.u32 d, e, 16", "and.u32 d, e, 0xffff0000")[n], _is_half
    ),
)
