"""The dialect of TuringAs's sources: their blocks, their names and their control codes."""

from __future__ import annotations

import re
from dataclasses import replace

from sassmith.diagnostics import Diagnostic, Severity
from sassmith.isa.control import MAX_STALL_WITHOUT_YIELD, Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.respelling import from_turingas
from sassmith.program.kernel import Kernel, Parameter, Program
from sassmith.program.parameters import SMALL_PARAMETER_BYTES
from sassmith.program.usage import MAX_REGISTERS
from sassmith.targets import load_target
from sassmith.text.colon_codes import DECIMAL_FROM_ZERO
from sassmith.text.sources import NamedConstant, SourceDeclarations, SourceDialect, read_assembler_source

_DEFAULT_TARGET = "sm_75"
"""A source names no target, and TuringAs assembles for this one unless it is told another."""

_NUMBERS = re.compile(r"(\d{1,3})(?:-(\d{1,3}))?")
_NAMES = re.compile(r"([A-Za-z_]\w*)(?:<(\d{1,3})-(\d{1,3})>(\w*))?")
_PARAMETER = re.compile(r"([A-Za-z_]\w*)\s*,\s*(\d{1,9})")
_WORD_BYTES = 4


def _read_registers(declarations: SourceDeclarations, line: str) -> None:
    """Reads `0-3, 8 : a<0-3>, b`. With `~` for the colon, some of the registers may stay without a name."""
    sides = re.fullmatch(r"([^:~]+)([:~])([^:~]+)", "".join(line.split()))
    ranges = [_NUMBERS.fullmatch(each) for each in sides[1].split(",") if each] if sides else [None]
    groups = [_NAMES.fullmatch(each) for each in sides[3].split(",") if each] if sides else [None]
    if not sides or None in ranges or None in groups:
        raise InstructionError(
            "cannot read this line of a register map", help="write it as in `0-3, 8 : a<0-3>, b`"
        )
    numbers = [n for each in filter(None, ranges) for n in range(int(each[1]), int(each[2] or each[1]) + 1)]
    names = [name for each in filter(None, groups) for name in _expanded(each)]
    if len(names) > len(numbers) or (len(names) < len(numbers) and sides[2] == ":"):
        raise InstructionError(f"this line has {len(numbers)} registers and {len(names)} names")
    for name, number in zip(names, numbers, strict=False):
        if number >= MAX_REGISTERS:
            raise InstructionError(f"there is no register R{number}")
        declarations.declare(name, number)


def _expanded(group: re.Match[str]) -> list[str]:
    if group[2] is None:
        return [group[1]]
    return [f"{group[1]}{number}{group[4]}" for number in range(int(group[2]), int(group[3]) + 1)]


def _read_parameter(declarations: SourceDeclarations, line: str) -> None:
    """Reads `name, size`. TuringAs packs parameters, and aligns none of them."""
    parameter = _PARAMETER.fullmatch(line)
    size = int(parameter[2]) if parameter else 0
    if not parameter or not size or size % _WORD_BYTES:
        raise InstructionError(
            "a parameter is a name and a size that is a multiple of 4", help="write it as in `data, 8`"
        )
    offset = sum(each.size for each in declarations.kernel.parameters)
    if offset + size > SMALL_PARAMETER_BYTES:
        raise InstructionError(f"the parameters take more than {SMALL_PARAMETER_BYTES} bytes")
    declarations.declare(
        parameter[1], NamedConstant(declarations.target.constants.parameter_base + offset, size)
    )
    is_pair = size == 2 * _WORD_BYTES and not offset % size
    kind, count = ("b64", 1) if is_pair else ("b32", size // _WORD_BYTES)
    declarations.add_parameter(Parameter(parameter[1], kind, count))


def _read_shared(declarations: SourceDeclarations, line: str) -> None:
    if not re.fullmatch(r"[0-9]{1,9}", line):
        raise InstructionError("<smem> holds the bytes of shared memory, in decimal")
    declarations.kernel = replace(declarations.kernel, shared=int(line))


def _refuse_constants(_declarations: SourceDeclarations, _line: str) -> None:
    raise InstructionError(
        "sassmith makes no variables in c[0x3] from a <consts> block", help="pass this one in <params>"
    )


def _predefine(declarations: SourceDeclarations) -> None:
    bank = declarations.target.constants
    for name, start in (("blockDim", bank.block_size), ("gridDim", bank.grid_size)):
        for word, side in enumerate("xyz"):
            declarations.declare(f"{name}.{side}", NamedConstant(start + word * _WORD_BYTES, _WORD_BYTES))


def _read_control(code: str) -> Control:
    """For a stall of `-` TuringAs takes a latency from its own table. This takes one that is long enough."""
    return DECIMAL_FROM_ZERO.read(f"{code[:-1]}{MAX_STALL_WITHOUT_YIELD:x}" if code[-1] == "-" else code)


_TURINGAS = SourceDialect(
    blocks={
        "regs": _read_registers,
        "params": _read_parameter,
        "smem": _read_shared,
        "consts": _refuse_constants,
    },
    predefine=_predefine,
    embedded_code=re.compile(r"(?i)<code>|\{[^{}]*\}"),
    how_to_expand="if you trust its Python, expand it with TuringAs and assemble the result: "
    "python -c 'import sys; "
    "from turingas.turas import *; print(ExpandInline(ExpandCode(sys.stdin.read())))' < IN.sass > OUT.sass",
    read_control=_read_control,
    example_control="--:-:-:-:2",
    readings=lambda operation, table: [from_turingas(operation, table)],
)


def read_turingas(text: str, file: str, arch: str | None) -> tuple[Program, tuple[Diagnostic, ...]]:
    """The source's kernel, and a note on what was assumed."""
    declarations = SourceDeclarations(load_target(arch or _DEFAULT_TARGET), Kernel("kern", ()))
    message = f"a TuringAs source is for {_DEFAULT_TARGET} unless --arch names another target"
    notes = () if arch else (Diagnostic(message, severity=Severity.NOTE, rule="assumed-target"),)
    return read_assembler_source(text, file, declarations, _TURINGAS).program, notes
