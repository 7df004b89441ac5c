"""Adds portable operations to a kernel, and keeps their operands' types."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, SupportsInt, cast

from sassmith.builder.bodies import MAKE_A_VARIABLE, Body, names_in_reach, refuse_rebound_names
from sassmith.builder.kernel import RawBuilder
from sassmith.builder.memory import WORD, Constant
from sassmith.builder.numbers import PREDICATE, SIZES, WIDENED, Number, Source, is_float, words_of
from sassmith.builder.operations import as_guard, as_operand, as_register, values_in
from sassmith.builder.source import calling_line, misuse, placed
from sassmith.builder.values import PREDICATES, PT, Label, Typed, Value
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import Operand, Register, RegisterFile
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.kernel import Kernel
from sassmith.rules.portable import expand, operand_letters, with_descriptor_load

_NANS = {"f32": "NAN(0x7fc00000)", "f64": "NAN(0x7ff8000000000000)"}
_WRAPPING = frozenset({"add", "sub", "mul", "mad", "and", "or", "xor"})
"""These give the same bits for signed and unsigned operands, so a Python integer may be either."""


class ExpandingBuilder(RawBuilder):
    """The part of `Builder` that the portable operations rest on."""

    def _start(self) -> None:
        self._bodies = [Body("kernel")]
        self._epoch = 0
        """Counts the places at which a variable pointer may have changed."""
        self._descriptor: Value | None = None

    @property
    def descriptor(self) -> Value:
        """The descriptor of global memory, for `desc[...]`. The kernel's first instruction then loads it."""
        if self._descriptor is None:
            self.launch("descriptor")
            self._descriptor = self.ureg("descriptor", 2)
        return self._descriptor

    @contextmanager
    def guard(self, predicate: Value | Typed) -> Iterator[None]:
        """Guard every instruction of the body, and its loads, stores and assignments."""
        with super().guard(predicate), self._inside(Body("k.guard")):
            yield

    @contextmanager
    def loop(self, *, while_: Value | Typed) -> Iterator[Label]:
        """The body, then a branch back to its top if the predicate holds. So the body runs at least once."""
        body = Body("k.loop", repeats=True)
        with super().loop(while_=while_) as top, self._inside(body):
            yield top
        body.is_open = True

    @contextmanager
    def _inside(self, body: Body) -> Iterator[None]:
        before = names_in_reach() if body.repeats else {}
        self._epoch += body.repeats
        self._bodies.append(body)
        try:
            yield
            self._settle()
        finally:
            self._bodies.pop().is_open = False
        if before:
            refuse_rebound_names(before, body)

    def _note_use(self, value: Typed, made_in: Body) -> None:
        if not made_in.is_open:
            raise misuse(
                f"{value} was computed in the body of {made_in.name}, which has ended", MAKE_A_VARIABLE
            )
        for body in self._bodies:
            if body.repeats:
                body.read[hash(value)] = value

    def _new(self, kind: str, name: str) -> Number:
        raw = self.pred(name) if kind == PREDICATE else self.reg(name, *[2] * (words_of(kind) - 1))
        return self._number(raw, kind)

    def _number(self, raw: Value, kind: str, part: int = 0) -> Number:
        return Number(self, kind, raw, self._bodies[-1], part=part)  # type: ignore[arg-type]

    def _fixed(self, number: Number) -> Number:
        """The number as it is now, whatever is assigned to it later."""
        number.operand()
        return self._compute("copy", number) if number.is_variable else number

    def _emit(self, name: str, *arguments: Any, guard: Value | None = None) -> None:
        """Add the instructions of an operation, whose arguments are those of an instruction."""
        source = calling_line()
        operands: list[Operand] = []
        for each in arguments:
            argument = each.operand() if isinstance(each, Typed) else each
            for value in values_in(argument):
                self._require_own(value)
            if isinstance(argument, Label):
                self._use(argument, source)
            operands.append(argument if isinstance(argument, Reference) else as_operand(argument, None))
        mnemonic, *types = name.split(".")
        operation = Operation(mnemonic, tuple(types), tuple(operands), as_guard(guard))
        self._settle()
        with placed():
            try:
                lines = expand(operation, self._target, _KernelScratch(self))
            except InstructionError as error:
                raise InstructionError(
                    error.message, help=error.help
                ) from None  # its operands are not Python's
        for line in lines:
            if isinstance(line, str):
                self._pending += (line,)
            else:
                self._append(line, source)

    def _compute(self, name: str, *sources: Source, into: Number | None = None) -> Number:
        """The result of an operation on numbers of one type. A shift's count and a lane may be of another."""
        counted = name.startswith(("shift", "shuffle"))
        typed = {"select": sources[1:], "mad_wide": sources[:2]}.get(name, sources)
        kind = self._type_of(sources[:1] if counted else typed)
        if kind in WIDENED:
            raise misuse(
                f"{kind} is only stored, and has no arithmetic", f'convert it first: x.to("{WIDENED[kind]}")'
            )
        if name == "/" and not is_float(kind):
            raise misuse(f"`/` does not divide {kind}", 'write `//`, or convert with .to("f32")')
        name = "div" if name == "/" else name
        with placed():
            letters = operand_letters((name, kind))
        kinds = {"r": PREDICATE, "s": PREDICATE, "C": kind[0] + "64"}
        operands = [
            self._count(source)
            if letter == "e"
            else self._source(source, kinds.get(letter, kind), name in _WRAPPING)
            for letter, source in zip(letters[1:], sources, strict=True)
        ]
        if name in ("div", "rem", "floor_div", "mod") and isinstance(operands[1], int) and not operands[1]:
            raise misuse("this divides an integer by zero")
        result_type = {"p": PREDICATE, "D": kind[0] + "64"}.get(letters[0], kind)
        if into is None:
            result = self._new(result_type, name)
            self._emit(f"{name}.{kind}", result, *operands)
            return result
        self._emit(f"{name}.{kind}", into.changing(), *operands, guard=self._guard)
        return into

    def _type_of(self, sources: Sequence[Source]) -> str:
        """That of the first number or parameter. Python's numbers alone are f32, u32 or s32."""
        for source in sources:
            if isinstance(source, Number | Constant) and source.type in (PREDICATE, *SIZES):
                return source.type
            if isinstance(source, Value) and source.file in PREDICATES:
                return PREDICATE
        if untyped := [each for each in sources if not isinstance(each, Real)]:
            advice = 'give it one with k.typed(x, "u32")' if isinstance(untyped[0], Value | Constant) else ""
            raise misuse(f"{untyped[0]!r} has no type of number", advice)
        if all(isinstance(each, bool) for each in sources):
            return PREDICATE
        if not all(isinstance(each, Integral) for each in sources):
            return "f32"
        return "s32" if any(each < 0 for each in sources if isinstance(each, Real)) else "u32"  # type: ignore[operator]

    def _count(self, source: Source) -> Any:
        is_signed = isinstance(source, Number | Constant) and source.type == "s32"
        return self._source(source, "s32" if is_signed else "u32")

    def _source(self, source: Source, kind: str, wraps: bool = False) -> Any:
        """The argument of an instruction for a source, which must be of this type."""
        if (
            isinstance(source, Number | Constant)
            and source.type in (PREDICATE, *SIZES)
            and source.type != kind
        ):
            advice = "make a predicate by comparing" if kind == PREDICATE else f'convert it: x.to("{kind}")'
            if isinstance(source, Constant):
                advice = f'declare it as {kind}, or convert it: k.typed(x).to("{kind}")'
            raise misuse(f"this needs {kind}, and {source} is {source.type}", advice)
        if isinstance(source, Number):
            return source.operand()
        if isinstance(source, Value | Constant):
            if isinstance(source, Constant):
                fits = kind != PREDICATE and source.size == WORD * words_of(kind)
            else:
                fits = source.width == words_of(kind) and (source.file in PREDICATES) == (kind == PREDICATE)
            if not fits:
                advice = "`+` on a parameter counts bytes; for arithmetic, write k.typed(n) + 1"
                raise misuse(
                    f"{source} has not the size of {kind}", advice if isinstance(source, Constant) else ""
                )
            return source
        return _literal(source, kind, wraps)

    def _finish(self) -> Kernel:
        kernel = super()._finish()
        if self._descriptor is None:
            return kernel
        return with_descriptor_load(kernel, as_register(self._descriptor), self._target, _KernelScratch(self))


class _KernelScratch:
    def __init__(self, builder: ExpandingBuilder) -> None:
        self._builder = builder

    def new_register(self, name: str, file: RegisterFile, width: int) -> Register:
        return as_register(self._builder._declare(file, name, (width,) * (width > 1), None))

    def new_label(self, name: str) -> str:
        return self._builder._label_names.take(name)

    def global_descriptor(self) -> Register:
        return as_register(self._builder.descriptor)


def _literal(number: Any, kind: str, wraps: bool) -> Any:
    if kind == PREDICATE and isinstance(number, bool):
        return PT if number else ~PT
    if (
        kind == PREDICATE
        or isinstance(number, bool)
        or not isinstance(number, Real if is_float(kind) else Integral)
    ):
        raise misuse(f"this needs {kind}, and {number!r} is not that")
    if is_float(kind):
        return _NANS[kind] if math.isnan(number) else float(number)
    whole = int(cast(SupportsInt, number))
    half = 1 << 8 * SIZES[kind] - 1
    lowest, beyond = (-half, 2 * half) if wraps else (-half, half) if kind[0] == "s" else (0, 2 * half)
    if not lowest <= whole < beyond:
        raise misuse(f"{number} does not fit in {kind}")
    return whole
