"""Pointers, loads and stores, and the variables that hold numbers and pointers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from numbers import Integral
from typing import Any, overload

from sassmith.builder.arithmetic import ArithmeticBuilder
from sassmith.builder.memory import WORD, desc
from sassmith.builder.numbers import (
    PREDICATE,
    SIZES,
    WIDENED,
    Number,
    Pointer,
    Source,
    is_float,
    known_type,
    words_of,
)
from sassmith.builder.source import misuse
from sassmith.builder.values import PREDICATES, RZ, Address, Value, whole_number
from sassmith.isa.errors import InstructionError
from sassmith.isa.field import FloatFormat

_WIDEST = 16
_ACCESSES = {WORD: "u32", 2 * WORD: "u64", _WIDEST: "b128"}
_OFFSETS = range(-(1 << 23), 1 << 23)
"""What an address can add to its register."""
_RANK_SHIFT = 24
"""A shared address holds its block's rank in the cluster from this bit on."""


class MemoryBuilder(ArithmeticBuilder):
    """The part of `Builder` that reads and writes memory."""

    def arguments(self, /, **types: str) -> list[Any]:
        """Declare all the parameters and load them: `n, x = k.arguments(n="u32", x="*f16")`."""
        elements = {
            name: known_type(kind.removeprefix("*") if isinstance(kind, str) else kind)
            for name, kind in types.items()
        }
        declared = {
            name: "u64" if kind[0] == "*" else kind.replace("bf16", "b16") for name, kind in types.items()
        }
        return [
            self.pointer(parameter, element) if types[name][0] == "*" else self.typed(parameter, element)
            for parameter, (name, element) in zip(self.parameters(**declared), elements.items(), strict=True)
        ]

    def pointer(self, address: Source, type: str) -> Pointer:
        """A pointer to global memory, from an address of 64 bits."""
        base = self._of_type(address, "u64")
        self._source(base, "u64")
        return Pointer(
            self, known_type(type), "global", base if isinstance(address, Value) else self._fixed(base)
        )

    def shared_array(self, type: str, count: int | None) -> Pointer:
        """A pointer to this many more elements of static shared memory, or for None, to the dynamic."""
        size = SIZES[known_type(type)]
        address = self.shared(None if count is None else size * whole_number(count, "a count"))
        base = self.special("SR_CgaCtaId") << _RANK_SHIFT if self._target.has_clusters else None
        return Pointer(self, type, "shared", base, address)

    @overload
    def variable(self, initial: Pointer) -> Pointer: ...
    @overload
    def variable(self, initial: Source, type: str | None = None) -> Number: ...
    def variable(self, initial: Source | Pointer, type: str | None = None) -> Number | Pointer:
        """A number or pointer that `+=` and `assign` may change, as a loop or an `if_` needs."""
        if isinstance(initial, Pointer):
            base = self._base(initial)
            address = (
                self._compute("copy", base) if base is not None and not initial.offset else initial.address
            )
            return replace(initial, base=replace(address, is_variable=True), offset=0, epoch=None)
        kind = self._type_of([initial]) if type is None else type if type == PREDICATE else known_type(type)
        if kind in WIDENED:
            raise misuse(f"{kind} is only stored, and a variable cannot have it", f"use {WIDENED[kind]}")
        number = self._new(kind, "variable")
        self._emit(f"copy.{kind}", number, self._source(initial, kind))
        return replace(number, is_variable=True)

    def assign(self, variable: Number | Pointer | Value, value: Source | Pointer) -> None:
        """Give a variable or a register a new value."""
        if isinstance(variable, Pointer) or isinstance(value, Pointer):
            if not (
                isinstance(variable, Pointer)
                and isinstance(value, Pointer)
                and (variable.type, variable.space) == (value.type, value.space)
            ):
                raise misuse(f"{value} cannot be assigned to {variable}")
            value, variable = value.address, variable.changing()
        elif isinstance(variable, Value):
            variable = replace(self._number(variable, self._type_for(variable, value)), is_variable=True)
        elif not isinstance(variable, Number):
            raise misuse(f"{variable!r} is not a variable", "make one with k.variable(...)")
        source = self._source(value, variable.type)
        self._emit(f"copy.{variable.type}", variable.changing(), source, guard=self._guard)

    @overload
    def load(self, pointer: Pointer, *, where: Source | None = None, otherwise: Source = 0) -> Number: ...
    @overload
    def load(
        self, pointer: Pointer, count: int, *, where: Source | None = None, otherwise: Source = 0
    ) -> list[Number]: ...
    def load(
        self,
        pointer: Pointer,
        count: int | None = None,
        *,
        where: Source | None = None,
        otherwise: Source = 0,
    ) -> Number | list[Number]:
        """An element, or a list of `count` in a row, at an address that is a multiple of their size or of 16.

        Where the predicate `where` is false nothing is read, and each is `otherwise`.
        """
        kind, guard = _pointer(pointer).type, self._access_guard(where)
        total = _bytes_of(kind, 1 if count is None else whole_number(count, "a count"))
        words = self.reg("loaded", max(total // WORD, 1))
        if guard is not None:
            self._fill(words, kind, otherwise)
        for first, access, address in self._accesses(pointer, total):
            self._emit(f"load.{pointer.space}.{access}", _part(words, first), address, guard=guard)
        size = SIZES[kind]
        numbers = [
            self._number(
                words[at // WORD : at // WORD + 2] if size > WORD else words[at // WORD],
                kind,
                at % WORD // size,
            )
            for at in range(0, total, size)
        ]
        return numbers[0] if count is None else numbers

    def load_into(self, registers: Value, pointer: Pointer, *, where: Source | None = None) -> None:
        """Fill these registers from memory. Where the predicate `where` is false they keep their values."""
        words, guard = _words(registers), self._access_guard(where)
        for first, access, address in self._accesses(_pointer(pointer), _bytes_of("u32", len(words))):
            self._emit(f"load.{pointer.space}.{access}", _part(words, first), address, guard=guard)

    def store(
        self, pointer: Pointer, values: Source | Sequence[Source], *, where: Source | None = None
    ) -> None:
        """Write a number, a list of them in a row, or the bits of registers. Narrow types are rounded to."""
        kind, guard = _pointer(pointer).type, self._access_guard(where)
        if isinstance(values, Value) and (values.width > 1 or kind not in WIDENED):
            words, total = _words(values), _bytes_of("u32", values.width)
            if total < SIZES[kind]:
                raise misuse(f"{values} has not the size of {kind}")
        else:
            numbers = list(values) if isinstance(values, Sequence) else [values]
            total = _bytes_of(kind, len(numbers))
            if len(numbers) == 1:
                value = (
                    self._in_low_bits(numbers[0], kind) if kind in WIDENED else self._source(numbers[0], kind)
                )
                self._emit(f"store.{pointer.space}.{kind}", self._bracketed(pointer), value, guard=guard)
                return
            words = self._in_a_row(numbers, kind)
        for first, access, address in self._accesses(pointer, total):
            self._emit(f"store.{pointer.space}.{access}", address, _part(words, first), guard=guard)

    def atomic_add(self, pointer: Pointer, value: Source, *, where: Source | None = None) -> Number:
        """Add to an element of global memory, and give what it held. Where `where` is false, that is 0."""
        kind, guard = _pointer(pointer).type, self._access_guard(where)
        if pointer.space != "global" or kind not in ("u32", "s32", "u64", "s64", "f32"):
            raise misuse(f"atomic_add takes global f32 or integers of 32 or 64 bits, and not a {pointer}")
        old = self._new(kind, "old") if guard is None else self.typed(0, kind)
        self._emit(
            f"atomic_add.global.{kind}",
            old,
            self._bracketed(pointer),
            self._source(value, kind, True),
            guard=guard,
        )
        return old

    def _type_for(self, register: Value, value: Source) -> str:
        if isinstance(value, Value) and value.file not in PREDICATES:
            return f"u{32 * register.width}"
        kind = self._type_of([value])
        kind = kind[0] + "64" if register.width == 2 and isinstance(value, int | float) else kind
        self._source(register, kind)
        return kind

    def _access_guard(self, where: Source | None) -> Value | None:
        if where is None or where is True:
            return self._guard
        condition: Value = self._source(where, PREDICATE)
        return condition if self._guard is None else self._compute("and", condition, self._guard).raw

    def _accesses(self, pointer: Pointer, total: int) -> Iterator[tuple[int, str, list[Address]]]:
        """Yields the first word, the type and the address of each access that moves these bytes."""
        size = min(total, _WIDEST)
        for at in range(0, total, size):
            access = _ACCESSES.get(size) or (pointer.type if size == SIZES[pointer.type] else "u16")
            yield at // WORD, access, self._bracketed(pointer, at)

    def _fill(self, words: Value, kind: str, value: Source) -> None:
        if kind not in WIDENED:
            for first in range(0, len(words), words_of(kind)):
                self._emit(f"copy.{kind}", words[first : first + words_of(kind)], self._source(value, kind))
            return
        pattern = None
        if isinstance(value, int | float):
            pattern = _packed_bits(self._source(value, "f32" if is_float(kind) else kind), kind)
        if pattern is None:
            self._pack_into(words[0], [value] * (WORD // SIZES[kind]), kind)
        for word in words if pattern is not None else list(words)[1:]:
            self._emit("copy.u32", word, words[0] if pattern is None else pattern)

    def _in_a_row(self, numbers: list[Source], kind: str) -> Value:
        """Neighbouring registers that hold the numbers: their own, if they were loaded together."""
        size = SIZES[kind]
        count = max(len(numbers) * size // WORD, 1)
        if all(isinstance(each, Number) and each.type == kind for each in numbers):
            own: list[Number] = numbers  # type: ignore[assignment]
            first = own[0].raw
            places = [WORD * (each.operand().index - first.index) + size * each.part for each in own]
            is_one_array = len(list(groupby(each.raw.variable for each in own))) == 1
            if (
                is_one_array
                and places == list(range(0, size * len(own), size))
                and not first.index % min(count, 4)
            ):
                return replace(first, shape=(count,))
        words = self.reg("stored", count)
        if kind not in WIDENED:
            for number, registers in zip(numbers, words.reshape(len(numbers), words_of(kind)), strict=True):
                self._emit(f"copy.{kind}", registers, self._source(number, kind))
            return words
        in_a_word = WORD // size
        for position, word in enumerate(words):
            some = numbers[position * in_a_word : (position + 1) * in_a_word]
            self._pack_into(word, some + [0] * (in_a_word - len(some)), kind)
        return words

    def _base(self, pointer: Pointer) -> Number | None:
        if pointer.epoch not in (None, self._epoch):
            raise misuse(
                f"{pointer} adds a constant to a variable pointer, which may have changed since",
                "write the sum where it is used, or keep it with k.variable(pointer + n)",
            )
        self._note_use(pointer, self._bodies[0] if pointer.base is None else pointer.base.body)
        return pointer.base

    def _address(self, pointer: Pointer) -> Number:
        base = self._base(pointer)
        if base is None:
            return self.typed(pointer.offset % (1 << 32), "u32")
        return base + pointer.offset if pointer.offset else self._fixed(base)

    def _index(self, index: Source) -> Number:
        number = (
            index
            if isinstance(index, Number)
            else self.typed(index, "u32" if isinstance(index, Value) and index.width == 1 else None)
        )
        if number.type not in ("u32", "s32", "u64", "s64"):
            raise misuse(
                f"an index is an integer of 32 or 64 bits, and {number} is not", 'convert it: x.to("u32")'
            )
        return number

    def _advanced(self, pointer: Pointer, elements: Source, into: Number | None = None) -> Number:
        """The pointer's base, this many elements on."""
        base, size = self._base(pointer), SIZES[pointer.type]
        if isinstance(elements, Integral) and base is not None:
            return self._compute("add", base, int(elements) * size, into=into)
        index = self._index(elements)
        kind = "u32" if pointer.space == "shared" else "u64"
        result = self._new(kind, "address") if into is None else into
        if kind == "u32":
            name, factor = "mad.u32", index.operand()[0] if SIZES[index.type] > WORD else index.operand()
        else:
            name, factor = (
                f"{'mad' if SIZES[index.type] > WORD else 'mad_wide'}.{index.type}",
                index.operand(),
            )
        self._emit(
            name,
            result,
            factor,
            size,
            0 if base is None else base,
            guard=None if into is None else self._guard,
        )
        return result

    def _bracketed(self, pointer: Pointer, further: int = 0) -> list[Address]:
        base, offset = self._base(pointer), pointer.offset + further
        if offset not in _OFFSETS:
            base, offset = self._address(replace(pointer, offset=offset)), 0
        return [Address(RZ if base is None else base.operand(), None, offset)]

    def _memory_operand(self, pointer: Pointer) -> Any:
        (address,) = self._bracketed(pointer)
        has_descriptor = pointer.space == "global" and self._target.constants.descriptor is not None
        return desc[self.descriptor][address] if has_descriptor else [address]


def _pointer(pointer: Pointer) -> Pointer:
    if not isinstance(pointer, Pointer):
        raise misuse(f"{pointer!r} is not a pointer", 'make one with k.pointer(address, "f32")')
    return pointer


def _words(registers: Value) -> Value:
    if not isinstance(registers, Value):
        raise misuse(f"{registers!r} is not registers", 'declare them with k.reg("name", 4)')
    return registers.reshape(registers.width)


def _part(words: Value, first: int) -> Value:
    return words[first : min(first + _WIDEST // WORD, len(words))]


def _bytes_of(kind: str, count: int) -> int:
    total = count * SIZES[kind]
    if total < 1 or (total % _WIDEST and total.bit_count() > 1):
        raise misuse(
            f"an access has 1, 2, 4 or 8 bytes or a multiple of 16, and {count} of {kind} have {total}"
        )
    return total


def _packed_bits(value: Any, kind: str) -> int | None:
    """A word full of a Python number in a narrow type, if the type holds it exactly."""
    size = SIZES[kind]
    if isinstance(value, int):
        return int.from_bytes((value % 256**size).to_bytes(size, "little") * (WORD // size), "little")
    format = FloatFormat.F16 if kind == "f16" else FloatFormat.BF16
    try:
        bits = format.bits_of(value) if isinstance(value, float) else None
    except InstructionError:
        return None
    return bits * 0x10001 if bits is not None and format.value_of(bits) == value else None
