"""Numbers and pointers: registers with a type, on which Python's operators add portable operations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from sassmith.builder.bodies import MAKE_A_VARIABLE, Body
from sassmith.builder.memory import WORD, Constant
from sassmith.builder.source import misuse
from sassmith.builder.values import Typed, Value
from sassmith.program.kernel import TYPE_BYTES

if TYPE_CHECKING:
    from sassmith.builder.accesses import MemoryBuilder

PREDICATE = "pred"
SIZES = {name: size for name, size in TYPE_BYTES.items() if name[0] != "b"} | {"bf16": 2}
"""The bytes of each type of number."""
WIDENED = {"u8": "u32", "u16": "u32", "s8": "s32", "s16": "s32", "f16": "f32", "bf16": "f32"}
"""The types that are only stored, with the one in which each is computed."""


def is_float(kind: str) -> bool:
    return "f" in kind


def words_of(kind: str) -> int:
    return 2 if SIZES.get(kind) == 2 * WORD else 1


def known_type(kind: object) -> str:
    if not isinstance(kind, str) or kind not in SIZES:
        raise misuse(f"there is no type {kind!r}", f"the types are {', '.join(SIZES)}")
    return kind


def _operators(name: str) -> tuple[Callable[..., Number], Callable[..., Number], Callable[..., Number]]:
    """The methods for `x + y`, for `y + x` and for `x += y`."""

    def forward(self: Number, other: Source) -> Number:
        return NotImplemented if isinstance(other, Pointer) else self.builder._compute(name, self, other)

    def reflected(self: Number, other: Source) -> Number:
        return self.builder._compute(name, other, self)

    def in_place(self: Number, other: Source) -> Number:
        return self.builder._compute(name, self, other, into=self)

    return forward, reflected, in_place


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Number(Typed):
    """One value for each thread: an integer, a floating-point number or a predicate."""

    builder: MemoryBuilder
    type: str
    raw: Value
    """Its registers, which take signs and selectors and make addresses with no instruction."""
    body: Body
    is_variable: bool = False
    part: int = 0
    """Which byte or half of the register holds a narrow number."""

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("sub")
    __mul__, __rmul__, __imul__ = _operators("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operators("/")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_div")
    __mod__, __rmod__, __imod__ = _operators("mod")
    __and__, __rand__, __iand__ = _operators("and")
    __or__, __ror__, __ior__ = _operators("or")
    __xor__, __rxor__, __ixor__ = _operators("xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("shift_left")
    __rshift__, __rrshift__, __irshift__ = _operators("shift_right")
    __lt__, __le__, __gt__, __ge__ = (_operators(name)[0] for name in ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = (_operators(name)[0] for name in ("eq", "ne"))  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Number:
        return self.builder._compute("neg", self)

    def __abs__(self) -> Number:
        return self.builder._compute("abs", self)

    def __invert__(self) -> Number:
        if self.type == PREDICATE and not self.is_variable:
            return replace(self, raw=~self.operand())
        return self.builder._compute("not", self)

    def __bool__(self) -> bool:
        raise misuse(
            f"{self} has no value until the kernel runs, so Python cannot test it",
            "write `with k.if_(p):`, k.select(p, a, b) or k.max(a, b), and `&` and `|` for `and` and `or`",
        )

    def __repr__(self) -> str:
        return f"<{self.type} {self.raw}>"

    def operand(self) -> Value:
        self.builder._note_use(self, self.body)
        return self.raw

    def to(self, type: str) -> Number:
        """The value in another type, rounded to nearest; from floating point to an integer, towards zero."""
        return self.builder._convert(self, known_type(type))

    def view(self, type: str) -> Number:
        """The same bits, as a type of the same size."""
        if SIZES[known_type(type)] != SIZES.get(self.type):
            raise misuse(f"{self} has not the size of {type}", f'to convert its value, write .to("{type}")')
        return replace(self.builder._fixed(self), type=type)

    def changing(self) -> Self:
        """Itself, provided that it may be assigned to."""
        if not self.is_variable:
            raise misuse(
                f"{self} is not a variable, so it cannot change", f"write x = x + y, or {MAKE_A_VARIABLE}"
            )
        return self


Source = Number | Value | Constant | int | float | bool
"""What an operation takes. Registers and Python's numbers get the type of the other operands."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Pointer(Typed):
    """An address of elements of one type. `+` counts elements, with no instruction for a Python number."""

    builder: MemoryBuilder
    type: str
    space: str
    """It is "global" or "shared"."""
    base: Number | None
    offset: int = 0
    """The bytes that are added to the base."""
    epoch: int | None = None
    """If it rests on the registers of a variable, the builder's count of what may have changed them."""

    __iter__ = None

    def __add__(self, elements: Source) -> Pointer:
        if isinstance(elements, Integral):
            return replace(self._derived(), offset=self.offset + int(elements) * SIZES[self.type])
        return replace(self, base=self.builder._advanced(self, elements), epoch=None)

    __radd__ = __add__

    def __sub__(self, elements: Source) -> Pointer:
        if isinstance(elements, Integral):
            return self + -int(elements)
        return self + -self.builder._index(elements).to("s64" if self.space == "global" else "s32")

    def __iadd__(self, elements: Source) -> Pointer:
        self.builder._advanced(self, elements, into=self.changing())
        return self

    def __isub__(self, elements: Source) -> Pointer:
        self.builder.assign(self, self - elements)
        return self

    def __getitem__(self, index: Source) -> Number:
        # Nothing else has the register, so `x[i] += 1` may change it.
        return replace(self.builder.load(self + index), is_variable=self.type not in WIDENED)

    def __setitem__(self, index: Source, value: Source) -> None:
        self.builder.store(self + index, value)

    def __eq__(self, other: object) -> bool:
        raise misuse("pointers are not compared", "compare their .address, or indices")

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<pointer to {self.space} {self.type}>"

    @property
    def address(self) -> Number:
        """The address as a number: u64 in global memory, and u32 in shared."""
        return self.builder._address(self)

    def view(self, type: str) -> Pointer:
        """A pointer to the same place, with elements of another type."""
        return replace(self._derived(), type=known_type(type))

    def operand(self) -> Any:
        return self.builder._memory_operand(self)

    def changing(self) -> Number:
        """Its base, provided that it may be assigned to."""
        if self.base is None or not self.base.is_variable or self.epoch is not None:
            raise misuse(
                f"{self} is not a variable, so it cannot change", f"write x = x + y, or {MAKE_A_VARIABLE}"
            )
        self.builder._epoch += 1
        return self.base

    def _derived(self) -> Pointer:
        self.builder._base(self)
        is_on_variable = self.base is not None and self.base.is_variable
        return replace(self, epoch=self.builder._epoch) if is_on_variable else self
