"""One instruction of a .cuasm file, whose spelling differs from ours in a few operands."""

from __future__ import annotations

import math
import re
import struct

from sassmith.isa.codec import Codec
from sassmith.isa.errors import InstructionError
from sassmith.isa.operation import Operation
from sassmith.isa.syntax import locate, parse_operation
from sassmith.program.instruction import Instruction, Raw
from sassmith.semantics import properties_of
from sassmith.text.lines import check_brackets

_STATEMENT = re.compile(r"\s*\[(?:([R-]{4}):)?([^\]]*)\]\s*(?:\{\s*)?([^;]*);?\s*\}?\s*")
_WORD = re.compile(r"UNDEF\s+0[xX]([0-9a-fA-F]{1,32})")
_FLOAT_BITS = re.compile(r"\b0[fF]([0-9a-fA-F]{8})\b")
_HIDDEN_BANK = re.compile(r"(?<![\w\]])c\[[^\]]*`")


def read_instruction(
    line: str, start: int, number: int, kernel: str, codec: Codec
) -> tuple[Instruction, int | None]:
    """The line's instruction, and its reuse flags if the control code has a field for them."""
    parts = _STATEMENT.fullmatch(line, start)
    if not parts:
        raise InstructionError(
            "expected a control code and one instruction", help="as in `[B------:R-:W-:Y:S04] MOV R0, R1 ;`"
        )
    try:
        control = codec.parse_control(f"[{parts[2]}]")
    except InstructionError as error:
        raise InstructionError(error.message, help=error.help, span=parts.span(2)) from None
    reuse = sum(1 << slot for slot, flag in enumerate(parts[1]) if flag == "R") if parts[1] else None
    written = parts[3].rstrip()
    if written.count("}") > written.count("{"):  # the end of a dual-issued pair, which the stall says too
        written = written.removesuffix("}").rstrip()
    check_brackets(written)
    if word := _WORD.fullmatch(written):
        return Instruction(Raw(codec.word_of(int(word[1], 16))), control, line=number), None
    if _HIDDEN_BANK.search(written):
        raise InstructionError(
            "nvdisasm hid the bank of this constant", help="write it in a bracket of its own: c[0x3][`(name)]"
        )
    text = written.replace(f"`(((.text.{kernel} - .) - {codec.branch_origin:#x}))", f"`({kernel})")
    text = _FLOAT_BITS.sub(lambda bits: _float(int(bits[1], 16), double=_reads_double(written)), text)
    try:
        return Instruction(parse_operation(text), control, line=number), reuse
    except InstructionError as error:
        first, last = locate(text, error) if text == written else (0, len(written))
        span = (parts.start(3) + first, parts.start(3) + last)
        raise InstructionError(error.message, help=error.help, span=span) from None


def _reads_double(instruction: str) -> bool:
    """A conversion names the type of its source last, as in F2F.F32.F64."""
    name = next((word for word in instruction.split() if not word.startswith("@")), "")
    mnemonic, *modifiers = name.split(".")
    is_double = properties_of(Operation(mnemonic)).float_bits == 64
    types = [modifier for modifier in modifiers if modifier in ("F16", "BF16", "F32", "F64")]
    return is_double or types[-1:] == ["F64"] or not {"RCP64H", "RSQ64H"}.isdisjoint(modifiers)


def _float(bits: int, *, double: bool) -> str:
    """The decimal for bits such as `0f3f800000`, which are a float or the top half of a double."""
    (value,) = struct.unpack(">d" if double else ">f", bits.to_bytes(4).ljust(8 if double else 4, b"\0"))
    return f"NAN({bits:#x})" if math.isnan(value) else repr(value).replace("inf", "INF")
