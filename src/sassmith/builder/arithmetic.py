"""The portable operations on numbers that have no Python operator, variables, and conversions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sassmith.builder.expanding import ExpandingBuilder
from sassmith.builder.memory import WORD, Constant
from sassmith.builder.numbers import PREDICATE, SIZES, WIDENED, Number, Source, is_float, known_type
from sassmith.builder.source import misuse
from sassmith.builder.values import PREDICATES, Value
from sassmith.isa.operands import RegisterFile


@dataclass(frozen=True, slots=True)
class Axes:
    """One of CUDA's four built-in vectors. Each use of `x`, `y` or `z` reads it anew, as a u32."""

    _builder: ArithmeticBuilder
    _name: str

    def __getattr__(self, axis: str) -> Number:
        if axis not in ("x", "y", "z"):
            raise AttributeError(f"{self._name} has x, y and z, and no {axis}")
        k = self._builder
        special = {"threadIdx": "SR_TID", "blockIdx": "SR_CTAID"}.get(self._name)
        return (
            k.special(f"{special}.{axis.upper()}") if special else k.typed(k.launch(f"{self._name}.{axis}"))
        )


class ArithmeticBuilder(ExpandingBuilder):
    """The part of `Builder` that computes."""

    threadIdx, blockIdx, blockDim, gridDim = (
        property(lambda self, name=name: Axes(self, name))  # type: ignore[misc]
        for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")
    )

    def special(self, name: str) -> Number:
        """A special register, such as "SR_LANEID", as a u32."""
        number, guard = self._new("u32", "special"), self._guard
        self._guard = None
        try:
            self.S2R(number, name)
        finally:
            self._guard = guard
        return number

    def typed(self, source: Source, type: str | None = None) -> Number:
        """A register as a variable of this type, with no instruction. Anything else is copied."""
        kind = self._type_of([source]) if type is None else type if type == PREDICATE else known_type(type)
        if kind in WIDENED:
            return self._narrow(source, kind)
        operand = self._source(source, kind)
        if (
            isinstance(source, Value)
            and source.variable
            and source.file in (RegisterFile.GENERAL, PREDICATES[0])
        ):
            self._require_own(source)
            return replace(self._number(source, kind), body=self._bodies[0], is_variable=True)
        number = self._new(
            kind, source.name.partition("[")[0].replace(".", "_") if isinstance(source, Constant) else "copy"
        )
        self._emit(f"copy.{kind}", number, operand)
        return number

    def select(self, condition: Source, a: Source, b: Source) -> Number:
        """a where the condition holds, and b elsewhere."""
        return self._compute("select", condition, a, b)

    def min(self, *numbers: Source) -> Number:
        """The least of the numbers. A NaN is passed over."""
        return self._fold("min", numbers)

    def max(self, *numbers: Source) -> Number:
        """The greatest of the numbers. A NaN is passed over."""
        return self._fold("max", numbers)

    def sum(self, *numbers: Source) -> Number:
        """The sum of the numbers, added in pairs."""
        return self._fold("add", numbers)

    def fma(self, a: Source, b: Source, c: Source) -> Number:
        """a * b + c in floating point, rounded once."""
        return self._compute("fma", a, b, c)

    def mad(self, a: Source, b: Source, c: Source) -> Number:
        """a * b + c in integers."""
        return self._compute("mad", a, b, c)

    def mul_high(self, a: Source, b: Source) -> Number:
        """The upper word of the product of two 32-bit integers."""
        return self._compute("mul_high", a, b)

    def mul_wide(self, a: Source, b: Source) -> Number:
        """The 64-bit product of two 32-bit integers."""
        return self._compute("mul_wide", a, b)

    def mad_wide(self, a: Source, b: Source, c: Source) -> Number:
        """The 64-bit product of two 32-bit integers, plus a 64-bit one."""
        return self._compute("mad_wide", a, b, c)

    def div(self, a: Source, b: Source) -> Number:
        """The quotient as in C: for integers, rounded towards zero."""
        return self._compute("div", a, b)

    def rem(self, a: Source, b: Source) -> Number:
        """The remainder of integers as in C, with the sign of a."""
        return self._compute("rem", a, b)

    def exp(self, x: Source) -> Number:
        return self._compute("exp", x)

    def log(self, x: Source) -> Number:
        return self._compute("log", x)

    def fast_exp(self, x: Source) -> Number:
        return self._compute("fast_exp", x)

    def fast_exp2(self, x: Source) -> Number:
        return self._compute("fast_exp2", x)

    def fast_log(self, x: Source) -> Number:
        return self._compute("fast_log", x)

    def fast_log2(self, x: Source) -> Number:
        return self._compute("fast_log2", x)

    def fast_rcp(self, x: Source) -> Number:
        return self._compute("fast_rcp", x)

    def fast_rsqrt(self, x: Source) -> Number:
        return self._compute("fast_rsqrt", x)

    def fast_sqrt(self, x: Source) -> Number:
        return self._compute("fast_sqrt", x)

    def pack(self, numbers: Sequence[Source], type: str) -> Number:
        """The u32 that holds these numbers in a narrow type, the first in its lowest bits."""
        word = self._new("u32", "packed")
        self._pack_into(word.raw, list(numbers), type)
        return word

    def unpack(self, word: Source, type: str) -> list[Number]:
        """The narrow numbers in a u32, the lowest first. Each is converted with `.to`."""
        whole = self._fixed(word if isinstance(word, Number) else self.typed(word, "u32"))
        raw = self._count(whole)
        return [replace(whole, type=type, raw=raw, part=part) for part in range(_in_a_word(type))]

    def _fold(self, name: str, numbers: Sequence[Source]) -> Number:
        if not numbers:
            raise misuse("this takes one number or more", "write a list as *numbers")
        kind = self._type_of(numbers)
        level = list(numbers)
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            results = [
                self._compute(name, a if isinstance(b, Number) else self._of_type(a, kind), b)
                for a, b in pairs
            ]
            level = [*results, *level[2 * len(results) :]]
        return self._fixed(self._of_type(level[0], kind))

    def _of_type(self, source: Source, kind: str) -> Number:
        return source if isinstance(source, Number) else self.typed(source, kind)

    def _narrow(self, source: Source, kind: str) -> Number:
        if isinstance(source, Constant):
            skipped = source.address.offset % WORD
            word = replace(source, address=source.address - skipped, size=WORD, type=None)
            return self.unpack(word, kind)[skipped // SIZES[kind]]
        if isinstance(source, Value):
            return self.unpack(source, kind)[0]
        if isinstance(source, Number):
            self._source(source, kind)
            return source
        return self.typed(source if is_float(kind) else self._source(source, kind), WIDENED[kind]).to(kind)

    def _convert(self, number: Number, kind: str) -> Number:
        if number.type == kind:
            return self._fixed(number)
        if number.type == PREDICATE:
            wide = WIDENED.get(kind, kind)
            return self._compute("select", number, 1, self.typed(0, wide)).to(kind)
        if number.type in WIDENED:
            widened = self._new(WIDENED[number.type], "unpacked")
            self._emit(f"unpack.{number.type}", widened, number, number.part)
            return self._convert(widened, kind)
        if kind in WIDENED and (is_float(kind) != is_float(number.type) or number.type == "f64"):
            raise misuse(
                f"{number.type} is not converted to {kind} in one step",
                f'write x.to("{WIDENED[kind]}").to("{kind}")',
            )
        if not is_float(kind) and not is_float(number.type) and SIZES[kind] <= SIZES[number.type]:
            fixed = self._fixed(number)
            return replace(
                fixed,
                type=kind,
                raw=fixed.raw[0] if SIZES[kind] < 2 * WORD == SIZES[number.type] else fixed.raw,
            )
        converted = self._new(kind, "converted")
        self._emit(f"convert.{kind}.{number.type}", converted, number)
        return converted

    def _pack_into(self, word: Value, numbers: list[Source], kind: str) -> None:
        if len(numbers) != _in_a_word(kind):
            raise misuse(f"a word holds {_in_a_word(kind)} of {kind}, not {len(numbers)}")
        if is_float(kind) and not any(isinstance(each, Number) and each.type == kind for each in numbers):
            self._emit(f"pack.{kind}", word, *(self._source(each, "f32") for each in numbers))
        else:
            self._emit(f"pack.u{8 * SIZES[kind]}", word, *(self._in_low_bits(each, kind) for each in numbers))

    def _in_low_bits(self, source: Source, kind: str) -> Any:
        """A register whose low bits hold the source, which is of this narrow type or its wide one."""
        if isinstance(source, Number) and source.type == kind:
            return (source.view(f"u{8 * SIZES[kind]}").to("u32") if source.part else source).operand()
        if is_float(kind):
            converted = self._new(kind, "converted")
            self._emit(f"convert.{kind}.f32", converted, self._source(source, "f32"))
            return converted.raw
        return self._source(source, kind) if isinstance(source, int) else self._count(source)


def _in_a_word(kind: str) -> int:
    if known_type(kind) not in WIDENED:
        raise misuse(f"{kind} is not packed", f"the narrow types are {', '.join(WIDENED)}")
    return WORD // SIZES[kind]
