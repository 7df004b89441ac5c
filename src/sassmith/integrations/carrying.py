"""Carries the kernels that were edited in a dump into another build of the same source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from sassmith.api.merging import with_kernels_of
from sassmith.api.patching import refuse_other_parameters
from sassmith.api.places import naming
from sassmith.binary.elf import RELOCATABLE
from sassmith.binary.mangling import demangle
from sassmith.cubin.lift import lift
from sassmith.cubin.select import select
from sassmith.diagnostics import SassmithError
from sassmith.integrations.builds import SeenBuild
from sassmith.integrations.edited import EditedCubin, EditedText, refuse_hazards
from sassmith.integrations.origins import DigestedCubin, Origins
from sassmith.integrations.shared_constants import LostConstant, with_constants_of
from sassmith.integrations.usage import SettingUsage
from sassmith.program.instruction import SourceLine
from sassmith.program.kernel import Kernel, Program
from sassmith.text.parser import parse_program
from sassmith.text.printer import print_program

Line = TypeVar("Line")

_HELPER = re.compile(r"\$__internal_\d+_([\w$]+)")
"""ptxas numbers its own subroutines, such as a division's slow path, through the whole cubin."""
_CHANGED = "the source, its options or the compiler changed since"


class _Edit:
    def __init__(self, text: EditedText, build: SeenBuild) -> None:
        self.text, self.origins = text, Origins.read(text.text)
        if text.target != build.target or not self.origins.kernels:
            raise text.stale(build, _CHANGED)
        with naming(str(text.path)):
            self.module = text.module().completed()
            self.cubin = DigestedCubin(self.module.to_cubin(check=False))
        self.edited = self.origins.edited_in(self.cubin)

    def why_stale(self, name: str, new: DigestedCubin) -> str | None:
        """Why the edit of this kernel does not hold for the new build, if it does not."""
        shown = demangle(name)
        if name not in self.origins.kernels:
            return f"it adds {shown}, which only the build that was dumped can take"
        if name not in new.digests:
            return f"it changes {shown}, which is gone"
        try:
            self.fitted_to(new.program, [name])
        except LostConstant as lost:
            return f"it changes {shown}, which reads {demangle(lost.args[0])}, and that has moved or changed"
        if not self.origins.holds(name, new, self.cubin):
            return f"it changes {shown}, whose source, options or compiler changed since"
        # Within one cubin, ptxas fits a function and its callers to each other's registers.
        if new.summary.elf.header.type != RELOCATABLE:
            for other in _call_partners(name, new):
                if not self.origins.holds(other, new, self.cubin):
                    return f"it changes {shown}, and {demangle(other)}, which is built with it, changed"
        return None

    def fitted_to(self, build: Program, names: Sequence[str]) -> Program:
        """The edit, with these kernels reading the shared constants where the build has them."""
        own = self.cubin.program
        kernels = (
            with_constants_of(each, own, build) if each.name in names else each for each in own.kernels
        )
        return replace(own, kernels=tuple(kernels))


def carry_over(
    texts: Sequence[EditedText], build: SeenBuild, cubin: bytes, usage: SettingUsage
) -> EditedCubin:
    """The cubin with each edited kernel that ptxas made as before. For any other, the edit is stale."""
    edits, new = [_Edit(text, build) for text in texts], DigestedCubin(cubin)
    applied: dict[str, Path] = {}
    for edit in edits:
        text = edit.text
        if edit.origins.data != edit.cubin.data_digest:
            raise text.stale(build, f"it changes constants or variables, and {_CHANGED}")
        names = []
        for name in edit.edited:
            if name not in new.digests and text.name != build.name:
                usage.missed(str(text.path), text.unused(build, f"which does not have {demangle(name)}"))
            elif not (reason := edit.why_stale(name, new)):
                names.append(name)
            # A source that is built in two ways has a dump of each.
            elif not any(other is not edit and not other.why_stale(name, new) for other in edits):
                raise text.stale(build, reason)
        with text.blamed():
            for name in names:
                if (other := applied.setdefault(name, text.path)) != text.path:
                    rival = next(each for each in edits if each.text.path == other)
                    if rival.cubin.digests[name] != edit.cubin.digests[name]:
                        raise SassmithError(f"{other.name} changes {name} in another way; keep one of them")
        if names:
            usage.applied(str(text.path))
            with naming(str(text.path)):
                refuse_hazards(replace(edit.module, program=select(edit.module.program, names)))
            with text.blamed():
                refuse_other_parameters(new.summary, edit.cubin.summary, names)
                whole = lift(cubin)
                fitted = edit.fitted_to(whole, names)
                cubin = with_kernels_of(whole, _fitted(fitted, names, whole))
                if fitted != edit.cubin.program:  # a wide read may have lost its alignment
                    refuse_hazards(replace(edit.module, program=select(lift(cubin), names)))
    return EditedCubin(cubin, kernels=applied)


def _call_partners(name: str, cubin: DigestedCubin) -> Iterator[str]:
    """The functions that this one calls, and those that call it."""
    yield from sorted(cubin.with_callees(name))
    if not next(kernel.entry for kernel in cubin.program.kernels if kernel.name == name):
        yield from (other for other in cubin.digests if name in cubin.with_callees(other))


def _fitted(edited: Program, names: Sequence[str], whole: Program) -> Program:
    """These kernels alone, with the names of subroutines and the line numbers of the new build."""
    part, theirs = select(edited, names), {kernel.name: kernel for kernel in whole.kernels}
    renamed: dict[str, str] = {}
    for kernel in part.kernels:
        now = _helpers(theirs.get(kernel.name, kernel))
        renamed |= {old: now.get(stem, old) for stem, old in _helpers(kernel).items()}
    text = _HELPER.sub(lambda found: renamed.get(found[0], found[0]), print_program(part))
    part = parse_program(text, "")
    kernels = (_with_lines_of(each, theirs[each.name]) for each in part.kernels if each.name in names)
    return replace(part, kernels=tuple(kernels))


def _helpers(kernel: Kernel) -> dict[str, str]:
    return {found[1]: found[0] for found in map(_HELPER.fullmatch, kernel.subroutines) if found}


def _with_lines_of(edited: Kernel, built: Kernel) -> Kernel:
    """The same code has its lines in the same order. An edit that lost or added some is left without any."""
    old, new = (
        sorted({each.source for each in kernel.instructions if each.source}, key=_line_order)
        for kernel in (edited, built)
    )
    sources = _paired(old, new)
    ptx_lines = _paired(
        *(sorted({each.ptx_line for each in kernel.instructions} - {0}) for kernel in (edited, built))
    )
    instructions = (
        replace(
            each, source=each.source and sources.get(each.source), ptx_line=ptx_lines.get(each.ptx_line, 0)
        )
        for each in edited.instructions
    )
    return replace(edited, instructions=tuple(instructions))


def _paired(old: Sequence[Line], new: Sequence[Line]) -> dict[Line, Line]:
    return dict(zip(old, new, strict=True)) if len(old) == len(new) else {}


def _line_order(source: SourceLine | None) -> tuple[tuple[str, int], ...]:
    return (*_line_order(source.caller), (source.file, source.line)) if source else ()
