"""Reads one instruction in nvdisasm's spelling. Printing is each value's `__str__`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import lru_cache

from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import (
    ZERO,
    ZERO_NAMES,
    Integer,
    Keyword,
    Memory,
    NotANumber,
    Operand,
    Real,
    Register,
    RegisterFile,
    Relative,
    Style,
)
from sassmith.isa.operation import HiddenBits, Operation
from sassmith.isa.reference import REFERENCE, Reference, parse_reference
from sassmith.isa.spelling import strip_alias
from sassmith.isa.word import VOLTA_WORDS

_HEAD = re.compile(r"\s*(?:@(\S+)\s+)?([A-Za-z_]\w*)((?:\.\w+)*)(?:\s+|$|(?=\[))")
# Operands end at a comma or a space, except inside brackets and between `c[0x0] [0x10]`.
_OPERAND = re.compile(rf"(?:{REFERENCE}|(?:\[[^\]]*\]\s*(?=\[))?\[[^\]]*\]|\{{[^}}]*\}}|\([^)]*\)|[^\s,])+")
_USUAL_OPERANDS = re.compile(r"[^\s,]++(?:, [^\s,]++)*+")
_GUARD = re.compile(r"!?U?P(\d{1,9}|T)")
_GAP = re.compile(r"\s*,?\s*")
_INTEGER = r"(?:0[xX][0-9a-fA-F]{1,40}|\d{1,40})"
_REGISTER = r"(?:(?:U?[RP]|S?B)\d{1,9}|U?RZ|U?PT)\b"
_SUFFIXES = r"(?:\.\w+)*"
_BRACKETS = r"\w*(?:\[[^\]]*\]\s*)?\[[^\]]*\]"
_STYLED = re.compile(
    rf"([-~!]?)(\|?)({_REGISTER}|{_BRACKETS}|-?0[xX][0-9a-fA-F]{{1,40}}\b)({_SUFFIXES})(?:(\|)({_SUFFIXES}))?"
)
_MEMORY = re.compile(r"(\w*)(?:\[([^\]]*)\]\s*)?\[([^\]]*)\]")
_TERM = re.compile(rf"\s*(\+?)\s*(?:({_REGISTER}{_SUFFIXES})|(-?)\s*({_INTEGER})\b|({REFERENCE}))\s*")
_DECIMAL = re.compile(r"([-+]?(?:INF|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?))((?:\.[A-Z]\w*)*)")
_RELATIVE = re.compile(r"`\(\.([-+]0x[0-9a-fA-F]+)\)")
_NAN = re.compile(r"NAN\((0[xX][0-9a-fA-F]+)\)((?:\.[A-Z]\w*)*)")
_KEYWORD = re.compile(r"\w[\w.]*|\{[\d, ]*\}")
_HIDDEN = re.compile(r"(\d{1,3})(?::(\d{1,3}))?=(0x[0-9a-fA-F]+)")
_ZEROS = {name: file for file, name in ZERO_NAMES.items()}


def parse_operation(text: str) -> Operation:
    """Read `@P0 FFMA R0, R2.reuse, R3, R0`: what stands between the control code and the semicolon."""
    head = _HEAD.match(text)
    if not head:
        raise InstructionError(
            "expected an instruction, such as `@P0 FADD.FTZ R0, R1, R2`", span=(0, len(text))
        )
    guard, mnemonic, modifiers = head.groups()
    operands, hidden = _parse_operands(text, head.end())
    mnemonic = mnemonic.upper()
    names = strip_alias(mnemonic, tuple(modifiers.split(".")[1:]), operands)
    return Operation(mnemonic, names, operands, _parse_guard(head) if guard else None, hidden)


def _parse_operands(text: str, start: int) -> tuple[tuple[Operand, ...], HiddenBits | None]:
    if _USUAL_OPERANDS.fullmatch(text, start):
        try:
            return tuple(map(parse_operand, text[start:].split(", "))), None
        except InstructionError:
            pass  # the long way finds its column
    operands = []
    hidden = None
    for token in _tokens(text, start):
        try:
            if token[0].startswith(".bits(") and hidden is None:
                hidden = _parse_hidden(token[0])
            else:
                operands.append(parse_operand(token[0]))
        except InstructionError as error:
            raise InstructionError(error.message, help=error.help, span=token.span()) from None
    return tuple(operands), hidden


def locate(text: str, error: InstructionError) -> tuple[int, int]:
    """The start and end, in an instruction's text, of the part that an error is about."""
    head = _HEAD.match(text)
    if error.span or not head:
        return error.span or (0, len(text))
    if error.operand is not None:
        tokens = list(_tokens(text, head.end()))
        return tokens[error.operand].span() if error.operand < len(tokens) else (0, len(text))
    if error.modifier and (found := re.search(rf"\.{re.escape(error.modifier)}\b", head[3], re.IGNORECASE)):
        return head.start(3) + found.start(), head.start(3) + found.end()
    return head.start(2), head.end(3)


@lru_cache(maxsize=1 << 16)
def parse_operand(text: str) -> Operand:
    if match := _STYLED.fullmatch(text):
        return _parse_styled(match)
    if match := _DECIMAL.fullmatch(text):
        return _parse_decimal(match[1], Style(suffix=match[2]))
    if match := _RELATIVE.fullmatch(text):
        return Relative(int(match[1], 16))
    if re.fullmatch(REFERENCE, text):
        return parse_reference(text)
    if match := _NAN.fullmatch(text):
        return NotANumber(int(match[1], 16), Style(suffix=match[2]))
    if text.lstrip("+-") in ("QNAN", "SNAN"):
        raise InstructionError(f"{text} does not say which NaN", help="give its bits, as in NAN(0x7fc00000)")
    if _KEYWORD.fullmatch(text):
        return Keyword(text.replace(" ", ""))
    raise InstructionError(f"cannot read the operand {text}")


def _tokens(text: str, start: int) -> Iterator[re.Match[str]]:
    while start < len(text):
        token = _OPERAND.match(text, start)
        if not token:
            raise InstructionError("expected an operand", span=(start, start + 1))
        yield token
        gap = _GAP.match(text, token.end())
        assert gap, "the pattern matches the empty string"
        start = gap.end()


def _parse_guard(head: re.Match[str]) -> Register | None:
    if not _GUARD.fullmatch(head[1]):
        raise InstructionError(
            f"a guard is a predicate such as @P0 or @!P1, not {head[1]}", span=head.span(1)
        )
    guard = parse_operand(head[1])
    assert isinstance(guard, Register)
    return None if guard.index == ZERO and not guard.style.sign else guard


def _parse_decimal(text: str, style: Style) -> Operand:
    if text.lstrip("+-").isdigit() and len(text) < 40 and (int(text) or text[0] != "-"):
        return Integer(int(text), style, decimal=True)
    value = float(text)
    if math.isinf(value) and "INF" not in text:
        raise InstructionError(f"{text} is too large for any floating-point format")
    return Real.of(value, style)


def _parse_styled(match: re.Match[str]) -> Operand:
    sign, opening, core, inner, closing, outer = match.groups("")
    if opening != closing:
        raise InstructionError(f"{match[0]} has one bar; an absolute value is written |R0|")
    suffixes = (inner + outer).split(".")
    suffix = ".".join(name for name in suffixes if name != "reuse")
    number = core[0] in "-0"
    if number and sign == "-":
        sign, core = "", f"-{core}".replace("--", "")
    style = Style(sign, bool(opening), suffix, "reuse" in suffixes)
    if core[-1] == "]":
        return _parse_memory(core, style)
    if number:
        return Integer(int(core, 16), style)
    if core in _ZEROS:
        return Register(_ZEROS[core], ZERO, style)
    file = core.rstrip("0123456789")
    return Register(RegisterFile(file), int(core[len(file) :]), style)


def _parse_memory(core: str, style: Style) -> Memory:
    match = _MEMORY.fullmatch(core)
    assert match, "the pattern is _BRACKETS with groups"
    space, first, address = match.groups()
    selector: Register | int | None = None
    if first is not None:
        base, uniform, bank = _parse_address(first)
        if base or isinstance(bank, Reference) or (uniform and bank):
            raise InstructionError(f"the first bracket of {core} takes a bank number or a uniform register")
        selector = uniform or bank
    return Memory(space, selector, *_parse_address(address), style)


def _parse_address(text: str) -> tuple[Register | None, Register | None, int | Reference]:
    registers: dict[RegisterFile, Register] = {}
    offsets: list[int | Reference] = []
    position = 0
    while position < len(text) or not position:
        term = _TERM.match(text, position)
        if not term or bool(position) != bool(term[1] or (position and term[3])):
            break
        if term[2]:
            register = parse_operand(term[2])
            assert isinstance(register, Register)
            if register.file in registers or register.file not in (
                RegisterFile.GENERAL,
                RegisterFile.UNIFORM,
            ):
                break
            registers[register.file] = register
        elif offsets:
            break
        elif term[5]:
            offsets.append(parse_reference(term[5]))
        else:
            offsets.append(int(term[3] + term[4], 16 if "x" in term[4].lower() else 10))
        position = term.end()
    if position < len(text) or not position:
        raise InstructionError(
            f"cannot read the address [{text}]",
            help="an address adds at most a register, a uniform register and an offset: [R2+UR4+0x10]",
        )
    return (
        registers.get(RegisterFile.GENERAL),
        registers.get(RegisterFile.UNIFORM),
        offsets[0] if offsets else 0,
    )


def _parse_hidden(text: str) -> HiddenBits:
    mask = value = 0
    for part in text.removeprefix(".bits(").removesuffix(")").split(","):
        run = _HIDDEN.fullmatch(part.strip())
        low, high, bits = (int(run[1]), int(run[2] or run[1]), int(run[3], 16)) if run else (1, 0, 0)
        if not low <= high < 8 * VOLTA_WORDS.word_bytes or bits >> (high - low + 1):
            raise InstructionError(
                f"cannot read {part!r} in {text}",
                help="give bits and values that fit them: .bits(81:83=0x7,101=0x1)",
            )
        mask |= ((2 << high) - 1) >> low << low
        value |= bits << low
    return HiddenBits(mask, value)
