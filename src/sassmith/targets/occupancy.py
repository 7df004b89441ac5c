"""How many blocks of a kernel fit on a multiprocessor, and what stops one more from fitting."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from sassmith.diagnostics import SassmithError
from sassmith.isa.operands import RegisterFile
from sassmith.targets.target import Target

WARP = 32
SCHEDULERS = 4
MOST_THREADS = 1024
MOST_BLOCKS = 32
MOST_REGISTERS = 255
"""These bound what any target allows; a target's own limits may be lower."""
_SHARED_WITHOUT_OPT_IN = 48 * 1024


class Resource(StrEnum):
    REGISTERS = "registers"
    SHARED = "shared memory"
    BARRIERS = "barriers"
    WARPS = "warp slots"
    BLOCKS = "block slots"


@dataclass(frozen=True, slots=True)
class Occupancy:
    """What one multiprocessor holds of a kernel. With no blocks, the kernel cannot be launched."""

    blocks: int
    warps: int
    most_warps: int
    limited_by: tuple[Resource, ...]
    """Each of these resources is too scarce for another block."""
    warps_per_scheduler: int
    """The warps on the busiest scheduler."""


def occupancy(
    target: Target, *, registers: int, threads: int, shared: int = 0, barriers: int = 0
) -> Occupancy:
    """What fits of a kernel that declares `registers` and has `shared` bytes, static and dynamic."""
    limits, warps = target.multiprocessor, _warps(threads)
    fitting = {Resource.WARPS: limits.warps // warps, Resource.BLOCKS: limits.blocks}
    if registers:
        each = limits.registers_per_lane // _round_up(registers, limits.register_step)
        is_allowed = registers <= _most_registers(target, warps)
        fitting[Resource.REGISTERS] = each * limits.schedulers // warps if is_allowed else 0
    if taken := _round_up(shared + limits.reserved_shared, limits.shared_step):
        fitting[Resource.SHARED] = limits.shared_kib * 1024 // taken if shared <= most_shared(target) else 0
    if barriers and limits.barriers:
        fitting[Resource.BARRIERS] = limits.barriers // barriers
    blocks = min(fitting.values())
    limited_by = tuple(resource for resource in Resource if fitting.get(resource) == blocks)
    return Occupancy(
        blocks, blocks * warps, limits.warps, limited_by, warps_on_a_scheduler(target, threads, blocks)
    )


def register_limit(target: Target, *, threads: int, blocks: int) -> int:
    """The most registers that a thread may declare so that `blocks` blocks of `threads` threads fit."""
    most = occupancy(target, registers=0, threads=threads).blocks
    if not 1 <= blocks <= most:
        raise SassmithError(
            f"a multiprocessor of {target} holds 1 to {most} blocks of {threads} threads, not {blocks}"
        )
    limits = target.multiprocessor
    share = limits.registers_per_lane // warps_on_a_scheduler(target, threads, blocks)
    return min(share - share % limits.register_step, _most_registers(target, _warps(threads)))


def most_shared(target: Target) -> int:
    """The most bytes of shared memory that one block can have. To opt in to more came with Volta."""
    limits = target.multiprocessor
    return (
        _SHARED_WITHOUT_OPT_IN if target.is_pre_volta else limits.shared_kib * 1024 - limits.reserved_shared
    )


def warps_on_a_scheduler(target: Target, threads: int, blocks: int) -> int:
    """The warps that so many blocks of this size give the busiest scheduler."""
    return _divide_up(blocks * _divide_up(threads, WARP), target.multiprocessor.schedulers)


def _most_registers(target: Target, warps: int) -> int:
    """The most that a thread may declare for a block to launch, whose warps count in fours for this."""
    limits = target.multiprocessor
    share = limits.registers_per_block // WARP // _round_up(warps, SCHEDULERS)
    return min(share - share % limits.register_step, target.registers[RegisterFile.GENERAL])


def _warps(threads: int) -> int:
    if not 1 <= threads <= MOST_THREADS:
        raise SassmithError(f"a block has 1 to {MOST_THREADS} threads, not {threads}")
    return _divide_up(threads, WARP)


def _divide_up(amount: int, step: int) -> int:
    return -(-amount // step)


def _round_up(amount: int, step: int) -> int:
    return _divide_up(amount, step) * step
