"""Convergence within a warp, barriers within a block, fences and waits."""

from __future__ import annotations

from typing import Any

import numpy as np

from sassmith.isa.operands import Keyword, Register, RegisterFile
from sassmith.semantics.binding import Bound
from sassmith.semantics.control import label_address, narrowed
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.state import Layout, UnitState, Warps
from sassmith.semantics.values import B32, Lanes, Unmodelled, constant, lane_mask

_BARRIER = RegisterFile.BARRIER
_ALL_LANES, _NO_LANES = constant(0xFFFFFFFF), constant(0)
_RETURN_HALVES = {"Rpc.LO": 16, "Rpc.HI": 17}
"""Rpc is kept after the last convergence barrier's register."""


def _convergence_barrier(op: Bound) -> int:
    op.flag("RECONVERGENT", "RELIABLE")
    register = op.take("barrier")
    assert isinstance(register, Register)
    return register.index


@define("BSSY")
def _set_convergence(op: Bound) -> Evaluate:
    """Notes in the barrier the lanes that run this together. The label is where they will go on."""
    barrier = _convergence_barrier(op)
    op.take("target")
    return lambda warps: warps.write(_BARRIER, barrier, lane_mask(warps.active))


@define("BSYNC")
def _converge(op: Bound) -> Evaluate:
    """Waits for the other lanes that the barrier holds, and goes on together with them."""
    barrier = _convergence_barrier(op)
    return lambda warps, condition: warps.meet(
        warps.read(_BARRIER, barrier), barrier, narrowed(warps, condition)
    )


@define("BREAK")
def _break(op: Bound) -> Evaluate:
    """Takes the lane out of the barrier, if the condition holds."""
    barrier = _convergence_barrier(op)
    return lambda warps, condition: warps.leave(barrier, narrowed(warps, condition))


@define("BMOV", type=B32)
def _move_barrier(op: Bound) -> Evaluate:
    """d = a, where either is a convergence barrier. .CLEAR then empties a."""
    op.choice({"32": None})
    op.retype(d=B32, a=B32)
    source = op.operands["a"]
    if not (isinstance(source, Register) and source.file is _BARRIER and op.flag("CLEAR")):
        return lambda a: a

    def evaluate(warps: Warps, a: Lanes) -> Lanes:
        warps.write(_BARRIER, source.index, _NO_LANES)
        return a

    return evaluate


@define("WARPSYNC")
def _synchronize_warp(op: Bound) -> Evaluate:
    """Waits until all living members (.ALL: the warp) are at a WARPSYNC with the same mask.

    With .COLLECTIVE they run the code up to ENDCOLLECTIVE together, and then each goes to its own label.
    With .EXCLUSIVE they go on without the lanes that have another mask.
    """
    op.flag("ALL")
    if op.flag("EXCLUSIVE"):
        return lambda warps, members: warps.meet_alone(_ALL_LANES if members is None else members)
    if op.flag("COLLECTIVE"):
        resume = label_address(op, "resume")
        return lambda warps, members: warps.begin_collective(
            _ALL_LANES if members is None else members, resume(warps)
        )
    return lambda warps, condition, members: warps.meet(
        _ALL_LANES if members is None else members, None, narrowed(warps, condition)
    )


@define("ENDCOLLECTIVE")
def _end_collective(op: Bound) -> Evaluate:
    """Sends each lane to the label of the WARPSYNC.COLLECTIVE that it came by."""
    return lambda warps: warps.end_collective()


@define("RPCMOV", type=B32)
def _move_return_address(op: Bound) -> Evaluate:
    """Moves a half of Rpc, where a collective stretch returns to. ptxas also keeps other values there."""
    op.choice({"32": None})
    writes = isinstance(op.operands["d"], Keyword)
    half = str(op.take("d" if writes else "a"))
    if half not in _RETURN_HALVES:
        raise Unmodelled(f"RPCMOV is not modelled with {half}")
    if writes:
        return lambda warps, a: warps.write(RegisterFile.BARRIER, _RETURN_HALVES[half], a)
    return lambda warps: warps.read(RegisterFile.BARRIER, _RETURN_HALVES[half])


@define("BAR")
def _barrier(op: Bound) -> Evaluate:
    """Counts the warp in at one of the block's 16 barriers, which expects `threads` (0 or none: all).

    .SYNC waits for the others and .ARV does not. .RED waits too, and combines the votes for B2R.RESULT.
    Where both operands are one register, the barrier is in bits 0 to 3 and the threads in bits 16 to 27.
    """
    op.flag("DEFER_BLOCKING")
    mode = op.choice({"SYNC": "SYNC", "ARV": "ARV", "RED": "RED"})
    needs_all = op.choice({"POPC": False, "AND": True, "OR": False}) if mode == "RED" else None
    if mode == "ARV" and op.target.is_pre_volta:  # Kepler's has the field for a vote, which it does not use
        op.ignore_hidden_bits()
    is_packed = all(isinstance(op.operands.get(name), Register) for name in ("barrier", "threads"))

    def evaluate(warps: Warps, barrier: Lanes, threads: Lanes | None, vote: Lanes | None) -> None:
        if threads is not None:
            threads = warps.first(threads) >> 16 * is_packed & 0xFFF
        if needs_all is not None:
            warps.unit(_Reductions).needs_all[warps.ids] = needs_all
        warps.arrive(warps.first(barrier) & 15, threads, waits=mode != "ARV", votes=vote)

    return evaluate


class _Reductions(UnitState):
    """Whether each warp's last BAR.RED was an .AND."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.needs_all = np.zeros((layout.warps, 1), bool)


@define("B2R")
def _barrier_result(op: Bound) -> Evaluate:
    """.RESULT: d = the true votes at the last BAR.RED.POPC; result = the votes' AND or OR, by that BAR."""
    op.choice({"RESULT": None})

    def evaluate(warps: Warps) -> Any:
        true, cast = warps.votes()
        return true, np.where(warps.unit(_Reductions).needs_all[warps.ids], true == cast, true != 0)

    return evaluate


@define("DEPBAR")
def _wait_for_scoreboards(op: Bound) -> Evaluate:
    """Waits until the scoreboard counts at most `leaving` operations, and the others none."""
    op.flag("LE")
    scoreboard = op.take("scoreboard")
    waits = [(int(digit), 0) for digit in str(op.take("others")) if digit.isdigit()]
    if isinstance(scoreboard, Register):
        waits.append((scoreboard.index, op.number("leaving")))

    def evaluate(warps: Warps) -> None:
        for each, leaving in waits:
            warps.wait(each, leaving)

    return evaluate


@define("MEMBAR")
def _memory_barrier(op: Bound) -> Evaluate:
    """Makes the thread's earlier accesses visible, within the scope, before its later ones."""
    op.flag("ALL", "SC", "MMIO", "CTA", "SM", "GPU", "SYS")
    # Debug builds put .VC before an EXIT.
    return (lambda: None) if op.flag("VC") else lambda warps: warps.fence()


@define("FENCE")
def _fence(op: Bound) -> Evaluate:
    """Orders ordinary accesses against those of the asynchronous units."""
    op.flag("VIEW", "ASYNC", "G", "S")
    return lambda: None


@define("CCTL CCTLL")
def _cache_control(op: Bound) -> Evaluate:
    """Prefetches, writes back or invalidates cache lines, which changes no value."""
    op.flag("E", "C", "I", "U", "LDC", "LDCU", "DEEP", "IV", "IVALL", "IVALLP", "PF1", "PF2")
    op.flag("WB", "WBALL", "WBALLP", "DML2", "PML2", "RML2")
    op.take("address")
    op.take("size")
    return lambda: None


@define("NOP ERRBAR CGAERRBAR ACQBULK PREEXIT")
def _nothing(op: Bound) -> Evaluate:
    """Changes no value, but accesses keep their side of it. A compiler's NOP may be a `__syncwarp`."""
    return lambda: None


@define("YIELD")
def _yield(op: Bound) -> Evaluate:
    """Lets the warp's other lanes run, even past a BSYNC, so that a loop that waits for them ends."""
    op.take("condition")
    return lambda warps: warps.step_aside()


@define("NANOSLEEP")
def _sleep(op: Bound) -> Evaluate:
    """Lets other threads run, for about that long."""
    op.flag("SYNCS", "WARP", "RAND", "CLEAR")
    return lambda warps, condition, nanoseconds: warps.pause()
