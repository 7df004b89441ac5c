"""Follows the rewrites of `sassmith.rules` that put one instruction in the place of several.

Two chains of shifts, masks and permutations are equal if they wire the same bits of equal words to the same
places. Otherwise a value of A is rewritten by the rules, and what comes out is compared with B's value. Both
lead to values that were computed earlier, which the induction of `matching` needs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from sassmith import rules
from sassmith.checks.equivalence.locations import STRIDE, belongs_to_warp, is_predicate
from sassmith.checks.equivalence.lockstep.values import SymbolicValue, ValueKind, given, set_outline
from sassmith.checks.equivalence.steps import ResolvedStep, steps_for
from sassmith.isa.operands import ZERO, Integer, Memory, Operand, Register, RegisterFile, renumbered
from sassmith.isa.operation import Operation
from sassmith.targets import Target

Bits = tuple[Hashable, ...]
_Guard = tuple[SymbolicValue, bool] | None
"""A predicate, and the truth that it has wherever the value at hand matters."""

_DEEPEST = 40
_APART = 8
_FIRST_NAME = 1 << 10


class Retracer:
    """Finds other ways to see the values of both kernels, and remembers them."""

    def __init__(self, target: Target, constant: Callable[..., SymbolicValue]) -> None:
        self._target = target
        self._constant = constant
        self._bits: dict[tuple[SymbolicValue, _Guard], Bits] = {}
        self._rewritten: dict[SymbolicValue, Sequence[SymbolicValue]] = {}

    def same_wiring(
        self, before: SymbolicValue, after: SymbolicValue
    ) -> list[tuple[SymbolicValue, SymbolicValue]] | None:
        """The words that must be equal for both values to be one wiring of them; None if they are not one."""
        left = self.wiring(before)
        if left is None:
            return None
        pairs: dict[tuple[SymbolicValue, SymbolicValue], None] = {}
        for one, other in zip(left, self.bits(after), strict=True):
            if isinstance(one, tuple) and isinstance(other, tuple) and one[1] == other[1]:
                pairs[one[0], other[0]] = None
            elif one != other:
                return None
        return list(pairs)

    def bits(self, value: SymbolicValue) -> Bits:
        """Each bit of the value, as 0, 1, or the earliest word that has it and its index there."""
        return self._bits_of(value, _guard_of(value), _DEEPEST)

    def wiring(self, value: SymbolicValue) -> Bits | None:
        """The value's bits, if each is a constant or a bit of an earlier word."""
        if _instruction_of(value) is None:
            return None
        bits = self.bits(value)
        return None if any(isinstance(bit, tuple) and bit[0] is value for bit in bits) else bits

    def rewritten(self, value: SymbolicValue) -> Sequence[SymbolicValue]:
        """The values that the rules make of an instruction. They are not rewritten in their turn."""
        if value not in self._rewritten:
            is_arithmetic = _instruction_of(value) is value and not value.is_effect
            found = [*_Rewriting(value, self._target, self._constant).values()] if is_arithmetic else []
            self._rewritten.update((each, ()) for each in found if each.position == value.position)
            self._rewritten[value] = found
        return self._rewritten[value]

    def _bits_of(self, value: SymbolicValue, guard: _Guard, depth: int) -> Bits:
        if (value, guard) not in self._bits:
            self._bits[value, guard] = self._find_bits(value, guard, depth)
        return self._bits[value, guard]

    def _find_bits(self, value: SymbolicValue, guard: _Guard, depth: int) -> Bits:
        if (number := _number_in(value)) is not None:
            return tuple([number >> place & 1 for place in range(32)])
        own = tuple([(value, index) for index in range(32)])
        instruction = _instruction_of(value) if depth else None
        if instruction is None or instruction.step is None or belongs_to_warp(instruction.step.writes[0]):
            return own
        shape = instruction.step.shape
        if value is instruction and len(shape.writes) > 1:  # it stands for all its results, and is no word
            return own
        position, _, distance = shape.writes[_place_of(value)]
        result = shape.distinct.operands[position]
        if not isinstance(result, Register) or is_predicate(result):
            return own
        result = renumbered(result, result.index + distance // STRIDE)

        def bits_of(operand: Operand) -> Bits:
            if operand == result:
                return own
            if isinstance(operand, Memory):
                source = self._constant("bank", operand.selector, None, operand.offset)
            else:
                assert isinstance(operand, Register), "the rules know the bits of an immediate"
                source = instruction.arguments[shape.reads.index(shape.word_of(operand))]
            return self._bits_of(_narrowed(source, guard), guard, depth - 1)

        bits = rules.read_bits(shape.distinct, result, bits_of) or own
        if set(bits).isdisjoint(own):
            return bits
        return tuple([bit if bit == 0 or bit == 1 else mine for bit, mine in zip(bits, own, strict=True)])


class ScaleRemover:
    """Rewrites a value in place until no row of `rules.scales` fits. Both kernels so come to one form."""

    def __init__(self, target: Target, constant: Callable[..., SymbolicValue]) -> None:
        self._target = target
        self._constant = constant
        self.has_changed = False

    def __call__(self, value: SymbolicValue) -> None:
        while (
            value.step
            and rules.may_absorb_scale(value.step.shape.distinct)
            and value.guard is None
            and _instruction_of(value) is value
            and not belongs_to_warp(value.step.writes[0])
            and (made := _Rewriting(value, self._target, self._constant).without_scale())
        ):
            *inner, last = made
            for each in inner:
                self(each)
            value.label, value.step, value.arguments = last.label, last.step, last.arguments
            set_outline(value)
            self.has_changed = True


class OutlineMender:
    """Gives a value of A whose outline B lacks the outline that B has for its rewritten form.

    Everything computed from the value then has its partner's outline again, which keeps the search short.
    """

    def __init__(self, retracer: Retracer, after: Sequence[SymbolicValue]) -> None:
        self._retracer = retracer
        self._after = after
        self._outlines = {value.outline for value in after}

    def __call__(self, value: SymbolicValue) -> None:
        if value.outline in self._outlines or value.is_effect:
            return
        bits = self._retracer.wiring(value)
        found = (each.outline for each in self._retracer.rewritten(value) if self._is_known(each))
        outline = self._by_wiring.get(_hash_of(bits)) if bits else None
        value.outline = next(found, value.outline) if outline is None else outline

    def _is_known(self, value: SymbolicValue) -> bool:
        return value.kind is ValueKind.CONSTANT or value.outline in self._outlines

    @cached_property
    def _by_wiring(self) -> dict[int, int]:
        """The outline of each of B's words, by the hash of its bits."""
        words = dict.fromkeys(argument for value in self._after for argument in value.arguments)
        return {_hash_of(self._retracer.bits(word)): word.outline for word in words}


class _Rewriting:
    """Names the values around one instruction, so that `rules` can read them as registers."""

    def __init__(self, root: SymbolicValue, target: Target, constant: Callable[..., SymbolicValue]) -> None:
        self._root = root
        self._target = target
        self._constant = constant
        self._guard = _guard_of(root)
        self._names: dict[tuple[RegisterFile, tuple[SymbolicValue, ...]], int] = {}
        self._values: dict[int, SymbolicValue] = {}
        self._next = _FIRST_NAME

    def values(self) -> Iterator[SymbolicValue]:
        root = self._root
        assert root.step is not None
        algebra = rules.Algebra.NONE
        for argument in root.arguments:
            source = _instruction_of(argument)
            if source and source.step:
                algebra |= rules.algebra_between(source.step.shape.distinct, root.step.shape.distinct)
            elif argument.kind is ValueKind.CONSTANT:
                algebra |= rules.Algebra.SUMS
        algebra &= ~rules.Algebra.WIRING
        if not algebra:
            return
        operation = self._operation(root)
        if None not in map(_number_in, root.arguments):
            folded = rules.fold(operation, lambda each: _number_in(self._values[each.index]), self._target)
            if [each.file for each in folded] == [RegisterFile.GENERAL] and len(root.step.writes) == 1:
                yield self._constant("number", *folded.values())
        for way in self._rewriter.rewrites(operation, algebra):
            values = [self._value_of(each) for each in way]
            if values[-1] is not None and None not in values:
                yield values[-1]

    def without_scale(self) -> list[SymbolicValue]:
        """The values of the instructions that stand for the root, if any do."""
        values = list(map(self._value_of, self._rewriter.without_scale(self._operation(self._root)) or ()))
        return [] if None in values else [each for each in values if each]

    @property
    def _rewriter(self) -> rules.Rewriter:
        return rules.Rewriter(self._definition, self._target, self._new_name)

    def _new_name(self, file: RegisterFile) -> Register:
        self._next += _APART
        return Register(file, self._next)

    def _operation(self, instruction: SymbolicValue) -> Operation:
        """The instruction, with a name for each value that it reads and a new one for each result."""
        assert instruction.step is not None
        shape = instruction.step.shape
        operands = list(shape.operation.operands)
        for position, operand in enumerate(operands):
            if isinstance(operand, Register) and operand.index != ZERO:
                reads = zip(shape.reads, instruction.arguments, strict=False)
                words = tuple(
                    _narrowed(each, self._guard) for word, each in reads if word.operand == position
                )
                if not words or (operand.file, words) not in self._names:
                    self._names[operand.file, words] = index = self._new_name(operand.file).index
                    self._values.update(enumerate(words, index))
                operands[position] = renumbered(operand, self._names[operand.file, words])
        return replace(shape.operation, operands=tuple(operands))

    def _definition(self, register: Register) -> Operation | None:
        value = self._values.get(register.index)
        if value is not None and (number := _number_in(value)) is not None:
            return rules.copy(register, Integer(number), self._target)
        instruction = value and _instruction_of(value)
        if value is None or instruction is None or instruction.step is None or instruction.is_effect:
            return None
        operation = self._operation(instruction)
        position, _, distance = instruction.step.shape.writes[_place_of(value)]
        result = operation.operands[position]
        if not isinstance(result, Register) or result.file is not register.file:
            return None
        operands = list(operation.operands)
        operands[position] = renumbered(result, register.index - distance // STRIDE)
        return replace(operation, operands=tuple(operands))

    def _value_of(self, operation: Operation) -> SymbolicValue | None:
        """The value of an instruction that the rules have made. Its result gets that name."""
        root, step = self._root, steps_for(self._target.table)[operation]
        assert root.step is not None
        shape = step.shape
        arguments = [
            self._values[_index_at(step, position) + distance // STRIDE]
            for position, _, distance in shape.reads
        ]
        if len(shape.writes) != len(root.step.writes):
            return None
        if shape.move is None:
            value = SymbolicValue(ValueKind.INSTRUCTION, shape.label, arguments, root.block, root.position)
            value.step, value.place = step, root.place
            set_outline(value)
        elif shape.move.source is None:
            value = self._constant(
                "truth" if is_predicate(operation.operands[0]) else "number", shape.move.constant
            )
        elif isinstance(operation.operands[shape.move.source], Register):
            value = self._values[_index_at(step, shape.move.source)]
        else:
            return None
        self._values[_index_at(step, shape.writes[0].operand)] = value
        return value


def _index_at(step: ResolvedStep, position: int) -> int:
    register = step.operation.operands[position]
    assert isinstance(register, Register)
    return register.index


def _instruction_of(value: SymbolicValue) -> SymbolicValue | None:
    """The instruction whose result the value is, if it has results and no relocation."""
    instruction = value.arguments[0] if value.kind is ValueKind.PART else value
    step = instruction.step
    if step is None or not step.writes:
        return None
    is_plain = step.properties.is_load or (
        step.shape.role.pure and len(instruction.arguments) == len(step.reads)
    )
    return instruction if is_plain else None


def _place_of(value: SymbolicValue) -> int:
    """Which of its instruction's results the value is."""
    return value.label if value.kind is ValueKind.PART and isinstance(value.label, int) else 0


def _number_in(value: SymbolicValue) -> int | None:
    match value.kind, value.label:
        case ValueKind.CONSTANT, ("number", int(number)):
            return number
    return None


def _guard_of(value: SymbolicValue) -> _Guard:
    instruction = _instruction_of(value)
    if instruction is None or instruction.guard is None or instruction.step is None:
        return None
    return instruction.guard.same, not instruction.step.negated


def _narrowed(value: SymbolicValue, guard: _Guard) -> SymbolicValue:
    return given(value, *guard, []) if guard else value


def _hash_of(bits: Bits) -> int:
    return hash(tuple([(bit[0].outline, bit[1]) if isinstance(bit, tuple) else bit for bit in bits]))
