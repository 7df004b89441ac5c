"""Why a proof failed."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sassmith.diagnostics import Diagnostic
from sassmith.program.kernel import Kernel
from sassmith.targets import load_target

DIFFERENT_EFFECTS = "the kernels have different effects here, or have them in another order"


@dataclass(frozen=True, slots=True)
class Difference:
    """The first thing that could not be shown equal. Messages call the kernels A (before) and B (after)."""

    rule: str
    message: str
    before: int | None = None
    """This is the position of the instruction concerned, if there is one on that side."""
    after: int | None = None

    def diagnose(self, before: Kernel, after: Kernel) -> Diagnostic:
        lines = [f"{after.name}: {self.message} [{self.rule}]"]
        for side, kernel, position in (("A", before, self.before), ("B", after, self.after)):
            if position is not None:
                lines.append(f"    {side}: {quote(kernel, position)}")
        location = after.location if self.after is None else after.locate(after.instructions[self.after])
        return Diagnostic("\n".join(lines), location and replace(location, text=""))


class UnprovedError(Exception):
    """This ends a proof early. It never leaves this package."""

    def __init__(self, rule: str, message: str, before: int | None = None, after: int | None = None) -> None:
        super().__init__(message)
        self.difference = Difference(rule, message, before, after)


class BlocksDifferError(UnprovedError):
    """The kernels' blocks do not correspond one to one."""


class EarlyLoadError(UnprovedError):
    """B makes one of A's loads also where A may not get to it."""


def quote(kernel: Kernel, position: int) -> str:
    """The instruction's text, with its line or else its address."""
    instruction = kernel.instructions[position]
    place = f"line {instruction.line}" if instruction.line else f"instruction {position}"
    if kernel.target and not instruction.line:
        place = f"{load_target(kernel.target).codec.address_of(position):#06x}"
    return f"`{instruction.operation}` ({place})"


class UnknownFlowError(Exception):
    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.position = position
