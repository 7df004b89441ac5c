"""Deletes hot arithmetic whose result is already in a register.

Where both words of a 64-bit product are used, as in hashes and generators of random numbers, ptxas may
multiply again for the low word, and add a register that holds zero to the high one.
"""

from __future__ import annotations

from sassmith.ir import Editor, Function, Node
from sassmith.isa.operands import Integer, Operand, Register
from sassmith.rules import Term, read_product, read_sum


def eliminate_common_subexpressions(function: Function) -> Function:
    if function.machine.target.is_pre_volta:  # no instruction has a 64-bit product there
        return function
    editor = Editor(function)
    for number, block in enumerate(function.blocks):
        if function.cfg.hot[number] and any(map(_is_wide_product, block.nodes)):
            _eliminate_in(editor, number)
    return editor.finish()


def _is_wide_product(node: Node) -> bool:
    return node.shape.writes > 1 and read_product(node.shape.template) is not None


def _eliminate_in(editor: Editor, block: int) -> None:
    homes = editor.homes
    zeros: set[Operand] = set()
    low_words: dict[frozenset[Operand], int] = {}
    for position, node in enumerate(editor.function.blocks[block].nodes, editor.function.starts[block]):
        shape = node.shape
        if shape.effect.is_wall:
            low_words.clear()
        if not node.is_movable or shape.is_guarded or shape.is_copy or not node.results:
            continue
        operation, same = editor.operation(node), None
        if shape.move and shape.move.constant == 0:
            zeros.update(map(editor.register, node.results))
        elif product := read_product(operation):
            factors = frozenset(_unsigned(each) for each in (product.a, product.b))
            same = None if product.is_wide else low_words.get(factors)
            if product.is_wide:
                low_words[factors] = node.results[0]
        if zeros and same is None and (total := read_sum(operation)) and not total.constant:
            match [term for term in total.terms if term.operand not in zeros]:
                case [Term(Register() as source, 1, 0)] if source.file is total.result.file:
                    same = editor.value_of(source)
        if same is not None and not (homes[same].is_fixed or homes[node.results[0]].is_fixed):
            editor.replace(position, ())
            editor.rename(node.results[0], same)


def _unsigned(operand: Operand) -> Operand:
    """An immediate is printed with or without a sign, by the instruction's type."""
    return Integer(operand.value % (1 << 32)) if isinstance(operand, Integer) else operand
