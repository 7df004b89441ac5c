"""Atomic operations and reductions in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sassmith.isa.operands import ZERO, Operand, Register, RegisterFile, Style
from sassmith.isa.operation import Operation
from sassmith.semantics.binding import Bound, bind
from sassmith.semantics.entry import Evaluate, define
from sassmith.semantics.memory import bind_address
from sassmith.semantics.properties import Space
from sassmith.semantics.state import Order, Warps
from sassmith.semantics.values import Lanes, Unmodelled, constant, words

Change = Callable[..., Lanes]
_INTEGER_SIZES = {"": 4, "32": 4, "S32": 4, "64": 8, "U64": 8, "S64": 8, "128": 16}
_FLOAT_TYPES: dict[str, tuple[str, int, int] | None] = {
    "": None,
    "F64": ("F64", 8, 1),
    **{f"F32{suffix}": ("F32", 4, count) for suffix, count in (("", 1), ("x2", 2), ("x4", 4))},
    **{f"{name}x{2 * count}": (name, 4, count) for name in ("F16", "BF16") for count in (1, 2, 4)},
}
"""The type of the elements, the bytes that are updated as one, and how many such parts there are."""
_FLOAT_OPERATIONS = {
    ("ADD", "F32"): "FADD",
    ("ADD", "F64"): "DADD",
    ("ADD", "F16"): "HADD2",
    ("ADD", "BF16"): "HADD2.BF16_V2",
    **{(extreme, "F16"): "HMNMX2" for extreme in ("MIN", "MAX")},
    **{(extreme, "BF16"): "HMNMX2.BF16_V2" for extreme in ("MIN", "MAX")},
}


def _arrive(old: Lanes) -> Lanes:
    """An arrival at an mbarrier of sm_80. The last one flips the phase and restores the count."""
    word = old + (1 << 32)
    return np.where(word >> 32 & 0x7FFFFFFF, word, word | word << 32 | 1 << 62)


def _swap_if_equal(old: Lanes, expected: Lanes, value: Lanes) -> Lanes:
    return np.where(old == expected, value, old)


_CHANGES: dict[str, Change] = {
    "ADD": np.add,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "POPC": np.add,
    "INC": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "DEC": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "EXCH": lambda old, value: value,
    "CAS": _swap_if_equal,
    "CAST": _swap_if_equal,
    "ARRIVE": _arrive,
}
_SIGNALS = ("EXCH", "CAS", "CAST", "ARRIVE")


def bind_change(op: Bound, kind: str) -> tuple[Change, int, int]:
    """Accounts for the type of an atomic operation such as ADD.

    It returns the change for `Warps.update`, the bytes that are updated as one, and the number of such parts.
    """
    if floats := op.choice(_FLOAT_TYPES):
        op.flag("RN", "FTZ")
        return change_for(kind, floats[0], flushes=floats[0] == "F32"), floats[1], floats[2]
    size, sign = op.choice(_INTEGER_SIZES), "S" if {"S32", "S64"} & {*op.operation.modifiers} else "U"
    return change_for(kind, f"{sign}{8 * size}"), size, 1


def change_for(kind: str, element: str, *, flushes: bool = False) -> Change:
    """The change that an operation such as ADD makes to elements such as S32. Halves come in pairs."""
    if (kind, element) == ("ADD", "F64"):
        return _passing_nans(_float_change(kind, element, flushes))
    if element[0] not in "US":
        return _float_change(kind, element, flushes)
    change, signed = _CHANGES[kind], f"int{element[1:]}"
    if kind in ("MIN", "MAX") and element[0] == "S":
        return lambda old, value: change(old.view(signed), value.view(signed)).view(old.dtype)
    return change


def _passing_nans(add: Change) -> Change:
    """Unlike DADD, an FP64 sum in memory leaves a signalling NaN as it is. The operand's comes first."""

    def change(old: Lanes, value: Lanes) -> Lanes:
        total = np.where(np.isnan(old.view(np.float64)), old, add(old, value))
        return np.where(np.isnan(value.view(np.float64)), value, total)

    return change


def _float_change(kind: str, element: str, flushes: bool) -> Change:
    """The arithmetic is that of the instruction which does the same in registers."""
    if (kind, element) not in _FLOAT_OPERATIONS:
        raise Unmodelled(f"an atomic {kind} is not modelled on {element}")
    mnemonic, *modifiers = _FLOAT_OPERATIONS[kind, element].split(".") + ["FTZ"] * flushes
    operands: list[Operand] = [Register(RegisterFile.GENERAL, index) for index in (0, 2, 4)]
    if kind != "ADD":
        operands.append(Register(RegisterFile.PREDICATE, ZERO, Style("!" * (kind == "MAX"))))
    twin = bind(Operation(mnemonic, tuple(modifiers), tuple(operands)), "sm_90")
    names = {position: name for name, position in twin.positions.items()}
    return lambda old, value: twin.apply(**{names[1]: old[None], names[2]: value[None]})[names[0]][0]


def as_one(parts: Sequence[Lanes]) -> Lanes:
    """Words as the one value that they make in memory."""
    if len(parts) == 1:
        return parts[0]
    return np.stack(np.broadcast_arrays(*parts), -1).view("u8" if len(parts) == 2 else "V16")[..., 0]


def _as_words(value: Lanes) -> list[Lanes]:
    return list(np.moveaxis(np.ascontiguousarray(value)[..., None].view(np.uint32), -1, 0))


def _bind_update(op: Bound) -> Evaluate:
    space, place = bind_address(op)
    kind = op.choice({name: name for name in _CHANGES})
    if kind in ("POPC", "CAST"):
        op.choice({"INC" if kind == "POPC" else "SPIN": None})
    change, size, parts = bind_change(op, kind)
    width, order = size // 4, Order.SIGNAL if kind in _SIGNALS else Order.ATOMIC
    op.retype(**dict.fromkeys(("d", "a", "b"), words(width * parts)))
    # Where the compiler asks whether the operation was done, it has other code for shared and local memory.
    only_global = space is Space.GENERIC and op.uses("done") and kind != "CAST"

    def evaluate(warps: Warps, address: Lanes, a: Sequence[Lanes] | None, b: Sequence[Lanes] | None) -> Any:
        done = warps.is_in(Space.GLOBAL, address) if only_global else constant(True, bool)
        where = warps.active & done if only_global else None
        sources = [[constant(1)]] if kind == "POPC" else [each for each in (a, b) if each is not None]
        found: list[Lanes] = []
        for part in range(parts):
            operands = [as_one(each[part * width : (part + 1) * width]) for each in sources]
            old = warps.update(
                space, place(warps, address) + part * size, size, change, operands, where, order
            )
            found += _as_words(old)
        if order is Order.SIGNAL:
            warps.pause()
        if kind == "CAST":
            done = old == operands[0]
            found = [done.astype(np.uint32), constant(0)][:width]
        return (done, found) if op.results else None

    return evaluate


@define("ATOM ATOMG ATOMS")
def _atomic(op: Bound) -> Evaluate:
    """d = the memory at the address, which is combined with a at once. The space is generic, G or S.

    .CAS stores b if it finds a, and .CAST.SPIN gives 1 in d if it did so. .INC counts from 0 to a and starts
    again, and .DEC the other way. .POPC.INC adds 1. .ARRIVE arrives at an mbarrier.
    """
    return _bind_update(op)


@define("RED REDG")
def _reduce(op: Bound) -> Evaluate:
    """Combines the global memory at the address with a, as ATOMG does, but gives no result."""
    return _bind_update(op)
