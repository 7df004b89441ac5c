"""A plan, and the passes that it runs before scheduling."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import compress

from sassmith.codegen.coalesce import Copies, coalesce
from sassmith.codegen.registers.limits import registers_in_use, usable_registers
from sassmith.codegen.scheduling.wgmma_order import Overlap
from sassmith.ir import Function
from sassmith.passes.balance_pipes import balance_pipes
from sassmith.passes.convert_branches import SHORT, convert_branches
from sassmith.passes.eliminate_common_subexpressions import eliminate_common_subexpressions
from sassmith.passes.factor_scales import factor_scales
from sassmith.passes.flattening import has_short_branches
from sassmith.passes.fold_addresses import fold_addresses
from sassmith.passes.hoist_invariants import hoist_invariants
from sassmith.passes.loops.labels import remainder_blocks
from sassmith.passes.loops.selection import main_loops
from sassmith.passes.merge_slow_paths import merge_slow_paths
from sassmith.passes.move_to_uniform import move_to_uniform
from sassmith.passes.prefetch_loads import prefetch_loads
from sassmith.passes.promote_spills import promote_spills
from sassmith.passes.reduce_strength import reduce_strength
from sassmith.passes.rematerialize import rematerialize
from sassmith.passes.reshape_loops import reshape_loops
from sassmith.passes.share_tuples import share_tuples
from sassmith.passes.simplify import simplify
from sassmith.passes.unroll_loops import Unrolling
from sassmith.program.loops import NaturalLoop

_MOST_GROWTH = 6000
"""The instructions that all the unrolled loops of a kernel may have together."""
_LEAST_SAVING = 0.02
"""A smaller share of the instructions is not worth another build."""


@dataclass(frozen=True, slots=True)
class Plan:
    """One way to rebuild a kernel."""

    tidies: bool = True
    """Whether to simplify, to remove copies, spills and invariants, and to split ranges for the banks."""
    flattens: bool = False
    """Whether a plan that tidies converts all short hot branches, and merges slow paths."""
    waste: int = SHORT
    """The instructions by which that may lengthen a thread's path."""
    unrolling: int = 0
    """The instructions that an innermost loop may grow to."""
    pipelines: bool = False
    widens: bool = False
    """Whether unrolled loops join their loads of adjacent words."""
    prefetches: bool = False
    """Whether loads that must follow stores are prefetched."""
    loops: frozenset[str] | None = None
    """The labels in the only loops to unroll or pipeline, if not all are."""
    is_cautious: bool = False
    """Whether loops that may be short stay rolled."""
    reduces: bool = False
    """Whether to fold addresses and reduce strength, if that saves a notable share of the work."""
    uses_uniforms: bool = False
    """Whether what loops compute alike in all lanes moves to uniform registers."""
    balances: bool = False
    hiding: int = 0
    """The warps that the scheduler counts on to cover latencies; 0 keeps the order."""
    rotation: float = 0
    """The share of a scheduled loop that is then moved into the iteration before."""
    overlap: Overlap | None = None
    """How to schedule around wgmmas, if their fences and waits are to be placed anew."""
    seed: int | None = None
    """For a random order and random registers."""


class Shaper:
    """Plans share their first steps, and a step that changes nothing gives the same function."""

    def __init__(self, lifted: Function, budget: int) -> None:
        self._lifted, self._budget = lifted, budget
        self._tidied = cache(self._tidy)
        self._converted = cache(self._convert)
        self._reshaped = cache(self._reshape)
        self._merged = cache(self._merge)
        self._reduced = cache(self._reduce)
        self._prefetched = cache(_with_prefetches)
        self._uniform = cache(_with_uniforms)
        self._balanced = cache(_balance)
        self.lightened = cache(self._lighten)

    def shape(self, plan: Plan, spare: int = 0) -> Function:
        """The function, coalesced and ready for the scheduler. Merged slow paths leave `spare` registers."""
        function = self._tidied() if plan.tidies else self._lifted
        flattens = plan.flattens and plan.tidies
        if flattens:
            function = self._converted(function, plan.waste, None)
        if plan.unrolling or plan.pipelines:
            function = self._reshaped(
                function,
                Unrolling(plan.unrolling, 0, plan.pipelines, plan.is_cautious, plan.widens),
                plan.loops,
            )
        if flattens:
            function = self._merged(function, spare)
        if plan.reduces:
            function = self._reduced(function)
        if plan.prefetches:
            function = self._prefetched(function)
        if plan.uses_uniforms:
            function = self._uniform(function)
        return self._balanced(function) if plan.balances else function

    @property
    def can_flatten(self) -> bool:
        """Whether hot code has branches that a plan which flattens may remove."""
        return has_short_branches(self._tidied())

    def _tidy(self) -> Function:
        function = eliminate_common_subexpressions(promote_spills(self._lifted, self._budget))
        return hoist_invariants(
            coalesce(share_tuples(factor_scales(simplify(function))), Copies.HOT), self._budget
        )

    def _convert(self, function: Function, waste: int, blocks: frozenset[int] | None) -> Function:
        if (flat := convert_branches(function, blocks, waste, self._budget)) is function:
            return function
        return hoist_invariants(coalesce(eliminate_common_subexpressions(flat), Copies.HOT), self._budget)

    def _reshape(self, function: Function, unrolling: Unrolling, labels: frozenset[str] | None) -> Function:
        """Returns the same function if no loop changes, even where it has converted branches to try."""
        flat = self._converted(
            function, SHORT, frozenset(block for loop in _chosen(function, labels) for block in loop.body)
        )
        loops = _chosen(flat, labels)
        unrolling = unrolling._replace(size=min(unrolling.size, _MOST_GROWTH // max(len(loops), 1)))
        return (
            function
            if (reshaped := reshape_loops(flat, loops, self._budget, unrolling)) is flat
            else reshaped
        )

    def _merge(self, function: Function, spare: int) -> Function:
        hot = set(compress(range(len(function.cfg)), function.cfg.hot)) - remainder_blocks(function)
        merged = merge_slow_paths(function, self._budget - spare, hot)
        return function if merged is function else coalesce(merged, Copies.HOT)

    def _reduce(self, function: Function) -> Function:
        reduced = reduce_strength(fold_addresses(function), self._budget)
        is_worth_it = _work_of(reduced) <= (1 - _LEAST_SAVING) * _work_of(function)
        return coalesce(reduced, Copies.HOT) if is_worth_it else function

    def _lighten(self, function: Function, spare: int, insists: bool) -> Function:
        """The function with that many registers of the budget free, or as many as can be, if it then fits."""
        if self._fits(function, spare):
            return function
        lighter = rematerialize(move_to_uniform(function), self._budget, spare, insists)
        return coalesce(lighter) if lighter is not function and self._fits(lighter, 0) else function

    def _fits(self, function: Function, spare: int) -> bool:
        return max(registers_in_use(function)) + spare <= min(usable_registers(function, self._budget))


def _chosen(function: Function, labels: frozenset[str] | None) -> list[NaturalLoop]:
    loops = main_loops(function)
    return [
        each for each in loops if labels is None or labels.intersection(function.blocks[each.header].labels)
    ]


def _work_of(function: Function) -> int:
    return sum(
        weight * len(block.nodes) for weight, block in zip(function.cfg.weights, function.blocks, strict=True)
    )


def _with_prefetches(function: Function) -> Function:
    return function if (ahead := prefetch_loads(function)) is function else coalesce(ahead, Copies.HOT)


def _with_uniforms(function: Function) -> Function:
    return function if (moved := move_to_uniform(function)) is function else coalesce(moved, Copies.HOT)


def _balance(function: Function) -> Function:
    return function if (balanced := balance_pipes(function)) is function else coalesce(balanced)
