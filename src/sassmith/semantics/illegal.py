"""The instructions that have an encoding, which nvdisasm prints, and that crash a kernel as illegal.

Each rule from Volta on was found on an H200, and `python -m tools.semantics gpu` tries it with each opcode
that it names. The one for the targets before Volta is as Mesa's NAK reports it.
"""

from __future__ import annotations

from collections.abc import Callable

from sassmith.isa.operands import PLAIN, Style
from sassmith.isa.operation import Operation
from sassmith.semantics.operations import operand_named
from sassmith.targets import Target


def why_illegal(operation: Operation, target: Target) -> str | None:
    """What the GPU refuses in the instruction, or None if no rule speaks against it."""
    if target.is_pre_volta:
        is_left_and_high = operation.mnemonic == "SHF" and {"L", "HI"} <= {*operation.modifiers}
        return (
            "a shift to the left takes no .HI, and always gives the upper word" if is_left_and_high else None
        )
    rule = _RULES.get(operation.mnemonic)
    return rule(operation, target) if rule else None


def _style(operation: Operation, name: str) -> Style:
    return getattr(operand_named(operation, name), "style", PLAIN)


def _sum(operation: Operation, target: Target) -> str | None:
    if _style(operation, "a").sign and _style(operation, "b").sign:
        return "only one of the first two sources may have - or ~"
    return None


def _extremum(operation: Operation, target: Target) -> str | None:
    if "RELU" in operation.modifiers and any(each[0] == "U" for each in operation.modifiers):
        return ".RELU is for signed numbers"
    return None


def _halves(operation: Operation, target: Target) -> str | None:
    if "BF16_V2" in operation.modifiers:
        for modifier in operation.modifiers:
            if modifier in ("FTZ", "FMZ", "SAT"):
                return f".{modifier} is not for BF16"
    if not target.halves_take_fp32 and any(_style(operation, name).suffix == ".F32" for name in "abc"):
        return "a source cannot be .F32"
    return None


def _sum_of_halves(operation: Operation, target: Target) -> str | None:
    if "F32" in operation.modifiers and not target.halves_take_fp32 and not _style(operation, "a").sign:
        return "with .F32 the first source must be -RZ"
    return _halves(operation, target)


def _fused_halves(operation: Operation, target: Target) -> str | None:
    if "F32" in operation.modifiers and not target.halves_take_fp32:
        return "the result cannot be .F32"
    return _halves(operation, target)


def _conversion(operation: Operation, target: Target) -> str | None:
    return "it cannot convert FP16 to FP16" if operation.modifiers.count("F16") == 2 else None


_RULES: dict[str, Callable[[Operation, Target], str | None]] = {
    **dict.fromkeys(("IADD3", "UIADD3", "LEA", "ULEA"), _sum),
    **dict.fromkeys(("VIMNMX", "VIMNMX3", "VIADDMNMX"), _extremum),
    **dict.fromkeys(("HMUL2", "HMNMX2", "VHMNMX", "HSET2", "HSETP2"), _halves),
    "HADD2": _sum_of_halves,
    "HFMA2": _fused_halves,
    "F2FP": _conversion,
}
