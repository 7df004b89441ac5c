"""Cuts a kernel into regions without cycles, each entered only at its cut point.

Subroutines are inlined, so a *site* is a block together with the calls that lead to it. The cut points are
the entry, the headers of loops, the places where loops are left for, and the joins of different regions. So a
branch with its join, however nested, lies within one region.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from operator import or_

from sassmith.checks.equivalence.blocks import (
    BlockGraph,
    CodeBlock,
    Ending,
    UnknownFlowError,
    is_direct_branch,
)
from sassmith.checks.equivalence.locations import belongs_to_warp, holds_truth
from sassmith.checks.equivalence.simulation.gatherings import mere_gatherings
from sassmith.program.container import LabelAddress
from sassmith.program.graph import Graph
from sassmith.program.registers import members
from sassmith.semantics import Transfer

END = -1
"""This stands for a cut point where the thread has exited."""
_INLINED_SITES_A_BLOCK = 40


@dataclass(eq=False, slots=True)
class Site:
    block: CodeBlock
    calls: tuple[CodeBlock, ...]
    successors: list[int] = field(default_factory=list)
    """The first is where a branch, call, return or exit leads if it is taken, and the second if it is not."""


class Regions:
    def __init__(self, graph: BlockGraph, *, is_after: bool) -> None:
        """Raises `UnknownFlowError` for a kernel whose control flow can only be followed block by block."""
        _check_supported(graph)
        self.graph = graph
        self.sites = _inlined(graph)
        self.flow = flow = Graph([[each for each in site.successors if each != END] for site in self.sites])
        self.ignored = mere_gatherings(graph, self.sites, is_after=is_after)
        """At these positions stand instructions that change nothing that one thread can see."""
        rank = {site: number for number, site in enumerate(flow.order)}
        nests: list[tuple[int, ...]] = [() for _ in self.sites]
        for header in sorted(flow.loops, key=rank.__getitem__):
            for site in flow.loops[header]:
                nests[site] += (header,)
        self.members: dict[int, list[int]] = {}
        """This has each cut point's region, in an order in which every edge leads forwards."""
        owners: dict[int, int] = {}
        for site in flow.order:
            found = {owners.get(each, END) for each in flow.predecessors[site]}
            owner = found.pop() if len(found) == 1 else END
            if owner == END or (nests[site] != nests[owner] and not self._only_leads_to_a_join(site)):
                owner = site
            owners[site] = owner
            self.members.setdefault(owner, []).append(site)
        self.dispatching = set(filter(self._only_dispatches, self.members))
        """The regions of these cut points follow a loop, and only compute and choose where to go on."""
        # How far a loop of B has got may be told by just such a test, so it counts as part of the loop.
        for cut in sorted(self.dispatching, key=rank.__getitem__) if is_after else ():
            owner = owners[flow.predecessors[cut][0]]
            owners.update(dict.fromkeys(self.members[cut], owner))
            self.members[owner] += self.members.pop(cut)
        self.order = {cut: (*(rank[header] for header in nests[cut]), rank[cut]) for cut in self.members}
        """In this order of the cut points, each loop comes whole before what follows it."""
        self.forks = {
            flow.dominators[site]
            for site, owner in owners.items()
            if site != owner and len(flow.predecessors[site]) > 1
        }
        """From these sites, paths part that meet again within the region."""
        self.innermost = {
            cut for cut, sites in self.members.items() if any(cut in flow.successors[each] for each in sites)
        }
        """These are the cut points whose regions lead straight back to them."""
        self._locations: list[int] = []
        self._live = self._find_live()
        self._opcodes: dict[int, frozenset[str]] = {}
        self._arguments: dict[CodeBlock, set[int]] = {}
        self._listed: dict[int, list[int]] = {}

    def live_at(self, site: int) -> list[int]:
        """The registers that may be read from here on before they are written."""
        live = self._live[site] if site != END else 0
        if live not in self._listed:
            self._listed[live] = [self._locations[bit] for bit in members(live)]
        return self._listed[live]

    def opcodes_in(self, cut: int) -> frozenset[str]:
        """The kinds of work in a region, which unrolling and flattening keep. They only guide the search."""
        if cut not in self._opcodes:
            blocks = (self.sites[site].block for site in self.members[cut])
            shapes = (self.graph.steps[each].shape for block in blocks for each in block.positions)
            self._opcodes[cut] = frozenset(
                each.operation.mnemonic
                for each in shapes
                if not (each.move or each.role.boundary or each.properties.transfer)
            )
        return self._opcodes[cut]

    def read_by_subroutine(self, entry: int) -> set[int]:
        """The registers that the subroutine which starts at this site reads, other than the warp's."""
        calls = self.sites[entry].calls
        if calls[-1].callees[0] not in self._arguments:
            blocks = (site.block for site in self.sites if site.calls[: len(calls)] == calls)
            reads = (
                each for block in blocks for at in block.positions for each in self.graph.steps[at].reads
            )
            self._arguments[calls[-1].callees[0]] = {each for each in reads if not belongs_to_warp(each)}
        return self._arguments[calls[-1].callees[0]]

    def has_votes(self, cut: int) -> bool:
        blocks = (self.sites[site].block for site in self.members[cut])
        return any(
            self.graph.steps[each].shape.properties.quorum for block in blocks for each in block.positions
        )

    def place_of(self, cut: int) -> int | None:
        """The position of the first instruction at a cut point, for messages."""
        sites = self.members.get(cut, ())
        return next((position for site in sites for position in self.sites[site].block.positions), None)

    def _only_dispatches(self, cut: int) -> bool:
        sites, steps = self.members[cut], self.graph.steps
        blocks = (self.sites[site].block for site in sites)
        lines = (steps[each] for block in blocks for each in block.positions if each not in self.ignored)
        return all(len(self.flow.predecessors[site]) == 1 for site in sites) and all(
            step.shape.role.pure or is_direct_branch(step) for step in lines
        )

    def _only_leads_to_a_join(self, site: int) -> bool:
        block, successors = self.sites[site].block, self.flow.successors[site]
        return (
            block.ending is Ending.FALL
            and all(is_direct_branch(self.graph.steps[each]) for each in block.positions)
            and len(successors) == 1
            and len(self.flow.predecessors[successors[0]]) > 1
        )

    def _read_and_killed(self, block: CodeBlock) -> tuple[set[int], set[int]]:
        """The registers whose first values the block may read, and those that it surely overwrites."""
        read, killed = set[int](), set[int]()
        written: dict[tuple[int | None, bool], set[int]] = {}
        for position in block.positions:
            step = self.graph.steps[position]
            guard = step.guard, step.negated
            if position not in self.ignored:
                # What another lane reads is not covered by this one's guard.
                covered = written.get(guard, ()) if step.shape.role.own_lane else ()
                read.update([each for each in step.reads if each not in killed and each not in covered])
            if step.guard is not None:
                read.update({step.guard} - killed)
                written.setdefault(guard, set()).update(step.writes)
                killed.update(written.get((step.guard, not step.negated), set()).intersection(step.writes))
            elif not step.negated:
                killed.update(step.writes)
            for location in filter(holds_truth, step.writes) if written else ():
                written.pop((location, False), None)
                written.pop((location, True), None)
        return read, killed

    def _find_live(self) -> list[int]:
        bits: dict[int, int] = {}

        def mask(locations: set[int]) -> int:
            return sum({1 << bits.setdefault(each, len(bits)) for each in sorted(locations)})

        masks = [tuple(map(mask, self._read_and_killed(block))) for block in self.graph.blocks]
        read, killed = zip(*(masks[site.block.number] for site in self.sites), strict=True)
        self._locations = list(bits)

        def through(site: int, live: int) -> int:
            return int(live & ~killed[site] | read[site])

        ends = self.flow.solve([0] * len(self.sites), through, or_, backward=True)
        return [through(site, live) for site, live in enumerate(ends)]


def _check_supported(graph: BlockGraph) -> None:
    if not graph.kernel.entry or any(isinstance(each, LabelAddress) for each in graph.kernel.constants):
        raise UnknownFlowError("this is a function, or has a table of code addresses", 0)
    for block in graph.blocks:
        for position in block.positions:
            properties = graph.steps[position].shape.properties
            if properties.reads_clock or properties.reads_program_counter:
                raise UnknownFlowError("this reads a clock or the program counter", position)
            if properties.transfer is Transfer.INDIRECT_BRANCH or block.ending is Ending.EXTERNAL:
                raise UnknownFlowError(
                    "this is an indirect jump, or a call of outside code", block.positions[-1]
                )
        if block.ending is Ending.CALL and not graph.is_direct_call(block):
            raise UnknownFlowError("this is an indirect call", block.positions[-1])


def _inlined(graph: BlockGraph) -> list[Site]:
    sites = [Site(graph.blocks[0], ())]
    numbers = {(graph.blocks[0], sites[0].calls): 0}

    def number_of(block: CodeBlock, calls: tuple[CodeBlock, ...]) -> int:
        if (block, calls) not in numbers:
            numbers[block, calls] = len(sites)
            sites.append(Site(block, calls))
        return numbers[block, calls]

    for site in sites:
        block, calls = site.block, site.calls
        onward = block.successors
        if block.ending is Ending.CALL:
            if block in calls or len(sites) > _INLINED_SITES_A_BLOCK * len(graph.blocks):
                raise UnknownFlowError("this call is recursive, or one of too many", block.positions[-1])
            site.successors.append(number_of(block.callees[0], (*calls, block)))
            onward = onward[1:]
        elif block.ending is Ending.RETURN:
            site.successors.append(number_of(calls[-1].successors[0], calls[:-1]))
        elif block.ending is Ending.EXIT:
            site.successors.append(END)
        elif not onward:
            raise UnknownFlowError("a thread may run past the last instruction", len(graph.steps) - 1)
        site.successors += (number_of(each, calls) for each in onward)
    return sites
