"""A cubin's kernels and all that surrounds them, from and to text and machine code."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from sassmith.binary.elf import MAGIC
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.program.kernel import Kernel, Program

_MOST_NAMES = 10

# The functions below import the half of the toolchain that they need, so that a command starts quickly.


@dataclass(frozen=True, slots=True, repr=False)
class Module:
    """One cubin. `load` and `parse` make one; it never changes."""

    program: Program
    filename: str = field(default="", compare=False)
    """Where it came from, for messages."""

    @property
    def target(self) -> str:
        """The GPU that the code is for, such as `sm_90`."""
        return self.program.target

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels, and the device functions that have a section of their own."""
        return self.program.kernels

    def select(self, pattern: str) -> Module:
        """The kernel with this name, or else those that match it as a shell pattern or contain it.

        The functions that they call are kept too, so the result still assembles.
        """
        from sassmith.program.select import select

        names = [kernel.name for kernel in self.kernels]
        chosen = (
            [name for name in names if name == pattern]
            or [name for name in names if fnmatchcase(name, pattern)]
            or [name for name in names if pattern in name]
        )
        with about(self.filename):
            if not chosen:
                listed = ", ".join(names[:_MOST_NAMES]) + (", ..." if len(names) > _MOST_NAMES else "")
                raise SassmithError(f"no kernel matches {pattern}; it has {listed or 'none'}")
            return replace(self, program=select(self.program, chosen))

    def to_text(self) -> str:
        """The .sass text, from which `parse` makes the same cubin."""
        from sassmith.text.printer import print_program

        with about(self.filename):
            return print_program(self.program)

    def completed(self) -> Module:
        """The module with all that its author left out filled in, as `to_cubin` would assemble it."""
        if not any(
            kernel.variables or not all(instruction.control for instruction in kernel.instructions)
            for kernel in self.kernels
        ):
            return self
        from sassmith.api.completion import complete

        with about(self.filename):
            return replace(self, program=complete(self.program))

    def to_cubin(self, *, check: bool = True) -> bytes:
        """The machine code. Unless `check` is off, what `sassmith.check` calls an error is refused."""
        from sassmith.program.lower import lower

        module = self.completed()
        with about(self.filename):
            cubin = lower(module.program)
            if check:
                from sassmith.api.completion import refuse_hazards

                refuse_hazards(module.program)
            return cubin

    def __repr__(self) -> str:
        return f"<Module for {self.target} with {len(self.kernels)} kernels>"


def load(source: str | os.PathLike[str] | bytes) -> Module:
    """Read a cubin or a .sass text, from a path or from its bytes. The content says which it is."""
    in_memory = isinstance(source, bytes | bytearray | memoryview)
    filename = "" if in_memory else os.fsdecode(source)
    with about(filename):
        data = bytes(source) if isinstance(source, bytes | bytearray | memoryview) else _read(Path(source))
        if data.startswith(MAGIC):
            from sassmith.program.lift import lift

            return Module(lift(data), filename)
        if b"\0" in data or not data.strip():
            raise SassmithError(
                f"{'not a cubin or a .sass text' if data.strip() else 'the file is empty'}; "
                "`nvcc -cubin` makes a cubin, and `cuobjdump -xelf all` extracts those of a fatbin"
            )
        return parse(data.decode(errors="replace"), filename or "<text>")


def parse(text: str, filename: str = "<text>") -> Module:
    """Read a .sass text. The error, if there is one, lists all that is wrong with it."""
    from sassmith.text.parser import parse_program

    with about(filename):
        return Module(parse_program(text, filename), filename)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SassmithError(f"cannot read it: {error.strerror}") from None


@contextmanager
def about(filename: str) -> Iterator[None]:
    """Name the file in errors that name no place, and pause the garbage collector.

    A big module is millions of objects with no cycles, which the collector would walk again and again.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    except SassmithError as error:
        if not filename or all(each.location for each in error.diagnostics):
            raise
        placed: list[Diagnostic] = [
            replace(each, location=each.location or Location(filename)) for each in error.diagnostics
        ]
        raise SassmithError(placed) from None
    finally:
        if collecting:
            gc.enable()
