"""Recipes for rebuilding a kernel, and those that are worth timing against each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sassmith.codegen.overlap_products import has_hot_wgmma
from sassmith.codegen.scheduling.wgmma_order import Overlap
from sassmith.diagnostics import SassmithError
from sassmith.ir import Function, build_function
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine
from sassmith.optimizer.launch_bounds import (
    block_sizes,
    budget_keeping,
    budget_of_next_step,
    measured_budgets,
    plan_launch,
    resident_blocks,
)
from sassmith.optimizer.rebuilding import Rebuilder, lift, prove, refuse_unknown_code
from sassmith.optimizer.settings import Bounds, Observed
from sassmith.optimizer.shaping import Plan, Shaper
from sassmith.optimizer.winners import Variant
from sassmith.passes.convert_branches import convertible_diamonds
from sassmith.passes.flattening import LONG, wastes_worth_trying
from sassmith.passes.intents import Pass, set_yields, spread
from sassmith.passes.loops.body import is_global_load
from sassmith.passes.loops.selection import main_loops
from sassmith.passes.prefetch_loads import may_gain_from_prefetches
from sassmith.program.kernel import Kernel
from sassmith.semantics import Space, named_operands, properties_of
from sassmith.targets.occupancy import warps_on_a_scheduler

_MOST_HIDING, _LONGEST_ARM = 4, 160
_UNROLLINGS = ((640, True), (1280, False), (256, False), (256, True), (1600, True))
"""The sizes to unroll to, and whether to pipeline."""


def variants_for(kernel: Kernel, machine: Machine, launch: Observed) -> list[Variant]:
    """The variants to time on a launch, those that win most often first."""
    return list(dict.fromkeys(_variants(kernel, machine, launch)))


def _variants(kernel: Kernel, machine: Machine, launch: Observed) -> Iterator[Variant]:
    free, *larger = measured_budgets(kernel, machine, launch)
    plain = Variant(max(launch.only_sizes, default=None), free)
    blocks = resident_blocks(kernel, machine, launch)
    warps = min(warps_on_a_scheduler(machine.target, launch.threads, blocks), _MOST_HIDING)
    if machine.target.is_pre_volta:  # only the order and the registers can change there
        yield from (replace(plain, hiding=each) for each in (1, warps, 0))
        yield from (replace(plain, hiding=1, max_registers=budget) for budget in larger)
        return
    usual = replace(plain, hiding=1, balances=True)
    function = build_function(kernel, machine)
    flat = [replace(usual, flattens=waste) for waste in wastes_worth_trying(function)]
    first = flat[0] if flat else usual
    if has_hot_wgmma(function):
        yield from _around_wgmma(kernel, machine, launch, first)
        yield from (replace(each, overlaps=2, defers=True) for each in (usual, *flat[1:]) if flat)
        yield from _around_wgmma(kernel, machine, launch, usual) if flat else ()  # flattening may be refused
        return
    unrolled = [
        replace(first, unrolling=size, pipelines=each) for size, each in _UNROLLINGS if main_loops(function)
    ]
    yield from (
        *unrolled[:1],
        *_with_other_loads(function, unrolled, first),
        usual,
        *flat,
        *_with_long_arms(function, usual, flat),
        *_rewritten(kernel, machine, launch, first),
        *unrolled[1:],
        replace(usual, hiding=0),
        replace(plain, hiding=1),
    )
    yield from (
        replace(each, max_registers=budget)
        for budget in larger
        for each in (*unrolled[:1], first, *unrolled[1:2])
    )
    yield from (replace(plain, hiding=warps), replace(usual, hiding=warps))
    yield from (replace(usual, rotation=30), replace(usual, hiding=warps, rotation=50))
    yield from (replace(plain, hiding=1, yields_every=8), replace(plain, yields_every=8), plain)
    yield from (replace(usual, rotation=20), replace(plain, hiding=1, yields_every=0))
    if any(
        isinstance(each.operation, Operation) and properties_of(each.operation).multiplies_matrices
        for each in kernel.instructions
    ):
        yield from (replace(plain, hiding=1, spreads_loads=True), replace(plain, yields_every=0))


def _around_wgmma(kernel: Kernel, machine: Machine, launch: Observed, usual: Variant) -> Iterator[Variant]:
    """Such loops are long and have barriers, so nothing is gained by unrolling or rotating them."""
    same_order = replace(usual, hiding=0, balances=False)
    deferring = replace(usual, overlaps=2, defers=True)
    yield from (
        replace(deferring, balances=False),
        replace(same_order, overlaps=1),
        replace(same_order, overlaps=2),
        replace(deferring, overlaps=1, hiding=2),
        same_order,
        usual,
        *_rewritten(kernel, machine, launch, deferring),
        replace(same_order, overlaps=2, defers=True, yields_every=0),
        replace(usual, overlaps=4),
        replace(same_order, overlaps=2, yields_every=4),
    )


def _with_other_loads(function: Function, unrolled: Sequence[Variant], usual: Variant) -> Iterator[Variant]:
    """The variants with wide loads and with prefetches, if a loop has loads that they might suit."""
    bodies = [
        [node for at in loop.blocks for node in function.blocks[at].nodes] for loop in main_loops(function)
    ]
    if any(
        is_global_load(node) and node.shape.properties.width in (4, 8) for body in bodies for node in body
    ):
        yield from (replace(each, widens=True) for each in (unrolled[0], unrolled[2]))
    if any(map(may_gain_from_prefetches, bodies)):
        yield from (replace(each, prefetches=True) for each in (unrolled[0], usual))


def _with_long_arms(function: Function, usual: Variant, flat: Sequence[Variant]) -> Iterator[Variant]:
    """The variants that run even a long arm in every thread, which may be all that keeps a loop rolled."""
    wastes = [each.flattens for each in flat]
    if convertible_diamonds(function, None, _LONGEST_ARM) != convertible_diamonds(function, None, LONG):
        wastes.append(_LONGEST_ARM)
        yield replace(usual, flattens=_LONGEST_ARM)
    if wastes[len(flat[:1]) :] and main_loops(function):
        yield replace(usual, flattens=wastes[-1], unrolling=640, pipelines=True)
        yield replace(usual, flattens=wastes[-1], unrolling=256)


def _rewritten(kernel: Kernel, machine: Machine, launch: Observed, usual: Variant) -> Iterator[Variant]:
    """The variants with fewer registers or other arithmetic, of which most kernels have none."""
    if budget := budget_of_next_step(kernel, machine, launch):
        yield replace(usual, max_registers=budget)
    with suppress(SassmithError):  # building the other variants says why
        refuse_unknown_code(kernel, machine, is_checked=True)
        shaper = Shaper(lift(kernel, machine), usual.max_registers)
        for variant in (replace(usual, reduces=True), replace(usual, uses_uniforms=True)):
            if shaper.shape(_plan_of(variant)) is not shaper.shape(_plan_of(usual)):
                yield variant


def loads(operation: Operation) -> bool:
    """Whether the instruction fetches global or shared memory, to registers or to shared memory."""
    does = properties_of(operation)
    is_fetch = does.is_load or does.copies or (does.reads_memory and does.is_cross_lane)
    return bool(is_fetch) and does.space in (Space.GLOBAL, Space.SHARED)


def multiply_adds(operation: Operation) -> bool:
    """Whether the instruction is a warp's matrix product or a floating-point multiply-add."""
    does = properties_of(operation)
    is_fused = does.multiplies and does.float_bits and "c" in named_operands(operation)
    return bool(is_fused) or (does.multiplies_matrices and not does.is_asynchronous)


def build_variant(kernel: Kernel, machine: Machine, variant: Variant, passes: Sequence[Pass] = ()) -> Kernel:
    """The kernel rebuilt by the recipe, and proved. The error says why it cannot be."""
    budget = variant.max_registers
    if variant.threads is None:
        # The recipe may be from a build with the same code and narrower launch bounds.
        budget = min(budget, budget_keeping(kernel, machine, block_sizes(kernel), blocks=1))
    own = [spread(loads, multiply_adds)] if variant.spreads_loads else []
    own += [] if variant.yields_every is None else [set_yields(every=variant.yields_every)]
    launch = plan_launch(kernel, machine, Bounds(variant.threads, None, budget))
    rebuilt = Rebuilder(kernel, machine, launch, (*passes, *own)).build(_plan_of(variant))
    prove(kernel, rebuilt, machine)
    return rebuilt


def _plan_of(variant: Variant) -> Plan:
    return Plan(
        flattens=bool(variant.flattens),
        waste=variant.flattens,
        unrolling=variant.unrolling,
        pipelines=variant.pipelines,
        widens=variant.widens,
        prefetches=variant.prefetches,
        reduces=variant.reduces,
        uses_uniforms=variant.uses_uniforms,
        balances=variant.balances,
        hiding=variant.hiding,
        rotation=variant.rotation / 100,
        overlap=Overlap(variant.overlaps, variant.defers) if variant.overlaps else None,
        seed=variant.seed,
    )
