"""Dumps of cubins as text, and the user's edited copies of them."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sassmith.api.module import Module, parse
from sassmith.diagnostics import Diagnostic, Location, SassmithError, Severity
from sassmith.integrations.builds import Build
from sassmith.integrations.files import read_text, reporting, write_whole

_STAMP = re.compile(r"^\s*//\s*sassmith build:\s*(\S+)\s+(\S+)\s+([0-9a-f]+)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Edit:
    path: Path
    text: str
    name: str
    target: str
    digest: str
    """Of the build that it was dumped from."""

    def module(self) -> Module:
        return parse(self.text, str(self.path))


def dump(module: Module, build: Build, directory: Path) -> None:
    stamp = f"// sassmith build: {build.name} {build.target} {build.digest} (keep this line in an edit)\n"
    write_whole(directory / f"{build.name}.{build.target}.{build.digest[:8]}.sass", stamp + module.to_text())


def read_edits(directory: Path) -> tuple[Edit, ...]:
    """Hidden files are passed over: editors keep their locks and backups in them."""
    with reporting("read the edits", directory):
        paths = [path for path in directory.iterdir() if path.suffix.lower() == ".sass"]
    edits: dict[str, Edit] = {}
    for path in sorted(path for path in paths if not path.name.startswith(".")):
        text = read_text(path)
        if not (stamp := _STAMP.search(text)):
            problem = "it has no `// sassmith build:` line to say which code it replaces; start from a dump"
            raise SassmithError(Diagnostic(problem, Location(str(path))))
        edit = Edit(path, text, stamp[1], stamp[2], stamp[3])
        if (other := edits.setdefault(edit.digest, edit)) is not edit:
            problem = f"{other.path.name} replaces the same code; keep one of them"
            raise SassmithError(Diagnostic(problem, Location(str(path))))
    return tuple(edits.values())


def find_edit(edits: Sequence[Edit], build: Build) -> Module | None:
    """An edit of an older build of the same source is an error."""
    for edit in edits:
        if edit.digest == build.digest:
            return _replacement(edit, build)
    for edit in edits:
        if (edit.name, edit.target) == (build.name, build.target):
            _refuse_stale(edit, build)
    return None


def _replacement(edit: Edit, build: Build) -> Module:
    module = edit.module()
    if module.target != build.target:
        problem = f"it is for {module.target}, but replaces code for {build.target}; restore its .target"
    elif missing := set(build.kernels) - {kernel.name for kernel in module.kernels}:
        problem = f"it lacks {', '.join(sorted(missing))}; an edit replaces the whole cubin, so keep them all"
    else:
        return module
    raise SassmithError(Diagnostic(problem, Location(str(edit.path))))


def _refuse_stale(edit: Edit, build: Build) -> None:
    place = Location(str(edit.path))
    if not any(kernel.name in build.kernels for kernel in edit.module().kernels):
        # Two sources in different directories may have one name.
        problem = f"this edit is not applied to the {build.name} being compiled, which has other kernels"
        print(Diagnostic(problem, place, severity=Severity.WARNING), file=sys.stderr)
        return
    raise SassmithError(
        Diagnostic(
            f"this edit was made from an older build of {build.name} for {build.target}: "
            "the source, its options or the compiler changed since",
            place,
            help="move it away, dump the code again and carry the edit over; "
            "if the source is built in several ways, keep a dump of each beside it",
            rule="stale-edit",
        )
    )
