"""Tells which kernels of a dump were edited, and whether another build still has what they were made from.

A dump ends with two digests of each kernel: as ptxas made it, and as it was dumped. The second shows whether
the kernel was edited since. The first shows whether that edit holds for another build.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sassmith.binary.attributes import CHECKSUMS
from sassmith.binary.elf import ALLOCATED, SECOND_DESCRIPTION, read_elf
from sassmith.binary.summary import CubinSummary
from sassmith.checks.equivalence.interface import constants_of
from sassmith.cubin.lift import lift
from sassmith.cubin.lower import lower
from sassmith.cubin.select import select
from sassmith.integrations.shared_constants import LostConstant, places_in, with_constants_of
from sassmith.isa.operation import Operation
from sassmith.program.container import Section, SectionRole, joined
from sassmith.program.instruction import MarkKind
from sassmith.program.kernel import Kernel
from sassmith.program.references import references_in

_KERNEL = re.compile(r"^\s*//\s*sassmith kernel:\s*(\S+)\s+([0-9a-f]+)\s+(\w+)", re.MULTILINE)
_DATA = re.compile(r"^\s*//\s*sassmith data:\s*(\w+)", re.MULTILINE)
_EDITED = "edited"
"""This stands for the digest of what came from an edit, so that a dump of an edit is an edit too."""
_ABOUT_LABELS = (MarkKind.DEBUG, MarkKind.LABEL, MarkKind.TARGETS)


class Origin(NamedTuple):
    """The digests of one kernel."""

    built: str
    dumped: str


class DigestedCubin:
    """A cubin, with digests that depend on neither its other kernels nor its line numbers."""

    def __init__(self, cubin: bytes) -> None:
        self.summary = CubinSummary(read_elf(cubin))
        self.program = lift(cubin)
        self._kernels = {kernel.name: kernel for kernel in self.program.kernels}

    @cached_property
    def digests(self) -> dict[str, str]:
        listed = {each.name: each for each in self.summary.kernels()}
        return {
            name: _digest([self.summary.fingerprint([name]), listed[name], *_beside_the_code(kernel)])
            for name, kernel in self._kernels.items()
        }

    @cached_property
    def data_digest(self) -> str:
        """A digest of the variables and the constants that the kernels share."""
        return _digest(
            [
                (each.name, each.size, *joined(each.items), *places_in(each, self.program))
                for each in self._data
            ]
        )

    def with_callees(self, name: str) -> set[str]:
        return {kernel.name for kernel in select(self.program, [name]).kernels}

    def digest_beside(self, name: str, other: DigestedCubin) -> str | None:
        """The digest that a kernel would have if the shared constants were where `other` has them."""
        if name not in self._kernels:
            return None
        try:
            moved = with_constants_of(self._kernels[name], self.program, other.program)
        except LostConstant:
            return None
        if moved == self._kernels[name]:
            return self.digests[name]
        kernels = tuple(moved if each.name == name else each for each in self.program.kernels)
        return DigestedCubin(lower(replace(self.program, kernels=kernels))).digests[name]

    @cached_property
    def _sections(self) -> tuple[Section, ...]:
        return self.program.container.sections if self.program.container else ()

    @cached_property
    def _data(self) -> list[Section]:
        return [
            each
            for each in self._sections
            if each.flags & (ALLOCATED | SECOND_DESCRIPTION) == ALLOCATED
            and each.role in (SectionRole.DATA, SectionRole.SPACE)
        ]


class Origins(NamedTuple):
    """What a dump records of its kernels and its data. A dump of an early release records nothing."""

    kernels: dict[str, Origin]
    data: str

    @classmethod
    def read(cls, text: str) -> Origins:
        data = _DATA.search(text)
        kernels = {name: Origin(built, dumped) for name, built, dumped in _KERNEL.findall(text)}
        return cls(kernels, data[1] if data else "")

    @classmethod
    def of(
        cls, built: DigestedCubin, dumped: DigestedCubin, edited: Collection[str], data_edited: bool
    ) -> Origins:
        kernels = {
            name: Origin(built.digests[name], _EDITED if name in edited else digest)
            for name, digest in dumped.digests.items()
            if name in built.digests
        }
        return cls(kernels, _EDITED if data_edited else dumped.data_digest)

    def edited_in(self, cubin: DigestedCubin) -> list[str]:
        """The kernels that are not as they were dumped."""
        digests = cubin.digests.items()
        return [
            name for name, each in digests if name not in self.kernels or self.kernels[name].dumped != each
        ]

    def holds(self, name: str, build: DigestedCubin, dump: DigestedCubin) -> bool:
        """Whether ptxas has made this kernel as it did for the dump, but for where the constants are."""
        return name in self.kernels and self.kernels[name].built == build.digest_beside(name, dump)

    def __str__(self) -> str:
        return "".join(
            [
                "\n// Keep these lines: with them an edit outlives changes to other kernels.\n",
                *(
                    f"// sassmith kernel: {name} {built} {dumped}\n"
                    for name, (built, dumped) in self.kernels.items()
                ),
                f"// sassmith data: {self.data}\n",
            ]
        )


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _beside_the_code(kernel: Kernel) -> Iterator[object]:
    """What describes the kernel, and the symbols that it names. Labels count by their positions."""
    labels = kernel.label_positions()
    yield kernel.parameters, kernel.parameter_base, kernel.barriers
    yield constants_of(kernel.constants, labels.get)
    yield from (each for each in kernel.attributes if each.code not in CHECKSUMS)
    for position, instruction in enumerate(kernel.instructions):
        if isinstance(instruction.operation, Operation):
            for _, reference in references_in(instruction.operation):
                label = labels.get(reference.label)
                yield position, labels.get(reference.name, reference.name), reference.addend, label
        yield from ((position, mark) for mark in instruction.marks if mark.kind not in _ABOUT_LABELS)
