"""Finds out whether a kernel's stack frame is private, so that its slots are values like any other."""

from __future__ import annotations

from sassmith.checks.equivalence.copies import WORD_MASK
from sassmith.checks.equivalence.execution import Execution, slot_words
from sassmith.checks.equivalence.values import Kind, Value
from sassmith.isa.operands import ZERO, Integer, Memory, Operand, Register

STACK_TOP = ("bank", 0, None, 0x28)
"""The constant from which every kernel takes its stack pointer."""
_SLOT_MODIFIERS = frozenset({"64", "128", "LU"})
_Offsets = dict[Value, int | None]
"""The values made from the stack pointer, and how far from the top each points, if that is known."""


def private_slots(execution: Execution, top: Value | None) -> dict[int, int] | None:
    """By position, the offset that each LDL and STL accesses; None if anything else could reach the frame."""
    kernel = execution.graph.kernel
    if not kernel.entry:
        return None
    offsets = _offsets(execution.values, top)
    slots: dict[int, int] = {}
    for value in execution.values:
        step = value.step
        if step is None or value.position is None or (value in offsets and _added(value) is not None):
            continue
        if any(map(_is_stack_top, step.operation.operands)):
            return None
        uses = value.arguments
        if step.operation.mnemonic in ("LDL", "STL"):
            offset = _slot(value, offsets)
            if offset is None or not -kernel.stack <= offset <= -4 * slot_words(step) or offset % 4:
                return None
            if slots.setdefault(value.position, offset) != offset:
                return None
            uses = uses[1:]
        if step.operation.mnemonic in (
            "CCTLL",
            "GETLMEMBASE",
            "SETLMEMBASE",
        ) or not offsets.keys().isdisjoint(uses):
            return None
    return slots


def _is_stack_top(operand: Operand) -> bool:
    return isinstance(operand, Memory) and ("bank", operand.selector, None, operand.offset) == STACK_TOP


def _slot(access: Value, offsets: _Offsets) -> int | None:
    assert access.step is not None
    operation = access.step.operation
    address = operation.operands[operation.mnemonic == "LDL"]
    if (
        not _SLOT_MODIFIERS.issuperset(operation.modifiers)
        or len(operation.operands) != 2
        or operation.hidden
    ):
        return None
    if (
        not isinstance(address, Memory)
        or not isinstance(address.offset, int)
        or address.uniform
        or address.selector
    ):
        return None
    base = offsets.get(access.arguments[0]) if address.base and address.base.index != ZERO else None
    return None if base is None else base + address.offset


def _offsets(values: list[Value], top: Value | None) -> _Offsets:
    offsets: _Offsets = {top: 0} if top else {}
    # The first round follows the stack pointer round loops and calls; the second finds what else joins it.
    for strict in (False, True):
        changed = True
        while changed:
            changed = False
            for value in values:
                if value.same is not value or offsets.keys().isdisjoint(value.arguments):
                    continue
                if value.step is None:
                    arms = value.arguments[value.kind is Kind.CHOICE :]
                    found = {offsets.get(arm) for arm in arms if strict or arm in offsets}
                    offset = found.pop() if len(found) == 1 and value.kind is not Kind.PART else None
                elif (added := _added(value)) is not None:
                    base = offsets[value.arguments[0]]
                    offset = None if base is None else base + added
                else:
                    continue
                if value in offsets and offsets[value] != offset:
                    offset = None
                if offsets.get(value, "absent") != offset:
                    offsets[value] = offset
                    changed = True
    return offsets


def _added(value: Value) -> int | None:
    """The number that `IADD3 R1, R1, -0x28, RZ` or `VIADD R1, R1, 0xffffffd8` adds."""
    assert value.step is not None
    operation = value.step.operation
    if operation.mnemonic not in ("IADD3", "VIADD") or operation.modifiers or operation.hidden:
        return None
    if len(value.arguments) != 1 or len(value.step.writes) != 1:
        return None
    total = 0
    for operand in operation.operands[1:]:
        if not isinstance(operand, Register | Integer) or operand.style.sign or operand.style.suffix:
            return None
        total += operand.value if isinstance(operand, Integer) else 0
    return (total + (1 << 31) & WORD_MASK) - (1 << 31)
