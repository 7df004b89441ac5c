"""A cubin's kernels and all that surrounds them, from and to text and machine code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from sassmith.api.places import naming
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.program.garbage import paused_collector
from sassmith.program.kernel import Kernel, Program

if TYPE_CHECKING:
    from sassmith.analysis.sources import Folders, SourceFiles

_LISTING_NOTE = "// From a listing, which gives no parameters, shared memory, constants or relocations.\n"

# The functions below import the half of the toolchain that they need, so that a command starts quickly.


@dataclass(frozen=True, slots=True, repr=False)
class Module:
    """One cubin. `load` and `parse` make one; it never changes."""

    program: Program
    filename: str = field(default="", compare=False)
    """The name of the file that the module came from, for messages."""
    from_listing: bool = field(default=False, compare=False)
    """A listing gives the instructions alone, so they can be read and checked but not assembled."""
    notes: tuple[Diagnostic, ...] = field(default=(), compare=False)
    """What the text did not show, and what stands in for it: computed control codes, for one."""

    tableless: str = field(default="", compare=False)
    """The target of a listing for Fermi or sm_30, whose `program` is sm_35's stand-in for it."""

    @property
    def target(self) -> str:
        """The GPU that the code is for, such as `sm_90`."""
        return self.tableless or self.program.target

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels, and the device functions that have a section of their own."""
        return self.program.kernels

    @property
    def note_lines(self) -> tuple[str, ...]:
        """The notes as they are printed, each after the name of the file."""
        return tuple(f"{each.location or self.filename}: note: {each.message}" for each in self.notes)

    def with_kernels(self, kernels: Iterable[Kernel]) -> Module:
        """The module with these kernels in place of those that have their names."""
        new = {each.name: each for each in kernels}
        merged = tuple(new.get(each.name, each) for each in self.kernels)
        return replace(self, program=replace(self.program, kernels=merged)) if new else self

    def select(self, pattern: str) -> Module:
        """The kernel with this name, or else those that match it as a shell pattern or contain it.

        A C++ name may be given demangled. The functions that they call are kept, so the result assembles.
        """
        from sassmith.api.selection import choose_kernels
        from sassmith.cubin.select import select

        with about(self.filename):
            chosen = choose_kernels([kernel.name for kernel in self.kernels], pattern)
            return replace(self, program=select(self.program, chosen))

    def to_text(self, *, source: bool = False, source_dirs: Folders = ()) -> str:
        """The .sass text, from which `parse` makes the same cubin. `source` adds source lines as comments.

        `source_dirs` are folders from which sources may be read, as for `sassmith.analyze`.
        """
        return self._to_text(self._source_files(source_dirs) if source else None)

    def _source_files(self, folders: Folders) -> SourceFiles:
        from sassmith.analysis.sources import SourceFiles

        return SourceFiles(self.program, self.filename, folders)

    def _to_text(self, files: SourceFiles | None) -> str:
        from sassmith.text.printer import print_program

        is_named = any(kernel.variables for kernel in self.kernels)
        program = self.completed().program if self.from_listing and not is_named else self.program
        head = _LISTING_NOTE * self.from_listing + "".join(
            f"// Note: {' '.join(each.message.split())}.\n" for each in self.notes
        )
        with about(self.filename):
            if files:
                from sassmith.report.source_listing import source_listing

                return head + source_listing(program, files)
            return head + print_program(program)

    def completed(self) -> Module:
        """The module with all that its author left out filled in, as `to_cubin` would assemble it."""
        if self.tableless:
            message = f"there are no tables for {self.tableless}, so only `analyze` reads its listings"
            raise SassmithError(Diagnostic(message, Location(self.filename) if self.filename else None))
        if not any(
            kernel.variables or not all(instruction.control for instruction in kernel.instructions)
            for kernel in self.kernels
        ):
            return self
        from sassmith.api.completion import complete

        with about(self.filename):
            return replace(self, program=complete(self.program))

    def named(self) -> Module:
        """The module with named values and no control codes, each kernel proved to assemble to its equal.

        A kernel for which that fails stays as it is, and `notes` says why.
        """
        from sassmith.api.naming import with_names

        with about(self.filename):
            program, notes = with_names(self.completed().program)
        return replace(self, program=program, notes=(*self.notes, *notes))

    def recomputed(self) -> Module:
        """The completed module with new control codes on the lines that a hazard involves.

        Every other code stays. `notes` gains one for each line that changed.
        """
        from sassmith.api.recomputing import recompute

        with about(self.filename):
            program, notes = recompute(self.program)
        return replace(self, program=program, notes=(*self.notes, *notes))

    def to_cubin(self, *, check: bool = True) -> bytes:
        """The machine code. Unless `check` is off, what `sassmith.check` calls an error is refused."""
        from sassmith.cubin.lower import lower

        module = self.completed()
        with about(self.filename):
            if self.from_listing:
                raise SassmithError(
                    "a listing lacks the parameters, constants and relocations that a cubin needs; "
                    "run `sassmith dis` on the binary itself, or on the listing and add them to its output"
                )
            cubin = lower(module.program)
            if check:
                from sassmith.api.program_hazards import refuse_hazards

                refuse_hazards(module.program)
            return cubin

    def _repr_html_(self) -> str:
        from sassmith.report.notebook import module_html

        return module_html(self.program)

    def __repr__(self) -> str:
        return f"<Module for {self.target} with {len(self.kernels)} kernels>"


@contextmanager
def about(filename: str) -> Iterator[None]:
    """Name the file in errors that name no place, and pause the garbage collector."""
    with paused_collector(), naming(filename):
        yield
