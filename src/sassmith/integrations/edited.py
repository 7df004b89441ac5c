"""A user's edited copy of a dump, and the cubin that edits make."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import sassmith  # whose names load when they are used, since a build starts many processes
from sassmith.diagnostics import Diagnostic, Location, SassmithError, Severity
from sassmith.integrations.builds import SeenBuild


@dataclass(frozen=True, slots=True)
class EditedText:
    path: Path
    text: str
    name: str
    target: str
    digest: str
    """The digest of the build that the text was dumped from."""

    def module(self) -> sassmith.Module:
        module = sassmith.parse(self.text, str(self.path))
        if module.target != self.target:
            problem = f"it is for {module.target}, but replaces code for {self.target}; restore its .target"
            raise SassmithError(Diagnostic(problem, Location(str(self.path))))
        return module

    def unused(self, build: SeenBuild, why: str) -> Diagnostic:
        problem = f"this edit is not applied to {build.name} for {build.target}, {why}"
        return Diagnostic(problem, Location(str(self.path)), severity=Severity.WARNING, rule="unused-edit")

    def stale(self, build: SeenBuild, why: str) -> SassmithError:
        if self.target != build.target:
            problem = (
                f"this edit was made for {self.target}, and {build.name} is being built for {build.target}"
            )
        elif self.name != build.name:
            problem = (
                f"this edit was made from {self.name}, and {build.name} has other code for its kernels: {why}"
            )
        else:
            problem = f"this edit was made from an older build of {build.name} for {build.target}: {why}"
        way_out = (
            "move it away, dump the code again and carry the edit over; "
            "if the kernels are built in several ways, keep a dump of each beside it"
        )
        return SassmithError(Diagnostic(problem, Location(str(self.path)), way_out, rule="stale-edit"))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Makes errors about the cubins point at this edit."""
        try:
            yield
        except SassmithError as error:
            place = Location(str(self.path))
            raise SassmithError(replace(each, location=place) for each in error.diagnostics) from None


@dataclass(frozen=True, slots=True)
class EditedCubin:
    """A build's cubin after the edits that apply to it, if any do."""

    cubin: bytes
    whole: EditedText | None = None
    """The edit of this very build, which has replaced all of the cubin."""
    kernels: Mapping[str, Path] = field(default_factory=dict)
    """The kernels that edits of other builds have replaced, each with its edit."""


def refuse_hazards(module: sassmith.Module) -> None:
    """Checks an edit as `asm` does, with the same warnings."""
    findings = sassmith.check(module)
    for finding in findings:
        if finding.severity is Severity.WARNING:
            print(finding, file=sys.stderr)
    if errors := [finding for finding in findings if finding.severity is Severity.ERROR]:
        raise sassmith.HazardError(errors)
