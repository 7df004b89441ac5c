"""What an instruction computes, for its reference: its entry's operands, real examples, and fragments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from pathlib import Path

import numpy as np

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import ZERO, Register
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import parse_operation
from sassmith.semantics import ARITHMETIC, Transfer, properties_of
from sassmith.semantics.binding import Bound, bind
from sassmith.semantics.entry import Entry
from sassmith.semantics.matrix import fragments
from sassmith.semantics.matrix.product import read_shape
from sassmith.semantics.operands import immediate_bits
from sassmith.semantics.signatures import OperandKind
from sassmith.semantics.values import LANES, TYPES, Float, Lanes, TupleType, Unmodelled, ValueType
from sassmith.targets import load_target

EXAMPLES = Path(__file__).with_name("assets") / "examples.txt"
_MOST_EXAMPLES = 3
_MOST_FRAGMENTS = 8
_INTEGERS = (0x12345, 7, 0x100, 3)
_FLOATS = (1.5, -2.25, 10.0, 0.5)
_HALVES = (0x40003E00, 0xC4004200, 0x38004500, 0x3C003C00)
_TRANSFERS = {
    Transfer.BRANCH: "branches",
    Transfer.INDIRECT_BRANCH: "branches to a computed address",
    Transfer.POP: "goes where the stack says",
    Transfer.CALL: "calls",
    Transfer.RETURN: "returns",
    Transfer.EXIT: "ends threads",
}
Rows = list[tuple[str, ...]]


def is_legal(operation: Operation, target: str) -> bool:
    """Whether the target has a form for the operation."""
    try:
        load_target(target).table.form_of(operation)
    except InstructionError:
        return False
    return True


def signatures_of(mnemonic: str, entry: Entry) -> Iterator[str]:
    """Each list of operands, by the names that the description uses, and which of them are written."""
    for roles in entry.signatures:
        names = ", ".join(f"[{role.name}]" if role.is_optional else role.name for role in roles)
        results = [role.name for role in roles if role.is_result]
        yield f"{mnemonic} {names}".rstrip() + (f"  // writes {_listed(results)}" if results else "")


def effects_of(mnemonic: str) -> str:
    """Sentences on what else the opcode does, and on which sources commute."""
    does = properties_of(Operation(mnemonic))
    facts = {
        "reads memory": does.reads_memory,
        "writes memory": does.writes_memory,
        "involves other lanes": does.is_cross_lane,
        "orders the accesses around it": does.orders_memory or does.is_atomic,
        "goes on after it has issued": does.is_asynchronous,
        "uses other state of the machine": does.is_volatile,
    }
    facts["pushes an entry on the warp's stack"] = does.pushes is not None
    effects = [text for text, holds in facts.items() if holds]
    effects += [_TRANSFERS[does.transfer]] if does.transfer in _TRANSFERS else []
    text = f"It {_listed(effects)}." if effects else "It has no other effect."
    return f"{text} {_listed(list(does.commutes))} may trade places." if does.commutes else text


def examples_of(mnemonic: str, modifiers: Set[str], target: str) -> list[Operation]:
    """Instructions that ptxas has emitted and that the target has, with these modifiers if there are any."""
    lines = EXAMPLES.read_text(encoding="utf-8").splitlines()
    found = [parse_operation(line) for line in lines if mnemonic in line]
    found = [each for each in found if each.mnemonic == mnemonic and is_legal(each, target)]
    narrowed = [each for each in found if modifiers <= set(each.name.upper().split("."))]
    return (narrowed or found)[:_MOST_EXAMPLES]


def explain_example(operation: Operation, target: str) -> Iterator[str]:
    """The instruction, then which operand is which, and what it makes of some values."""
    yield str(operation)
    try:
        bound = bind(operation, target)
    except Unmodelled:
        return
    by_type = defaultdict(list)
    for name, position in bound.positions.items():
        by_type[_type_of(bound, name)].append(f"{name} is {operation.operands[position]}")
    for type, named in by_type.items():
        yield f"// {', '.join(named)}{f' ({type})' if type else ''}"
    if bound.is_lanewise and bound.properties.effect is ARITHMETIC:
        yield from _worked(bound)


def _type_of(bound: Bound, name: str) -> str:
    type = bound.types[name]
    if isinstance(type, TupleType):
        return f"{type.registers} registers" * (type.registers > 1)
    return type.name * (type.kind is OperandKind.DATA)


def _worked(bound: Bound) -> Iterator[str]:
    """What the entry's own evaluation makes of sample values in the registers and constants."""
    given: dict[str, str] = {}
    sources, samples = {}, dict[str, Lanes]()
    for name in bound.sources:
        operand, type = bound.operands[name], bound.types[name]
        if isinstance(type, TupleType) or type.kind not in (OperandKind.DATA, OperandKind.PREDICATE):
            return
        if immediate_bits(operand, type) is None:
            place = operand.name if isinstance(operand, Register) else str(operand).strip("-~|")
            sources[name] = samples.setdefault(place, _sample(type, len(samples) % len(_INTEGERS)))
            given.setdefault(place, _shown(sources[name], type))
    with np.errstate(all="ignore"):
        results = bound.apply(**sources)
    found = [
        f"{bound.operands[name]} = {_shown(bits, bound.types[name])}"
        for name, bits in results.items()
        if not isinstance(bound.types[name], TupleType)
    ]
    inputs = [f"{place} = {value}" for place, value in given.items()]
    if inputs and found:
        yield f"// {', '.join(inputs)} gives {', '.join(found)}"


def _sample(type: ValueType, number: int) -> Lanes:
    if type.kind is OperandKind.PREDICATE:
        return np.array([[True]])
    size = 4 * type.registers
    if isinstance(type, Float):
        return np.array([[_FLOATS[number]]], f"f{size}").view(f"u{size}")
    return np.array([[(_INTEGERS if type in TYPES.values() else _HALVES)[number]]], f"u{size}")


def _shown(bits: Lanes, type: ValueType) -> str:
    if type.kind is OperandKind.PREDICATE:
        return str(bits.item()).lower()
    return str(bits.view(f"f{bits.itemsize}").flat[0]) if isinstance(type, Float) else hex(bits.item())


def fragment_rows(operation: Operation, target: str) -> Rows:
    """Which elements each register of a matrix product holds; nothing for another instruction."""
    try:
        bound = bind(operation, target)
        shape = read_shape(operation)
    except Unmodelled:
        return []
    count_a, count_b, count_d = shape.registers
    layouts: dict[str, tuple[int, int, Callable[[Lanes], Lanes]]] = {
        "a": (count_a, shape.a.bits, lambda words: fragments.matrix_a(words, shape.a, shape.rows)),
        "b": (count_b, shape.b.bits, lambda words: fragments.matrix_b(words, shape.b)),
        "d": (count_d, shape.d.bits, lambda words: fragments.matrix_c(words, shape.d, shape.rows)),
    }
    rows: Rows = [("matrix", "register", "rows", "columns")]
    for name, (count, bits, layout) in layouts.items():
        operand, matrix = bound.operands.get(name), "C, D" if name == "d" else name.upper()
        if isinstance(operand, Register) and operand.index != ZERO:
            for offset in range(0, min(count, _MOST_FRAGMENTS), -(-bits // 32)):
                rows.append((matrix, f"R{operand.index + offset}", *_held(layout, count, offset)))
            rows += [(matrix, "and so on", "", "")] * (count > _MOST_FRAGMENTS)
    return rows


def _held(layout: Callable[[Lanes], Lanes], count: int, register: int) -> Iterator[str]:
    """The rows and the columns in a register, found by filling it in three lanes of three warps."""
    words = np.zeros((count, 3, LANES), np.uint32)
    words[register, [0, 1, 2], [0, 1, 4]] = 0xFFFFFFFF
    matrices = layout(words)
    first, next_t, next_g = (np.argwhere(matrices[..., warp]) for warp in range(3))
    for axis in range(2):
        low, high = first[0, axis], first[-1, axis]
        step, variable = max((next_t[0, axis] - low, "t"), (next_g[0, axis] - low, "g"))
        term = f"{step if step > 1 else ''}{variable}"
        yield " to ".join(f"{term} + {each}" if each else term for each in dict.fromkeys((low, high)))


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
