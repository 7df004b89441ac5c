"""Branches, and the stack by which the lanes of a warp come together again.

A warp runs one path at a time. Where a branch parts its lanes, those that take it go first, and the others
wait on the stack until these have all popped an entry or exited.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sassmith.isa.operands import Integer, Relative
from sassmith.semantics.binding import Bound
from sassmith.semantics.control import label_address, narrowed
from sassmith.semantics.entry import Evaluate
from sassmith.semantics.entry import define_pre_volta as define
from sassmith.semantics.pre_volta.condition_code import tester
from sassmith.semantics.properties import StackEntry
from sassmith.semantics.special import read_special
from sassmith.semantics.state import TEXTURE_SCOREBOARD, Warps
from sassmith.semantics.values import B32, Lanes, Unmodelled, lane_mask


def _condition(op: Bound) -> Callable[[Warps, Lanes], Lanes | None]:
    """The function from `flags` to the lanes in which the operand `code` holds, as a `where`."""
    code = op.take("code")
    if code is None:
        return lambda warps, flags: None
    test = tester(op, str(code).removeprefix("CC."))
    return lambda warps, flags: narrowed(warps, test(flags))


@define("BRA JMP")
def _branch(op: Bound) -> Evaluate:
    """Goes to the target if `code`, a test of the condition code such as CC.NEU, holds.

    .U branches only if all lanes of the warp that are here agree to. JMP's target is absolute.
    """
    target, taken = label_address(op, "target"), _condition(op)
    if not op.flag("U"):
        return lambda warps, flags: warps.jump(target(warps), taken(warps, flags))

    def evaluate(warps: Warps, flags: Lanes) -> None:
        lanes = warps.active if (where := taken(warps, flags)) is None else where
        warps.jump(target(warps), lanes & (lane_mask(lanes) == lane_mask(warps.present)))

    return evaluate


@define("BRX JMX", type=B32)
def _branch_indirectly(op: Bound) -> Evaluate:
    """Goes to base + offset, where BRX's offset counts from the next instruction. After a PRET it calls."""
    if isinstance(offset := op.operands.get("offset", Integer(0)), Integer) and not op.properties.is_absolute:
        op.operands["offset"] = Relative(offset.value + op.target.codec.branch_origin)
    origin, taken = label_address(op, "offset"), _condition(op)
    return lambda warps, base, flags: warps.jump(base.astype(np.int64) + origin(warps), taken(warps, flags))


@define("SSY PBK PCNT PRET")
def _push(op: Bound) -> Evaluate:
    """Pushes the label and the lanes that are here, which go on there together once all have come or exited.

    SYNC or `.S` pops the entry of an SSY, BRK that of a PBK, CONT that of a PCNT and RET that of a PRET.
    """
    target, kind = label_address(op, "target"), op.properties.pushes
    if op.operation.guard:
        raise Unmodelled(f"{op.operation.mnemonic} is not modelled with a guard")
    op.flag("NOINC")  # the depth of calls is counted only for a debugger
    assert kind
    return lambda warps: warps.push(kind, target(warps))


@define("SYNC BRK CONT RET")
def _pop(op: Bound) -> Evaluate:
    """If `code` holds, the lane waits for the newest entry of its kind, and leaves any that are newer.

    That is the entry of an SSY for SYNC, of a PBK for BRK, of a PCNT for CONT, and of a call or PRET for RET.
    """
    kind, taken = op.properties.pops, _condition(op)
    assert kind
    return lambda warps, flags: warps.pop(kind, taken(warps, flags))


@define("CAL JCAL")
def _call(op: Bound) -> Evaluate:
    """Pushes the address of the next instruction for RET, and goes to the target. JCAL's is absolute."""
    target = label_address(op, "target")
    if op.operation.guard:
        raise Unmodelled(f"{op.operation.mnemonic} is not modelled with a guard")
    op.flag("NOINC")

    def evaluate(warps: Warps) -> None:
        warps.push(StackEntry.RETURN, None)
        warps.jump(target(warps))

    return evaluate


@define("EXIT")
def _exit(op: Bound) -> Evaluate:
    """Ends the thread, if `code` holds. Neither barriers nor entries of the stack wait for it any longer."""
    op.flag("KEEPREFCOUNT")
    taken = _condition(op)
    return lambda warps, flags: warps.exit(taken(warps, flags))


@define("NOP")
def _nothing(op: Bound) -> Evaluate:
    """Changes no value, but accesses keep their side of it. Kepler writes SYNC as NOP.S."""
    if op.properties.pops and "code" in op.operands:
        raise Unmodelled("NOP.S is not modelled with a test of the condition code")
    op.take("code"), op.take("number")
    return lambda: None


@define("TEXDEPBAR")
def _wait_for_textures(op: Bound) -> Evaluate:
    """Waits until at most `leaving` of the warp's texture fetches and LDGs, which end in order, are left."""
    leaving = op.number("leaving")
    return lambda warps: warps.wait(TEXTURE_SCOREBOARD, leaving)


@define("MEMBAR")
def _memory_barrier(op: Bound) -> Evaluate:
    """Makes the thread's earlier accesses visible to its block (.CTA), GPU (.GL) or system before later ones.

    .IVALLD and .IVALLT also invalidate the data and texture caches.
    """
    op.flag("CTA", "GL", "SYS", "VC", "IVALLD", "IVALLT", "IVALLTD")
    return lambda warps: warps.fence()


@define("CS2R", type=B32)
def _read_counter(op: Bound) -> Evaluate:
    """d = one word of a clock or a counter. It takes a fixed time."""
    return read_special(op)
