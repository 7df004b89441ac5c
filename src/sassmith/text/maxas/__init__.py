"""Reads the sources of maxas, for Maxwell and Pascal, and of KeplerAs, which has other control codes."""

from __future__ import annotations

import re
from dataclasses import replace

from sassmith.binary.attributes import Attribute
from sassmith.binary.reader import align_up
from sassmith.diagnostics import Diagnostic, SassmithError, Severity
from sassmith.isa.control import Control, kepler_control
from sassmith.isa.errors import InstructionError
from sassmith.isa.maxas_spelling import maxas_readings
from sassmith.isa.operation import Operation
from sassmith.program.instruction import Instruction
from sassmith.program.usage import MAX_REGISTERS
from sassmith.semantics import Space, properties_of
from sassmith.targets import load_target
from sassmith.text.colon_codes import HEXADECIMAL_FROM_ONE, KEPLER_CODE
from sassmith.text.lines import normalized
from sassmith.text.maxas.header import read_header, with_derived_parameters
from sassmith.text.maxas.macros import expand
from sassmith.text.maxas.mappings import read_constant, read_registers
from sassmith.text.sources import AssemblerSource, SourceDeclarations, SourceDialect, read_assembler_source

_KEPLER_FLAGS = (0x80, 0x40, 0x20, 0x10)
_SINGLE_ISSUE = 0x20


def _read_kepler_control(code: str) -> Control:
    """KeplerAs spells the bits of the byte: `T:G:D:S:stall`. `D`, for dual issue, clears its bit."""
    if not re.fullmatch(KEPLER_CODE, code) or int(code[-2:]) >= _SINGLE_ISSUE:
        raise InstructionError(
            f"{code} is not a control code", help="write it as in -:-:-:-:08 or -:-:D:-:04"
        )
    flags = sum(bit for bit, letter in zip(_KEPLER_FLAGS, code[:-2:2], strict=True) if letter != "-")
    return kepler_control(flags ^ _SINGLE_ISSUE | int(code[-2:]))


def _how_to_expand(program: str) -> str:
    return f"if you trust its Perl, run `{program} --pre IN.sass OUT.sass`, and assemble the result"


_MAXAS = SourceDialect(
    blocks={"register_mapping": read_registers, "constant_mapping": read_constant, "comment": None},
    wrappers={"schedule_block": True, "ordered": False},
    predefine=lambda _: None,
    embedded_code=re.compile(r"<CODE\d*>|<INCLUDE\b|\[\+|\[-(?!\d)|\$\w+"),
    how_to_expand=_how_to_expand("maxas.pl"),
    read_control=HEXADECIMAL_FROM_ONE.read,
    example_control="--:-:-:-:6",
    readings=lambda operation, _: maxas_readings(operation),
    expand=expand,
)
_KEPLERAS = replace(
    _MAXAS,
    how_to_expand=_how_to_expand("KeplerAs.pl"),
    read_control=_read_kepler_control,
    example_control="-:-:-:-:08",
)


def _uses_shared(instruction: Instruction) -> bool:
    operation = instruction.operation
    return isinstance(operation, Operation) and properties_of(operation).space is Space.SHARED


def read_maxas(text: str, file: str, arch: str | None) -> tuple[AssemblerSource, tuple[Diagnostic, ...]]:
    """The source's kernel, and a note on each thing that its assembler would take from an existing cubin."""
    text = normalized(text)
    header = read_header(text, file)
    is_kepler = re.search(rf"(?m)^[ \t]*{KEPLER_CODE}\s", text)
    name, usual = ("KeplerAs", "sm_35") if is_kepler else ("maxas", "sm_50")
    target, family = load_target(arch or header.target or usual), type(load_target(usual).codec)
    if not isinstance(target.codec, family):
        advice = f"leave --arch out, or name a target of the family of {usual}"
        raise SassmithError(
            Diagnostic(f"this is a {name} source, which cannot be for {target.name}", help=advice)
        )
    declarations = SourceDeclarations(target, header.kernel)
    source = read_assembler_source(text, file, declarations, _KEPLERAS if is_kepler else _MAXAS)
    (kernel,) = source.program.kernels
    notes = {}
    if not (arch or header.target):
        notes["assumed-target"] = (
            f"a {name} source is for {usual} unless `# Arch:` or --arch names another target"
        )
    if not header.has_parameters and (kernel := with_derived_parameters(kernel, declarations)).parameters:
        sizes = ", ".join(str(each.size) for each in kernel.parameters)
        notes["assumed-parameters"] = (
            f"it has no `# Params` lines, so its constants give the parameters' sizes: {sizes}"
        )
    if not header.has_shared and any(map(_uses_shared, kernel.instructions)):
        notes["assumed-shared"] = (
            "it has no `# SharedSize:` line, so its launch must ask for all the shared memory"
        )
    if source.unscheduled:
        notes["kept-order"] = "each SCHEDULE_BLOCK keeps its order and scoreboards, and gets computed stalls"
    if kernel.variables:
        # The author chose the map's size for the occupancy that it gives.
        budget = align_up(declarations.highest_register + 1, target.multiprocessor.register_step)
        limit = Attribute.named("max_registers", min(budget, MAX_REGISTERS))
        kernel = replace(kernel, attributes=(limit,))
    found = (Diagnostic(message, severity=Severity.NOTE, rule=rule) for rule, message in notes.items())
    return source._replace(program=replace(source.program, kernels=(kernel,))), tuple(found)
