"""Keeps a register that follows another within its file, which `ATOM.CAS.64 R0, [R2], R254, R256` is not.

Too few words break this rule for the learner to meet one.
"""

from __future__ import annotations

from dataclasses import replace

from sassmith.isa.form import Exclusion, Form
from sassmith.isa.operands import ZERO
from sassmith.isa.operation import codes_of
from sassmith.isa.word import KEPLER_WORDS, VOLTA_WORDS


def without_overflow(form: Form) -> Form:
    if form.format is VOLTA_WORDS:
        return form
    # Where the follower has RZ's number, nvdisasm prints RZ on Kepler and `???255` on the others.
    zero = (ZERO,) if form.format is KEPLER_WORDS else ()
    added = (
        Exclusion(
            field.mask,
            frozenset(
                code for code in codes_of(field.mask) if field.read(code) not in (*field.numbers, *zero)
            ),
        )
        for slot in form.slots
        for field in slot.fields
        if field.has_zero and field.bias > 0
    )
    return replace(form, exclusions=(*form.exclusions, *(each for each in added if each.codes)))
