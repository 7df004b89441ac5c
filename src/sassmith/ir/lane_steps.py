"""Estimates by how much each integer differs between neighbouring lanes. It proves nothing."""

from __future__ import annotations

from sassmith import rules
from sassmith.ir.editor import Editor
from sassmith.ir.function import Function, Node, analysis
from sassmith.isa.operands import ZERO, Operand, Register

PITCH = 1 << 10
"""An unknown factor, such as the length of a row, is taken to be this."""
_LANE = ("SR_TID.X", "SR_LANEID")
_WORD = 1 << 32


@analysis
def address_steps(function: Function) -> dict[int, int]:
    """By position, the bytes between the addresses that neighbouring lanes access, or 0 for a broadcast."""
    return _Steps(function).addresses


class _Steps:
    def __init__(self, function: Function) -> None:
        self._editor = Editor(function)
        self._steps: dict[int, int] = {}
        self.addresses: dict[int, int] = {}
        for number in function.cfg.order:
            for result, arguments in function.blocks[number].phis:
                self._steps[result] = max((self._steps.get(each, 0) for each in arguments.values()), key=abs)
            for position in function.positions(number):
                self._visit(function.nodes[position], position)

    def _visit(self, node: Node, position: int) -> None:
        properties, varies = node.shape.properties, any(map(self._steps.get, node.operands))
        if properties.space and node.shape.is_plain:
            for address in rules.read_addresses(self._editor.operation(node))[-1:]:
                self.addresses[position] = self._of_terms(address.terms)
        if properties.special_register in _LANE:
            self._steps.update(dict.fromkeys(node.results, 1))
        elif varies:
            self._steps.update(dict.fromkeys(node.results, PITCH))
            if node.is_movable and node.shape.is_plain:
                self._follow(node)

    def _follow(self, node: Node) -> None:
        operation = self._editor.operation(node)
        if node.shape.is_copy:
            self._steps.update(
                zip(node.results, (self._steps.get(each, 0) for each in node.operands), strict=False)
            )
        elif total := rules.read_sum(operation) or rules.read_wide_sum(operation):
            self._note(total.result, self._of_terms(total.terms))
        elif product := rules.read_multiply_add(operation):
            factor = self._of(product.a) + self._of(product.b)
            self._note(product.result, PITCH * factor + self._of(product.addend))

    def _note(self, result: Register, step: int) -> None:
        if result.index != ZERO:
            self._steps[self._editor.value_of(result)] = step

    def _of_terms(self, terms: tuple[rules.Term, ...]) -> int:
        total = sum(factor * (self._of(operand) >> shift) for operand, factor, shift in terms)
        return (total + _WORD // 2) % _WORD - _WORD // 2

    def _of(self, operand: Operand) -> int:
        if isinstance(operand, Register) and operand.index != ZERO:
            return self._steps.get(self._editor.value_of(operand), 0)
        return 0
