"""Tells the kinds of text apart by their content, and says what to do with those that are not read."""

from __future__ import annotations

import re
from enum import Enum, auto
from pathlib import PurePath

from sassmith.diagnostics import Diagnostic, SassmithError

_OURS = re.compile(r"(?:^|[\r\ufeff])[ \t]*\.(?:kernel|function)\s", re.MULTILINE | re.IGNORECASE)
# The other patterns are compiled when they are needed, which they are not for a .sass file.
_CUASM = r"\.__(?:elf|section)_[a-z]"
_TURINGAS = r"(?im)^[ \t]*<(?:params|regs|consts|smem)>"
_MAXAS = (
    r"(?m)^[ \t]*(?:<(?:REGISTER_MAPPING|CONSTANT_MAPPING|SCHEDULE_BLOCK|CODE)>|<INCLUDE "
    r"|#[ \t]*Kernel:[ \t]*\w+\s*$)"
)
_OUR_DIRECTIVE = r"(?m)^[ \t]*\.(?:format \d|target sm_|param \w|reg\b|elf\b)"
_ADDRESSED = r"/\*[0-9a-fA-F]{4,8}\*/\s{0,99}(?:/\*\s?0x\w{8,16}\s?\*/\s{0,99})?[@A-Z{]"
_PTX = r"(?m)^[ \t]*(?:\.version \d+\.\d|(?:\.visible |\.weak )?\.(?:entry|func)\b|ld\.param\.)"
_CUDA = r"(?m)\b__(?:global|device)__\b|^[ \t]*#[ \t]*include\b"
_INLINE_BLOCK = r'"[^"\n]{0,20}\.sass\s*\{'
# Instructions of 8 bytes, the words before the text, and the carry flag and opcodes that Volta dropped.
_BEFORE_VOLTA = (
    r"/\*[0-9a-f]{3,7}8\*/\s{0,99}(?:[@A-Z{]|/\*)|/\*[0-9a-f]{4}\*/\s{0,99}/\*\s?0x"
    r"|\bR\d+\.CC\b|\b(?:XMAD|MOV32I|SSY)[\w.]* +(?:R\d|0x|`)"
)
_FERMI_PROLOGUE = r"R1, c ?\[0x1\] ?\[0x100\]"


class TextFormat(Enum):
    SASS = auto()
    CUASM = auto()
    TURINGAS = auto()
    MAXAS = auto()
    LISTING = auto()


def format_of(text: str, filename: str = "") -> TextFormat:
    """The kind of a text. One that sassmith does not read raises an error that says what it seems to be."""
    if _OURS.search(text):
        return TextFormat.SASS
    if re.search(_CUASM, text):
        return TextFormat.CUASM
    from sassmith.text.colon_codes import KEPLER_CODE
    from sassmith.text.lines import normalized

    text = normalized(text)
    if re.search(_TURINGAS, text):
        return TextFormat.TURINGAS
    if re.search(_MAXAS, text) or re.search(rf"(?m)^[ \t]*{KEPLER_CODE}\s", text):
        return TextFormat.MAXAS
    if re.search(_ADDRESSED, text):
        return TextFormat.LISTING
    if re.search(_PTX, text):
        raise _not_built("PTX, which is not machine code yet", filename, ".ptx")
    is_cuda = PurePath(filename).suffix in (".cu", ".cuh") or re.search(_INLINE_BLOCK, text)
    if not is_cuda and re.search(_OUR_DIRECTIVE, text):
        return TextFormat.SASS
    if not is_cuda and _has_instructions(text):
        return TextFormat.LISTING
    if is_cuda or re.search(_CUDA, text):
        raise _not_built("CUDA C++ source", filename, ".cu")
    advice = (
        "give a cubin, a program or library with CUDA code, a .sass file, or what `cuobjdump -sass` prints"
    )
    raise SassmithError(Diagnostic("this is a text, but no line of it is a SASS instruction", help=advice))


def is_before_volta(text: str) -> bool:
    """Whether a listing has what only Fermi, Kepler, Maxwell and Pascal have."""
    return bool(re.search(_BEFORE_VOLTA, text))


def is_for_fermi(text: str) -> bool:
    """Whether a listing loads its stack pointer from where only Fermi keeps it."""
    return bool(re.search(_FERMI_PROLOGUE, text))


def _not_built(what: str, filename: str, suffix: str) -> SassmithError:
    name = filename if filename.endswith(suffix) else f"kernel{suffix}"
    advice = f"build it with `sassmith compile {name} --arch sm_90 -o kernel.cubin`, and give the cubin"
    return SassmithError(Diagnostic(f"this seems to be {what}", help=advice))


def _has_instructions(text: str) -> bool:
    from sassmith.text.listings.rows import row_of
    from sassmith.text.listings.tables import without_tables

    return any(map(row_of, without_tables(text.split("\n"))))
