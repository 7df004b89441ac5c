"""Puts fewer instructions in the place of several in hot code, by the identities of `rules`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from sassmith import rules
from sassmith.ir import Editor, Function, Node, definitions, users
from sassmith.ir.uniformity import OF_THE_WARP
from sassmith.isa.operands import ZERO, Integer, Register, RegisterFile, renumbered
from sassmith.isa.operation import Operation
from sassmith.semantics import move_of

_Guard = tuple[int | None, bool]
"""A predicate's value and whether it is negated."""
_UNGUARDED = None, False


def simplify(function: Function) -> Function:
    """Rewrites each instruction that then needs fewer before it, and deletes those that nothing reads."""
    if function.machine.target.is_pre_volta:  # the identities are of Volta's instructions
        return function
    editor, readers = Editor(function), _Readers(function)
    for block in function.cfg.executed:
        if function.cfg.hot[block] and block not in function.cfg.in_subroutines:
            positions = function.positions(block)
            walls = [at + 1 for at in positions if function.nodes[at].shape.effect.is_wall]
            for start, stop in pairwise((positions.start, *walls, positions.stop)):
                if stop - start > 1:
                    _Stretch(editor, readers, range(start, stop)).simplify()
    return editor.finish()


class _Readers:
    """Counts the readers of each value while nodes change, and so knows which arithmetic is still needed."""

    def __init__(self, function: Function) -> None:
        used = users(function)
        self.counts = [len(each) + len(used.phis.get(value, ())) for value, each in enumerate(used.positions)]
        self.sources: list[Sequence[int]] = [node.sources for node in function.nodes]
        """The values of the function that each position now reads."""
        self._nodes = function.nodes
        self._positions = definitions(function).positions

    def is_needed(self, position: int) -> bool:
        node = self._nodes[position]
        return any(self.counts[value] for value in node.results) or not node.is_movable

    def redirect(self, position: int, sources: Sequence[int], within: range) -> int:
        """Makes a position read other values. Returns how many fewer nodes `within` are then needed."""
        old, self.sources[position] = self.sources[position], sources
        return -self._count(sources, 1, within) + self._count(old, -1, within)

    def _count(self, values: Iterable[int], step: int, within: range) -> int:
        """Adds or removes a reader of each value. Returns how many nodes that revives or kills."""
        changed, waiting = 0, list(values)
        while waiting:
            value = waiting.pop()
            position = self._positions[value]
            was_needed = position in within and self.is_needed(position)
            self.counts[value] += step
            if position in within and self.is_needed(position) != was_needed:
                changed += 1
                waiting += self.sources[position]
        return changed


class _Stretch:
    """Straight-line code that no barrier or other wall divides.

    Each rewrite starts from the original instructions, so that the proof can retrace it in one step.
    """

    def __init__(self, editor: Editor, readers: _Readers, positions: range) -> None:
        self._editor = editor
        self._readers = readers
        self._function = function = editor.function
        self._target = function.machine.target
        self._positions = positions
        self._defined = definitions(function)
        self._operations: dict[int, Operation] = {}
        self._rewriters: dict[_Guard, rules.Rewriter] = {}
        self._chosen: dict[int, list[Operation]] = {}

    def simplify(self) -> None:
        readers, nodes = self._readers, self._function.nodes
        needed = [position for position in self._positions if readers.is_needed(position)]
        for position in needed:
            if nodes[position].is_movable and readers.is_needed(position):
                self._choose(position)
        # A rewrite that gained nothing by itself was made in the hope that a later one would finish the job.
        for position, way in reversed([*self._chosen.items()]):
            is_in_vain = all(
                readers.counts[value] for value in nodes[position].operands if self._is_near(value)
            )
            if readers.is_needed(position) and is_in_vain and not _is_copy(way):
                readers.redirect(position, nodes[position].sources, self._positions)
                del self._chosen[position]
        for position in needed:
            if not readers.is_needed(position):
                self._editor.replace(position, [])
            elif position in self._chosen:
                self._commit(position, self._chosen[position])
            elif nodes[position].is_movable:
                self._narrow_product(position)
                self._invert_guarded_copy(position)

    def _choose(self, position: int) -> None:
        """Takes the rewrite that saves most, even if that is nothing."""
        node, readers = self._function.nodes[position], self._readers
        best = None
        for way in self._rewrites(position):
            operands = self._values_read(way, node)
            if all(value in node.sources or self._may_be_read(value, position) for value in operands):
                sources = [*operands, *node.sources[node.shape.reads :]]
                saved = readers.redirect(position, sources, self._positions) + 1 - len(way) + _is_copy(way)
                readers.redirect(position, node.sources, self._positions)
                merit = saved, -len(operands)
                if saved >= 0 and (best is None or merit > best[0]):
                    best = merit, way, sources
        if best:
            _, self._chosen[position], sources = best
            readers.redirect(position, sources, self._positions)

    def _rewrites(self, position: int) -> Iterator[list[Operation]]:
        node = self._function.nodes[position]
        sources = [value for value in node.operands if self._is_near(value)]
        if node.shape.move or not sources or self._is_uniform(node):
            return
        if all(self._constant(value) is not None for value in node.operands):
            operation = self._operation(position)
            folded = rules.fold(
                operation, lambda each: self._constant(self._editor.value_of(each)), self._target
            )
            if [each.file for each in folded] == [RegisterFile.GENERAL]:
                yield [rules.copy(result, Integer(bits), self._target) for result, bits in folded.items()]
        algebra, guard = rules.Algebra.NONE, _guard_of(node)
        for value in sources:
            algebra |= self._algebra(value, position)
        if not algebra:
            return
        if guard not in self._rewriters:
            self._rewriters[guard] = rules.Rewriter(
                lambda register: self._definition(register, guard), self._target, self._editor.temporary
            )
        yield from self._rewriters[guard].rewrites(self._operation(position), algebra)

    def _algebra(self, value: int, position: int) -> rules.Algebra:
        """The ways that are worth trying on a source. Only a wiring can gain if the source has to stay."""
        nodes, used = self._function.nodes, users(self._function)
        source = nodes[self._defined.positions[value]].shape.template
        algebra = rules.algebra_between(source, nodes[position].shape.template)
        if algebra and (
            value in used.phis
            or not all(
                each in self._positions and rules.algebra_between(source, nodes[each].shape.template)
                for each in used.positions[value]
            )
        ):
            return algebra & rules.Algebra.WIRING
        return algebra

    def _definition(self, register: Register, guard: _Guard) -> Operation | None:
        """The instruction of this stretch that has surely written the register where the guard holds."""
        value = self._editor.value_of(register)
        node = self._defined.nodes[value] if self._is_near(value) else None
        if node is None or _guard_of(node) not in (guard, _UNGUARDED) or not node.shape.is_plain:
            return None
        crosses_files = self._is_uniform(node) or (node.shape.move and not node.shape.is_copy)
        if node.instruction.marks or (crosses_files and self._constant(value) is None):
            return None
        operation = self._operation(self._defined.positions[value])
        part = next(part for part in node.shape.parts if part.written and value in node.values_of(part))
        assert part.operand is not None, "a plain shape names all its words"
        operands = list(operation.operands)
        operands[part.operand] = renumbered(register, register.index - node.values_of(part).index(value))
        return replace(operation, operands=tuple(operands))

    def _operation(self, position: int) -> Operation:
        if position not in self._operations:
            operation = self._editor.operation(self._function.nodes[position])
            self._operations[position] = replace(operation, guard=None) if operation.guard else operation
        return self._operations[position]

    def _is_near(self, value: int) -> bool:
        """Whether a node of this stretch defines the value."""
        return self._defined.positions[value] in self._positions

    def _is_uniform(self, node: Node) -> bool:
        return any(self._function.homes[value].file in OF_THE_WARP for value in node.results)

    def _constant(self, value: int) -> int | None:
        node = self._defined.nodes[value]
        if node is None or node.shape.is_guarded or not node.is_movable or not node.shape.move:
            return None
        return node.shape.move.constant

    def _may_be_read(self, value: int, position: int) -> bool:
        """A value whose register is fixed must still be there anyway."""
        later = range(position, self._positions.stop)
        is_fixed = self._function.homes[value].is_fixed
        return not is_fixed or any(each in later for each in users(self._function).positions[value])

    def _values_read(self, way: Sequence[Operation], node: Node) -> list[int]:
        registers = (each for operation in way for each in operation.operands if isinstance(each, Register))
        values = (self._editor.value_of(each) for each in registers if each.index != ZERO)
        return [value for value in values if value not in node.results and value < len(self._function.homes)]

    def _commit(self, position: int, way: Sequence[Operation]) -> None:
        editor, node = self._editor, self._function.nodes[position]
        guard = editor.operation(node).guard
        *first, last = (replace(each, guard=guard) for each in way)
        new = editor.respelled(node, last)
        is_free = not any(editor.homes[value].is_fixed for value in new.results + new.sources)
        if new.shape.is_copy and not guard and is_free:
            editor.rename(new.results[0], new.sources[0])
            editor.replace(position, [])
        else:
            editor.replace(position, [*(editor.node(each, node) for each in first), new])

    def _narrow_product(self, position: int) -> None:
        """A wide product whose high word nothing reads takes half the time as a plain one."""
        editor, node = self._editor, self._function.nodes[position]
        if len(node.results) != 2 or self._readers.counts[node.results[1]] or node.shape.is_guarded:
            return
        if not self._is_uniform(node) and (product := rules.read_product(self._operation(position))):
            low = rules.IntegerProduct(editor.register(node.results[0]), product.a, product.b)
            if operation := rules.spell(low, self._target):
                editor.replace(position, [editor.respelled(node, operation)])

    def _invert_guarded_copy(self, position: int) -> None:
        """`t = f(x); @p t = x` is `@!p x = f(x)`."""
        editor, node = self._editor, self._function.nodes[position]
        if not node.shape.is_copy or node.guard is None or not self._is_near(kept := node.kept[0]):
            return
        earlier = self._defined.positions[kept]
        inner = self._function.nodes[earlier]
        if (
            self._readers.counts[kept] == 1
            and users(self._function).positions[node.guard][0] == position  # else the proof loses track
            and editor.at(earlier) == [inner]
            and inner.is_movable
            and not inner.shape.is_guarded
            and len(inner.results) == 1
            and node.operands[0] in inner.operands
            and editor.homes[kept].file is RegisterFile.GENERAL
            and all(self._may_be_read(value, position) for value in inner.operands)
        ):
            guarded = editor.guarded(
                inner, editor.predicate(node.guard, not node.shape.negated), node.operands
            )
            editor.replace(earlier, [])
            editor.replace(position, [guarded._replace(results=node.results)])


def _guard_of(node: Node) -> _Guard:
    return node.guard, node.shape.negated


def _is_copy(way: Sequence[Operation]) -> bool:
    """Whether it only copies a register to another of its file, which takes no instruction in the end."""
    result, move = way[-1].operands[0], move_of(way[-1])
    source = way[-1].operands[move.source] if move and move.source else None
    return isinstance(source, Register) and isinstance(result, Register) and source.file is result.file
