"""Memory, exchanges between the threads of a warp, and the control of their divergence."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.rules.portable.notation import (
    ANY32,
    ANY64,
    BEFORE_VOLTA,
    FROM_AMPERE,
    FROM_VOLTA,
    KEPLER,
    MAXWELL_AND_PASCAL,
    VOLTA_AND_TURING,
)
from sassmith.rules.row import Rule


def _accesses(types: str, size: str, result: str, source: str) -> Iterator[Rule]:
    """Kepler's LDG reads through the texture cache, which does not see stores, so it is not used."""
    load, store = f"load.global.{types} {result}, m", f"store.global.{types} m, {source}"
    for space, scope, address, targets in (
        ("", "", "m", KEPLER),
        ("G", "", "m", MAXWELL_AND_PASCAL),
        ("G", ".SYS", "m", VOLTA_AND_TURING),
        ("G", "", "desc[m]", FROM_AMPERE),
    ):
        yield Rule(load, f"LD{space}.E{size}{scope} {result}, {address}", targets=targets)
        yield Rule(store, f"ST{space}.E{size.replace('S', 'U')}{scope} {address}, {source}", targets=targets)
    yield Rule(f"load.shared.{types} {result}, m", f"LDS{size} {result}, m")
    yield Rule(f"store.shared.{types} m, {source}", f"STS{size.replace('S', 'U')} m, {source}")


def _atomic_sums(types: str, name: str, result: str, source: str) -> Iterator[Rule]:
    pattern = f"atomic_add.global.{types} {result}, m, {source}"
    yield Rule(pattern, f"ATOM.E.{name.replace('.64', '.U64')} {result}, m, {source}", targets=BEFORE_VOLTA)
    for address, targets in (("m", VOLTA_AND_TURING), ("desc[m]", FROM_AMPERE)):
        yield Rule(pattern, f"ATOMG.E.{name}.STRONG.GPU PT, {result}, {address}, {source}", targets=targets)


def _shuffles(name: str, mode: str, last_lane: int = 31) -> Iterator[Rule]:
    yield Rule(f"{name}.{ANY32} d, a, e", f"SHFL.{mode} PT, d, a, e, {last_lane}")
    yield Rule(f"{name}.{ANY64} D, A, e", f"{name}.u32 D.lo, A.lo, e; {name}.u32 D.hi, A.hi, e")


# Before Volta a stack holds the places where threads meet again, and those to which subroutines return.
_CONTROL = (
    Rule("fork.if z, l", "SSY l", targets=BEFORE_VOLTA),
    Rule("fork.loop z, l", "PBK l", targets=BEFORE_VOLTA),
    Rule("fork.if|loop z, l", "BSSY z, l", targets=FROM_VOLTA),
    Rule("join.if z", "NOP.S", targets=KEPLER),
    Rule("join.if z", "SYNC", targets=MAXWELL_AND_PASCAL),
    Rule("join.loop z", "BRK", targets=BEFORE_VOLTA),
    Rule("join.if|loop z", "BSYNC z", targets=FROM_VOLTA),
    Rule("leave.if z", "", targets=BEFORE_VOLTA),
    Rule("leave.if z", "BREAK z", targets=FROM_VOLTA),
    Rule("leave.loop l", "BRK", targets=BEFORE_VOLTA),
    Rule("leave.loop l", "BRA l", targets=FROM_VOLTA),
    Rule("enter.subroutine Z, l", "CAL l", targets=BEFORE_VOLTA),
    Rule("enter.subroutine Z, l", "MOV Z.lo, back; CALL.REL.NOINC l; back:", targets=FROM_VOLTA),
    Rule("leave.subroutine Z, l", "RET", targets=BEFORE_VOLTA),
    Rule("leave.subroutine Z, l", "MOV Z.hi, RZ; RET.REL.NODEC Z, l", targets=FROM_VOLTA),
)

ROWS = (
    *_accesses("u8", ".U8", "d", "e"),
    *_accesses("s8", ".S8", "d", "e"),
    *_accesses("u16|f16|bf16", ".U16", "d", "e"),
    *_accesses("s16", ".S16", "d", "e"),
    *_accesses(ANY32, "", "d", "a"),
    *_accesses(ANY64, ".64", "D", "A"),
    *_accesses("b128", ".128", "Z", "Z"),
    *_atomic_sums("u32|s32", "ADD", "d", "a"),
    *_atomic_sums("u64|s64", "ADD.64", "D", "A"),
    *_atomic_sums("f32", "ADD.F32.FTZ.RN", "d", "a"),
    *_shuffles("shuffle", "IDX"),
    *_shuffles("shuffle_xor", "BFLY"),
    *_shuffles("shuffle_down", "DOWN"),
    *_shuffles("shuffle_up", "UP", last_lane=0),
    *(
        Rule(f"{name}.pred p, r", f"VOTE.{name.upper()} {mask}p, r")
        for name in ("any", "all")
        for mask in ("", "RZ, ")
    ),
    Rule("barrier", "BAR.SYNC.DEFER_BLOCKING 0x0", targets=FROM_AMPERE),
    Rule("barrier", "BAR.SYNC 0x0; MEMBAR.CTA", targets=MAXWELL_AND_PASCAL),
    Rule("barrier", "BAR.SYNC 0x0"),
    *_CONTROL,
)
