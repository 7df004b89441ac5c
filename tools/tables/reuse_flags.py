"""Keeps one reuse flag for each operand. On sm_70 nvdisasm prints `.reuse` for either of two.

The flags belong to different ports, so the wrong one would keep another register than the text says. Wherever
ptxas sets one on sm_70, it is the only one that the same instruction has on sm_75.
"""

from __future__ import annotations

from dataclasses import replace

from sassmith.isa.form import Form
from sassmith.isa.slot import Slot
from sassmith.isa.word import VOLTA_WORDS
from sassmith.targets import load_target

_UNAMBIGUOUS = "sm_75"


def with_one_reuse_flag(form: Form) -> Form:
    if form.format is not VOLTA_WORDS:
        return form
    slots = (
        _narrowed(slot, _flag_on_turing(form, slot))
        if VOLTA_WORDS.reuse_flags(slot.pattern_mask).bit_count() > 1
        else slot
        for slot in form.slots
    )
    return replace(form, slots=tuple(slots))


def _flag_on_turing(form: Form, slot: Slot) -> int:
    """0 if sm_75 has no such operand, which then gets no flag at all."""
    flags = {
        VOLTA_WORDS.reuse_flags(other.pattern_mask)
        for alike in load_target(_UNAMBIGUOUS).table.forms(form.mnemonic)
        if not (alike.default ^ form.default) & VOLTA_WORDS.opcode_mask
        for other in alike.slots
        if other.fields == slot.fields
    }
    return max(flags, default=0)


def _narrowed(slot: Slot, flag: int) -> Slot:
    patterns = {
        code: each for code, each in slot.patterns.items() if VOLTA_WORDS.reuse_flags(code) in (0, flag)
    }
    return replace(slot, patterns=patterns)
