"""What must wait for each wgmma of a region, and the fences, commits and waits that an order then needs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from sassmith.codegen.registers.tuples import shared_ranges
from sassmith.ir import Editor, Function, Node
from sassmith.isa.operands import RegisterFile
from sassmith.semantics import WgmmaStep
from sassmith.semantics.wgmma_groups import (
    ARRIVAL,
    closes_group,
    closing,
    groups_left_by,
    releases_operands,
    wait_leaving,
)

EARLIER = 0
"""The number of the wgmmas that are in flight when a region starts. Its own count from 1."""
_MOST_LEFT = 6


class WgmmaRow:
    """The wgmmas of one region, and which of them each other instruction has to wait for."""

    def __init__(self, function: Function, region: range, earlier: Sequence[Node]) -> None:
        self.function, self.region = function, region
        self.nodes = nodes = function.nodes[region.start : region.stop]
        self.ranges = shared_ranges(function)
        self.products = [
            at for at, node in enumerate(nodes) if node.shape.properties.wgmma is WgmmaStep.MULTIPLIES
        ]
        self.numbers = {at: number for number, at in enumerate(self.products, 1)}
        self.needs: dict[int, int] = {}
        """By an instruction's place in the region, the last wgmma that must be done before it."""
        self._done_at_end = -1
        writers: dict[Hashable, int] = {key: EARLIER for node in earlier for key in self.keys(node.results)}
        users: dict[Hashable, int] = {
            key: EARLIER for node in earlier for key in self.keys(node.sources)
        } | writers
        sums = {number: {tuple(self.keys(node.results)) for node in earlier} for number in [EARLIER]}
        closers = [EARLIER]
        for at, node in enumerate(nodes):
            does, results = node.shape.properties, self.keys(node.results)
            if does.wgmma is WgmmaStep.WAITS:
                self._done_at_end = max(
                    self._done_at_end, closers[-1 - int(groups_left_by(node.shape.template))]
                )
                continue
            # A wgmma may add to the sums of one that is still running.
            chained = {
                key
                for key in results
                if does.wgmma and key in writers and tuple(results) in sums[writers[key]]
            }
            needed = [
                writers[key] for key in self.keys(node.sources) if key in writers and key not in chained
            ]
            needed += (users[key] for key in results if key in users and key not in chained)
            needed += [self._done_at_end] * releases_operands(does)
            if max(needed, default=-1) >= 0:
                self.needs[at] = max(needed)
            if number := self.numbers.get(at):
                sums[number] = {tuple(results)}
                writers |= dict.fromkeys(results, number)
                users |= dict.fromkeys([*results, *self.keys(node.sources)], number)
                closers += [number] * closes_group(node.shape.template)

    def keys(self, values: Sequence[int]) -> list[Hashable]:
        """What stands for the general register of each value."""
        homes = self.function.homes
        return [
            self.ranges.get(value, value)
            for value in values
            if value and homes[value].file is RegisterFile.GENERAL
        ]

    def synchronised(self, order: Sequence[int], editor: Editor) -> list[Node]:
        """The nodes in this order, with the fences, commits and waits that it needs."""
        nodes = self.nodes
        # What is still running at the end keeps its groups, since later waits count them.
        order = [at for at in order if at in self.numbers or not nodes[at].shape.properties.wgmma]
        closers = {
            EARLIER,
            *(
                number
                for at, number in self.numbers.items()
                if closes_group(nodes[at].shape.template)
                if number >= self._done_at_end or not nodes[at].results  # which is only a commit
            ),
        }
        waits, fences = dict[int, int](), set[int]()
        started, done, read, written = 0, -1, set[Hashable](), set[Hashable]()
        for step, at in enumerate([*order, -1]):
            if (needed := self.needs.get(at, -1) if at >= 0 else self._done_at_end) > done:
                waits[step] = done = needed
                closers |= {needed, started}
            results, sources = ({*self.keys(each)} for each in (nodes[at].results, nodes[at].sources))
            if not (number := self.numbers.get(at)):
                read |= sources
                written |= results
            elif step in waits or number - 1 in closers or written & (results | sources) or read & results:
                fences.add(step)
                closers.add(number - 1)  # as ptxas does before every fence
                read, written = set(), set()
            started = number or started
        result, started = [], 0
        for step, at in enumerate([*order, -1]):
            like = nodes[at]
            if step in waits:
                left = sum(waits[step] < each <= started for each in closers)
                result.append(editor.node(wait_leaving(min(left, _MOST_LEFT)), like))
            if step in fences or self.numbers.get(at, 0) - 1 in closers:
                result.append(editor.node(ARRIVAL, like))
            if number := self.numbers.get(at):
                started = number
                like = _closing(like, number in closers, editor)
            result += [like] * (at >= 0)
        return result


def _closing(node: Node, closes: bool, editor: Editor) -> Node:
    if closes == closes_group(node.shape.template):
        return node
    return node._replace(shape=editor.respelled(node, closing(editor.operation(node), closes)).shape)
