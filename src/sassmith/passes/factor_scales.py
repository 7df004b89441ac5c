"""Scales a maximum once, and not each of its elements, by the identities of `rules.scales`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sassmith import rules
from sassmith.ir import Editor, Function, definitions, users
from sassmith.isa.operands import ZERO, Register, RegisterFile
from sassmith.isa.operation import Operation


class _Rewrite(NamedTuple):
    way: list[Operation]
    bypassed: set[int]
    """The positions of the nodes whose results it no longer needs."""
    rests_on: set[int]
    """Those among them that it takes to be rewritten too."""


def factor_scales(function: Function) -> Function:
    """Each round takes off one factor, and only where its products then go."""
    while (factored := _Round(function).finish()) is not function:
        function = factored
    return function


class _Round:
    def __init__(self, function: Function) -> None:
        self._function, self._editor = function, Editor(function)
        self._rewrites: dict[int, _Rewrite] = {}
        rewriter = rules.Rewriter(self._definition, function.machine.target, self._editor.temporary)
        for block in function.cfg.order:
            if function.cfg.hot[block] and block not in function.cfg.in_subroutines:
                for position in function.positions(block):
                    node = function.nodes[position]
                    if rules.may_absorb_scale(node.shape.template) and self._is_free(position):
                        self._try(position, rewriter.without_scale(self._editor.operation(node)))

    def finish(self) -> Function:
        while idle := self._idle_rewrites(gone := self._gone()):
            for position in idle:
                del self._rewrites[position]
        editor, nodes = self._editor, self._function.nodes
        for position in gone:
            editor.replace(position, [])
        for position, (way, _, _) in self._rewrites.items():
            needed = way[:-1] if position in gone else way
            editor.replace(position, [editor.node(each, nodes[position]) for each in needed])
        return editor.finish()

    def _try(self, position: int, way: list[Operation] | None) -> None:
        if way:
            kept, bypassed = set(self._sources(way)), set[int]()
            waiting = list(self._function.nodes[position].operands)
            while waiting:
                if (value := waiting.pop()) not in kept:
                    bypassed.add(at := definitions(self._function).positions[value])
                    waiting += self._sources([self._last_at(at)])
            self._rewrites[position] = _Rewrite(way, bypassed, bypassed & self._rewrites.keys())

    def _gone(self) -> set[int]:
        """The bypassed nodes whose results nothing would read."""
        nodes, used, rewrites = self._function.nodes, users(self._function), self._rewrites
        read = {value for each in rewrites.values() for value in self._sources(each.way)} | used.phis.keys()
        gone = set[int]()
        bypassed = {at for each in rewrites.values() for at in each.bypassed}
        while found := {
            at
            for at in bypassed - gone
            if (value := nodes[at].results[0]) not in read
            and all(reader in rewrites or reader in gone for reader in used.positions[value])
        }:
            gone |= found
        return gone

    def _idle_rewrites(self, gone: set[int]) -> list[int]:
        """Those that save no instruction, or rest on one that was given up."""
        return [
            position
            for position, (way, bypassed, rests_on) in self._rewrites.items()
            if len(gone & {position, *bypassed}) < len(way) or not rests_on <= self._rewrites.keys()
        ]

    def _definition(self, register: Register) -> Operation | None:
        value, positions = self._editor.value_of(register), definitions(self._function).positions
        is_known = value < len(positions) and positions[value] >= 0 and self._is_free(positions[value])
        return self._last_at(positions[value]) if is_known else None

    def _last_at(self, position: int) -> Operation:
        rewrite = self._rewrites.get(position)
        return rewrite.way[-1] if rewrite else self._editor.operation(self._function.nodes[position])

    def _is_free(self, position: int) -> bool:
        """Whether the node is plain arithmetic that always runs, with one general result."""
        node, homes = self._function.nodes[position], self._function.homes
        return (
            node.is_movable
            and node.shape.is_plain
            and not node.shape.is_guarded
            and [homes[value].file for value in node.results] == [RegisterFile.GENERAL]
        )

    def _sources(self, operations: Sequence[Operation]) -> list[int]:
        registers = (each for operation in operations for each in operation.operands[1:])
        return [
            self._editor.value_of(each)
            for each in registers
            if isinstance(each, Register) and each.index != ZERO
        ]
