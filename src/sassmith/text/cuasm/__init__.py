"""Reads CuAssembler's .cuasm files: nvdisasm's output, with control codes and the ELF headers added.

Such a file describes a cubin byte by byte. So it is assembled to that cubin, which is then lifted.
"""

from __future__ import annotations

from dataclasses import replace

from sassmith.cubin.lift import lift
from sassmith.cubin.prune import without_second_description
from sassmith.diagnostics import Diagnostic, SassmithError, Severity
from sassmith.program.kernel import Kernel, Program
from sassmith.text.cuasm.assembler import assemble
from sassmith.text.cuasm.excerpt import assemble_excerpt
from sassmith.text.cuasm.source import CuasmSource, SourceSection, read_source


def read_cuasm(text: str, file: str) -> tuple[Program, tuple[Diagnostic, ...]]:
    """The file's program, and a note if it has only code."""
    source = read_source(text, file)
    if source.sections and all(each.code for each in source.sections) and "flags" in source.header:
        message = "it has only code sections, so its kernels get no parameters, shared memory or constants"
        return assemble_excerpt(source), (Diagnostic(message, severity=Severity.NOTE, rule="excerpt"),)
    return _read_whole(source), ()


def _read_whole(source: CuasmSource) -> Program:
    source.fill_last_groups()
    program = lift(assemble(source))
    sections = {section.kernel: section for section in source.sections if section.code}
    kernels = []
    for kernel in program.kernels:
        section = sections.get(kernel.name)
        if section:
            kernel = replace(_with_lines(kernel, section), listing=source.listing, line=section.line)
        if section and section.moved and kernel.pinned:
            raise SassmithError(
                Diagnostic(
                    f"instructions of {kernel.name} have moved, and {kernel.pinned}",
                    kernel.location,
                    "a .cuasm file holds some code addresses as plain numbers: correct them, "
                    "or run `sassmith dis` on the unedited file and edit its output, where they are labels",
                )
            )
        kernels.append(kernel)
    # Nothing in the file tells whether its code is still that which a second description describes.
    container = program.container and without_second_description(program.container)
    return replace(program, kernels=tuple(kernels), container=container)


def _with_lines(kernel: Kernel, section: SourceSection) -> Kernel:
    pairs = zip(kernel.instructions, section.code, strict=False)  # the kernel is without its padding
    return replace(kernel, instructions=tuple(replace(each, line=written.line) for each, written in pairs))
