"""Reads an instruction whose letters are not in nvdisasm's case, such as `ldg.e r0, desc[ur4][r2.64]`."""

from __future__ import annotations

import re
from collections.abc import Collection

from sassmith.isa.reference import REFERENCE

_SMALL = ("reuse", "bits", "c", "cx", "desc", "gdesc", "idesc", "tmem", "gsb0", "param")
_MIXED = ("negA", "negB", "tnspA", "tnspB", "Rpc", "SR_CgaSize", "SR_TMemSz")
_MIXED_REGISTERS = ("SR_CgaCtaId", "SR_CirQueueIncrMinusOne", "SR_CTARegPoolSz", "SR_GpcLocalCgaId")
_SPELLINGS = {word.lower(): word for word in (*_SMALL, *_MIXED, *_MIXED_REGISTERS)}
_SPACES = ("c", "cx", "desc", "gdesc", "idesc", "tmem", "param")

UNUSUAL = re.compile(
    r"\b(?:(?!reuse\b|g?desc\[|cx?\[[^]]{0,9}\] ?\[)[a-z_]|[1-9]\d*[a-z]+\b|[1-9]\d*X\d|[A-Z]\w*\dX\d"
    r"|(?:LD|ST)TM|UTCCP|\d+B\b"
    rf"|(?:{'|'.join(word.upper() for word in _SPELLINGS)})\b)"
)
"""This pattern matches every instruction that has a name or that `in_usual_case` changes, and few others."""

_WORD = re.compile(rf"{REFERENCE}|(?i:param)\[[^\]]*\]|launch\[[^\]]*\]|(\.?)(\w+)", re.ASCII)
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]+|\d+(?:[eE]\d*)?")
_MNEMONIC = re.compile(r"\s*(?:@\S+\s+)?(\w*)")
_NUMBERED = re.compile(r"(?:u?[rp]|s?b)\d+", re.IGNORECASE)
_FIXED = re.compile(r"u?rz|u?pt|u?pr|srz|sr_\w+|inf|nan|gsb\d|\dd", re.IGNORECASE)
_WORD_OF_NAME = re.compile(r"(\w+)(?:\[[^\[\]]{0,20}\])?$", re.ASCII)
_SMALL_MODIFIER = re.compile(r"\w+dp\d+bit\w*|(?:7|9|10|13)b", re.IGNORECASE)
_REPEATS = re.compile(r"x\d+", re.IGNORECASE)
_TIMES = re.compile(r"(?<=\d)(?<!HIR0)X(?=\d)")  # nvdisasm has names such as __HIR0X1F0


def in_usual_case(text: str, names: Collection[str]) -> str:
    """The instruction in nvdisasm's case, except for labels, symbols, parameters and the declared `names`.

    In a kernel with names, `r3` is not R3: it is more likely a name that was never declared.
    """
    head = _MNEMONIC.match(text)
    assert head, "the pattern matches the empty string"
    all_small = head[1].islower() and not names
    repeats = head[1].upper() in ("LDTM", "STTM")  # elsewhere .X4 scales an address

    def spell(match: re.Match[str]) -> str:
        dot, word = match.groups()
        if (space := match[0].partition("[")[0]).lower() == "param" and word is None and space not in names:
            return "param" + match[0].removeprefix(space)
        if word is None or _NUMBER.fullmatch(word):
            return match[0]
        if dot and (_SMALL_MODIFIER.fullmatch(word) or (repeats and _REPEATS.fullmatch(word))):
            return match[0].lower()
        if dot:
            owner = _WORD_OF_NAME.search(text, max(match.start() - 256, 0), match.start())
            after_name = owner and owner[1] in names and owner.start() != head.start(1)
            changes = not (after_name and word in ("lo", "hi", "x", "y", "z", "w"))
            if changes and word.lower() in _SPACES:  # CCTL.C is no constant bank
                return match[0].upper()
        elif word in names:
            changes = False
        elif word.lower() in _SPACES:
            changes = text.startswith("[", match.end())
        else:
            changes = all_small or bool(_FIXED.fullmatch(word) or (not names and _NUMBERED.fullmatch(word)))
        return dot + (_SPELLINGS.get(word.lower()) or _usual(word)) if changes else match[0]

    return _WORD.sub(spell, text)


def _usual(word: str) -> str:
    """A word with letters of both cases is taken to be spelled as its author saw it."""
    return _TIMES.sub("x", word.upper()) if word.islower() or word.isupper() else word
