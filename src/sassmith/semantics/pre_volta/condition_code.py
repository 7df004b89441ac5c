"""The condition code, as a source and as a result of an evaluation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from sassmith.isa.operands import Register, RegisterFile
from sassmith.semantics.binding import FLAGS, Bound
from sassmith.semantics.entry import Evaluate
from sassmith.semantics.values import Lanes, Unmodelled, constant

CONDITION_CODE = Register(RegisterFile.CONDITION, 0)
ZERO_FLAG, SIGN, CARRY, OVERFLOW = 1, 2, 4, 8
"""The bits of the condition code, as P2R stores them."""

_TESTS: dict[str, Callable[[bool, bool, bool, bool], bool]] = {
    "F": lambda z, s, c, o: False,
    "T": lambda z, s, c, o: True,
    "LT": lambda z, s, c, o: (s and not z) != o,
    "EQ": lambda z, s, c, o: z and not s,
    "LE": lambda z, s, c, o: s != (z or o),
    "GT": lambda z, s, c, o: s == o and not z,
    "NE": lambda z, s, c, o: not z,
    "GE": lambda z, s, c, o: s == o,
    "NUM": lambda z, s, c, o: not (z and s),
    "NAN": lambda z, s, c, o: z and s,
    "LTU": lambda z, s, c, o: s != o,
    "EQU": lambda z, s, c, o: z,
    "LEU": lambda z, s, c, o: s != o or z,
    "GTU": lambda z, s, c, o: s == (z or o),
    "NEU": lambda z, s, c, o: s or not z,
    "GEU": lambda z, s, c, o: (z or not s) != o,
    "OFF": lambda z, s, c, o: not o,
    "OFT": lambda z, s, c, o: o,
    "SFF": lambda z, s, c, o: not s,
    "SFT": lambda z, s, c, o: s,
    "LO": lambda z, s, c, o: not c,
    "HS": lambda z, s, c, o: c,
    "LS": lambda z, s, c, o: z or not c,
    "HI": lambda z, s, c, o: c and not z,
}
TESTS = {
    name: np.array([test(*(bool(flags >> bit & 1) for bit in range(4))) for flags in range(16)])
    for name, test in _TESTS.items()
}
"""Whether each test holds, by the value of the condition code. Zero and sign together stand for a NaN."""


def reads_flags(op: Bound, *modifiers: str) -> bool:
    """Whether the instruction has one of these modifiers, and so gets the condition code as `flags`."""
    if found := op.flag(*modifiers):
        op.imply(FLAGS, CONDITION_CODE)
    return found


def sets_flags(op: Bound) -> bool:
    """Whether d is written with `.CC`. The evaluation then gives the condition code as its last result."""
    d = op.operands["d"]
    if not isinstance(d, Register) or d.style.suffix != ".CC":
        return False
    op.operands["d"] = replace(d, style=replace(d.style, suffix=""))
    op.imply("new_flags", CONDITION_CODE, is_result=True)
    return True


def flags_of(word: Lanes) -> Lanes:
    """The zero and sign flags of a result."""
    bits = word.view(np.uint32)
    flags: Lanes = bits >> 30 & SIGN | (bits == 0)
    return flags


def with_flags(op: Bound, evaluate: Evaluate) -> Evaluate:
    """The evaluation, which under `.CC` also sets the zero and sign flags by d and clears the others."""
    if not sets_flags(op):
        return evaluate

    @wraps(evaluate)
    def with_them(*sources: Any) -> Any:
        found = evaluate(*sources)
        results = found if isinstance(found, tuple) else (found,)
        return *results, flags_of(results[-1])

    return with_them


def tester(op: Bound, name: str) -> Callable[[Lanes | None], Lanes]:
    """The function from `flags` to whether the test of this name holds."""
    if name not in TESTS:
        raise Unmodelled(f"{op.operation.mnemonic} is not modelled with the test {name}")
    if name in ("T", "F"):
        return lambda flags: constant(name == "T", np.bool_)
    op.imply(FLAGS, CONDITION_CODE)
    return TESTS[name].take  # type: ignore[return-value]
