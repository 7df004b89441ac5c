"""Dumps of cubins as text, and the user's edited copies of them."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import sassmith  # whose names load when they are used, since a build starts many processes
from sassmith.api.places import naming
from sassmith.api.selection import listed
from sassmith.binary.elf import read_elf
from sassmith.binary.summary import CubinSummary
from sassmith.binary.writing import make_directory, write_files
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.integrations.builds import SeenBuild, are_siblings
from sassmith.integrations.edited import EditedCubin, EditedText, refuse_hazards
from sassmith.integrations.files import read_text, reporting
from sassmith.integrations.usage import SettingUsage
from sassmith.targets.names import gpu_of

_STAMP = re.compile(r"^\s*//\s*sassmith build:\s*(\S+)\s+(\S+)\s+([0-9a-f]+)", re.MULTILINE)
_CODE = re.compile(r'^\s*\.(kernel|function)\s+"?([^\s"]+)', re.MULTILINE)
_STATIC_PREFIX = re.compile(r"__nv_static_(\d+)_")
_IN_EVERY_SOURCE = re.compile(r"cub::.*EmptyKernel")


def dump_text(build: SeenBuild, built: bytes, edited: EditedCubin, final: bytes) -> str:
    """The text of the `final` cubin of a build, of which ptxas made `built`."""
    from sassmith.integrations.origins import DigestedCubin, Origins

    dumped = DigestedCubin(final)
    module, names, data_edited = sassmith.Module(dumped.program), list(edited.kernels), False
    if edited.whole:
        origins = Origins.read(edited.whole.text)
        module, names = edited.whole.module(), origins.edited_in(dumped)
        data_edited = origins.data != dumped.data_digest
    origins = Origins.of(dumped if final == built else DigestedCubin(built), dumped, names, data_edited)
    stamp = f"// sassmith build: {build.name} {build.target} {build.digest} (keep this line in an edit)\n"
    return f"{stamp}{module.to_text()}{origins}"


def write_dump(text: str, build: SeenBuild, directory: Path, sources: Sequence[Path]) -> None:
    path = directory / f"{build.name}.{build.target}.{build.digest[:8]}.sass"
    make_directory(directory)
    write_files({path: text.encode()}, inputs=sources)


def read_edits(directory: Path) -> tuple[EditedText, ...]:
    """Hidden files are passed over: editors keep their locks and backups in them."""
    with reporting("read the edits", directory):
        paths = [path for path in directory.iterdir() if path.suffix.lower() == ".sass"]
    edits: dict[str, EditedText] = {}
    for path in sorted(path for path in paths if not path.name.startswith(".")):
        text = read_text(path)
        if not (stamp := _STAMP.search(text)):
            problem = "it has no `// sassmith build:` line to say which code it replaces; start from a dump"
            raise SassmithError(Diagnostic(problem, Location(str(path))))
        edit = EditedText(path, text, stamp[1], stamp[2], stamp[3])
        if (other := edits.setdefault(edit.digest, edit)) is not edit:
            problem = f"{other.path.name} replaces the same code; keep one of them"
            raise SassmithError(Diagnostic(problem, Location(str(path))))
    return tuple(edits.values())


def apply_edits(
    edits: Sequence[EditedText], build: SeenBuild, cubin: bytes, usage: SettingUsage
) -> EditedCubin:
    """The edit of this very build replaces the cubin. Those of the source's other builds replace kernels."""
    for edit in edits:
        if edit.digest == build.digest:
            usage.applied(str(edit.path))
            return EditedCubin(_replace_cubin(edit, build, cubin), edit)
    related = [edit for edit in edits if _is_of_same_source(edit, build, usage)]
    if not related:
        return EditedCubin(cubin)
    from sassmith.integrations.carrying import carry_over

    return carry_over(related, build, cubin, usage)


def _replace_cubin(edit: EditedText, build: SeenBuild, cubin: bytes) -> bytes:
    """The edit's cubin, provided that it has no hazard and offers the host all that `cubin` does."""
    from sassmith.api.patching import patch

    with naming(str(edit.path)):
        module = edit.module()
        roles = {(kernel.name, kernel.entry) for kernel in module.kernels}
        before = CubinSummary(read_elf(cubin)).kernels()
        if missing := [each.name for each in before if (each.name, each.entry) not in roles]:
            raise SassmithError(
                f"it lacks {listed(missing)}; an edit replaces the whole cubin, "
                "so keep every .kernel and .function as it was declared"
            )
        completed = module.completed()
        edited = completed.to_cubin(check=False)
        refuse_hazards(completed)
    with edit.blamed():
        return patch(cubin, edited).data


def _is_of_same_source(edit: EditedText, build: SeenBuild, usage: SettingUsage) -> bool:
    """Whether the edit is meant for this build. One that may have been gets a warning."""
    kinds = {_portable(name): kind for kind, name in _CODE.findall(edit.text)}
    shared = {name: portable for name in build.kernels if (portable := _portable(name)) in kinds}
    # A static kernel can be in several sources of a program. So can a template, whose name has a result type.
    unique = [name for name in shared if name in build.exported and not shared[name].startswith("void ")]
    is_same_source = bool(unique or (shared and edit.name == build.name))
    copies = [
        each for each in shared.values() if kinds[each] == "kernel" and not _IN_EVERY_SOURCE.search(each)
    ]
    if are_siblings(edit.name, build.name):
        usage.missed(str(edit.path), edit.unused(build, "which has other types, constants or launch options"))
    elif gpu_of(edit.target) != gpu_of(build.target):
        if is_same_source or copies:
            usage.missed(str(edit.path), edit.unused(build, f"since it was made for {edit.target}"))
    elif is_same_source:
        return True
    elif copies:
        print(edit.unused(build, f"which has its own copy of {listed(copies, 3)}"), file=sys.stderr)
    elif edit.name == build.name:
        # Two sources in different directories may have one name.
        usage.missed(str(edit.path), edit.unused(build, "which has other kernels"))
    return False


def _portable(symbol: str) -> str:
    """The demangled name, without the source's name and path that nvcc puts into a private symbol."""
    from sassmith.binary.mangling import demangle

    prefix = _STATIC_PREFIX.match(symbol)
    return demangle(symbol[prefix.end() + int(prefix[1]) + 1 :] if prefix else symbol)
