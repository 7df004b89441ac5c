"""The steps of a proof, in order."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace

from sassmith.checks.equivalence.blocks import BlockGraph, UnknownFlowError
from sassmith.checks.equivalence.difference import (
    BlocksDifferError,
    Difference,
    EarlyLoadError,
    UnprovedError,
)
from sassmith.checks.equivalence.interface import check_interface
from sassmith.checks.equivalence.lockstep import prove_in_lockstep
from sassmith.checks.equivalence.pairing import Pairing
from sassmith.checks.equivalence.placement import check_collectives, check_register_limits, check_wgmma
from sassmith.checks.equivalence.simulation import prove_by_simulation
from sassmith.checks.equivalence.simulation.regions import Regions
from sassmith.checks.equivalence.steps import steps_for
from sassmith.checks.equivalence.waits import check_waits
from sassmith.checks.equivalence.wgmma_waits import check_wgmmas_done, synchronises_differently, without_waits
from sassmith.isa.errors import InstructionError
from sassmith.isa.table import Table
from sassmith.program.garbage import paused_collector
from sassmith.program.instruction import Instruction, Raw
from sassmith.program.kernel import Kernel
from sassmith.targets import Target, load_target


def find_difference(
    before: Kernel,
    after: Kernel,
    target: str,
    *,
    any_for_undefined: bool = False,
    between: Callable[[], Kernel | None] | None = None,
) -> Difference | None:
    """Returns None if `after` is proved to stand in for `before`, and otherwise what stopped the proof.

    Registers may have any index, and control codes may be missing. If `before` computes with a register that
    nothing has written, `after` must too, unless `any_for_undefined` lets it use whatever is there.

    If their control flow differs, `between` may give a kernel that has the blocks of `before` and the
    arithmetic of `after`. It is proved equal to both, or else ignored.
    """
    try:
        check_interface(before, after, target)
        if not _is_same_code(before, after):
            table = load_target(target).table
            graphs = _graph(before, table, is_after=False), _graph(after, table, is_after=True)
            with paused_collector():
                _prove_graphs(*graphs, load_target(target), any_for_undefined, between)
    except UnprovedError as unproved:
        return unproved.difference
    return None


def _prove_graphs(
    before: BlockGraph,
    after: BlockGraph,
    target: Target,
    any_for_undefined: bool,
    between: Callable[[], Kernel | None] | None,
) -> None:
    # The quick proof needs no help, and a general one that fails costs more than the detour.
    kernel = between() if between and len(before.blocks) != len(after.blocks) else None
    middle = None
    with suppress(UnprovedError):
        middle = _graph(kernel, target.table, is_after=True) if kernel else None

    def pair(view: Callable[[BlockGraph], BlockGraph]) -> Pairing:
        a, b = view(before), view(after)
        joined = _prove_in_steps(a, b, view(middle), target, any_for_undefined) if middle else None
        return replace(joined or _prove(a, b, target, any_for_undefined), before=before, after=after)

    refusal = None
    if synchronises_differently(before, after):
        try:
            check_wgmmas_done(pairing := pair(without_waits))
            return _check_warps(pairing, target)
        except UnprovedError as unproved:
            refusal = unproved
    try:
        _check_warps(pair(lambda graph: graph), target)
    except UnprovedError as unproved:
        raise refusal or unproved from None


def _is_same_code(before: Kernel, after: Kernel) -> bool:
    def essence(instruction: Instruction) -> Hashable:
        return instruction.operation, instruction.control, instruction.labels, instruction.marks

    def frame(kernel: Kernel) -> Hashable:
        sizes = kernel.registers, kernel.barriers, kernel.stack, len(kernel.instructions)
        return kernel.name, sizes, kernel.constants, kernel.subroutines, kernel.end_labels

    pairs = zip(before.instructions, after.instructions, strict=False)
    return frame(before) == frame(after) and all(
        old is new or essence(old) == essence(new) for old, new in pairs
    )


def _graph(kernel: Kernel, table: Table, *, is_after: bool) -> BlockGraph:
    def unproved(why: str, position: int | None) -> UnprovedError:
        message = f"{why}, so only an identical kernel can be proved equal"
        return UnprovedError("not-understood", message, *((None, position) if is_after else (position, None)))

    steps, known = [], steps_for(table)
    for position, instruction in enumerate(kernel.instructions):
        operation = instruction.operation
        if isinstance(operation, Raw):
            raise unproved("this word is not in the instruction table", position)
        try:
            steps.append(known[operation])
        except InstructionError as error:
            raise unproved(error.message, position) from None
    if kernel.pinned:
        raise unproved(kernel.pinned, None)
    try:
        return BlockGraph(kernel, steps)
    except UnknownFlowError as error:
        raise unproved(str(error), error.position) from None


def _prove(before: BlockGraph, after: BlockGraph, target: Target, any_for_undefined: bool) -> Pairing:
    """Tries the quick proof if the blocks correspond, and else, or if that fails, the general one."""
    try:
        return prove_in_lockstep(before, after, target, any_for_undefined=any_for_undefined)
    except UnprovedError as unproved:
        quick = unproved
    if target.is_pre_volta:  # the general proof knows neither the stack nor the order of a warp's paths
        raise quick from None
    has_same_blocks = not isinstance(quick, BlocksDifferError)
    regions = []
    for graph in (before, after):
        try:
            regions.append(Regions(graph, is_after=graph is after))
        except UnknownFlowError as error:
            if has_same_blocks:
                raise quick from None
            places = (error.position, None) if graph is before else (None, error.position)
            raise UnprovedError(
                "control-flow", f"{quick}, which cannot be followed, since {error}", *places
            ) from None
    try:
        return prove_by_simulation(*regions, any_for_undefined=any_for_undefined)
    except UnprovedError as general:
        raise quick if has_same_blocks and not isinstance(general, EarlyLoadError) else general from None


def _prove_in_steps(
    before: BlockGraph, after: BlockGraph, middle: BlockGraph, target: Target, any_for_undefined: bool
) -> Pairing | None:
    """Pairs the effects of two kernels through those of a third, or returns None.

    The caller checks the warps of the first against the last. A step by itself would not do, since a wait
    that orders memory in A may in the middle kernel look like one for a register.
    """
    try:
        second = _prove(middle, after, target, any_for_undefined)
        first = prove_in_lockstep(before, middle, target, any_for_undefined=any_for_undefined)
    except UnprovedError:
        return None
    idle = {at for at, partners in first.partners.items() if not partners.isdisjoint(second.ignored_before)}
    joined = Pairing(before, after, idle.union(first.ignored_before), second.ignored_after)
    for position, partners in first.partners.items():
        joined.partners[position].update(*(second.partners.get(each, ()) for each in partners))
    return joined


def _check_warps(pairing: Pairing, target: Target) -> None:
    """Checks what no single thread's values show."""
    check_waits(pairing, can_drain=target.can_drain)
    check_wgmma(pairing)
    check_register_limits(pairing)
    check_collectives(pairing)
