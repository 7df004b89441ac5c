"""A `Finding` is one thing that `check` has to say about a kernel."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from sassmith.diagnostics import Diagnostic, Location, SassmithError, Severity
from sassmith.isa.errors import InstructionError
from sassmith.machine.code import Code
from sassmith.program.kernel import Kernel
from sassmith.program.registers import accessed_set, registers_in


@dataclass(frozen=True, slots=True)
class Finding:
    """One hazard, or one thing that could not be checked, at an instruction."""

    severity: Severity
    rule: str
    kernel: str
    offset: int
    """The offset of the instruction that meets the hazard, in bytes from the start of the kernel."""
    message: str
    help: str = ""
    location: Location | None = None
    """Where that instruction stands, if the kernel came from text."""
    related: tuple[Location, ...] = field(default=(), repr=False)
    other: int | None = field(default=None, repr=False)
    """The offset of the instruction that the hazard starts at, if that is another."""

    def to_json(self) -> dict[str, str | int]:
        names = ("severity", "rule", "kernel", "offset", "message", "help")
        record: dict[str, str | int] = {name: getattr(self, name) for name in names}
        if self.location:
            record |= {"file": self.location.file, "line": self.location.line}
        return record

    def _diagnostic(self) -> Diagnostic:
        """In a cubin, which has no lines, the kernel and the offset say where."""
        location = self.location or Location(f"{self.kernel}+{self.offset:#x}")
        return Diagnostic(self.message, location, self.help, self.severity, self.rule, self.related)

    def __str__(self) -> str:
        return str(self._diagnostic())


class HazardError(SassmithError):
    """The code was refused because it could compute a wrong result."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__(finding._diagnostic() for finding in self.findings)

    def __reduce__(self) -> tuple[type[HazardError], tuple[tuple[Finding, ...]]]:
        return HazardError, (self.findings,)


def finding(
    code: Code,
    rule: str,
    position: int,
    message: str,
    help: str = "",
    *,
    severity: Severity = Severity.ERROR,
    registers: int = 0,
    operand: int | None = None,
    other: int | None = None,
) -> Finding:
    """A finding at an instruction, pointing at `operand`, or at the one that holds one of `registers`."""
    kernel = code.kernel
    if operand is None:
        operand = next(
            (a.operand for a in code.traits[position].accesses if accessed_set(a) & registers), None
        )
    pointer = None if operand is None else InstructionError(message, operand=operand)
    location = kernel.locate(kernel.instructions[position], pointer)
    related = None if other is None else kernel.locate(kernel.instructions[other])
    address_of = code.machine.target.codec.address_of
    cause, shown = None if other is None else address_of(other), (related,) if related else ()
    return Finding(severity, rule, kernel.name, address_of(position), message, help, location, shown, cause)


def kernel_finding(kernel: Kernel, rule: str, directive: str, message: str, help: str) -> Finding:
    """An error of the whole kernel, pointing at its directive of that name if the text has one."""
    location = kernel.location
    if kernel.listing and kernel.line:
        for number, line in enumerate(kernel.listing.lines[kernel.line :], kernel.line + 1):
            word = line.split(maxsplit=1)[:1]
            if word in ([".kernel"], [".function"], [".elf"]):
                break
            if word == [f".{directive}"]:
                location = kernel.listing.locate(number)
    return Finding(Severity.ERROR, rule, kernel.name, 0, message, help, location)


def place(code: Code, position: int) -> str:
    """The words that say where an instruction is: `on line 40`, or `at 0x1a0` in a cubin."""
    line = code.kernel.instructions[position].line
    return (
        f"on line {line}"
        if line and code.kernel.listing
        else f"at {code.machine.target.codec.address_of(position):#x}"
    )


def named(code: Code, position: int) -> str:
    return f"{code.operations[position].name} {place(code, position)}"


def first_name(registers: int) -> str:
    return next(registers_in(registers)).name
