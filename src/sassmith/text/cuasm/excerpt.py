"""Reads a .cuasm file that has code sections and nothing else, as kernels written from nothing."""

from __future__ import annotations

from dataclasses import replace

from sassmith.diagnostics import SassmithError
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Declared, Kernel, Program
from sassmith.program.references import diagnose, undefined_names
from sassmith.targets import load_target
from sassmith.text.cuasm.source import CuasmSource


def assemble_excerpt(source: CuasmSource) -> Program:
    target = load_target(source.gpu)
    kernels = tuple(_kernel(source, number) for number in range(len(source.sections)))
    errors = [
        diagnose(kernel, position, error)
        for kernel in kernels
        for labels in [kernel.label_positions()]
        for position, instruction in enumerate(kernel.instructions)
        for error in undefined_names(instruction, labels, ())
    ]
    if errors:
        raise SassmithError(errors)
    return Program(target.name, kernels)


def _kernel(source: CuasmSource, number: int) -> Kernel:
    section, labels = source.sections[number], source.labels_in(number)
    if any(section.reuse.values()):
        raise SassmithError(
            "this part of a .cuasm file has reuse flags in its control codes; use the whole file"
        )
    instructions: tuple[Instruction, ...] = tuple(
        replace(each, labels=labels[position]) for position, each in enumerate(section.code)
    )
    registers, barriers = (section.fields.get(name) for name in ("SHI_REGISTERS", "SHF_BARRIERS"))
    return Kernel(
        section.kernel,
        instructions,
        registers=Declared(registers) if registers else None,
        barriers=Declared(barriers) if barriers else None,
        end_labels=labels[len(instructions)],
        listing=source.listing,
        line=section.line,
    )
