"""`sassmith.analyze` and `sassmith.diff`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any

from sassmith.analysis.alignment import align
from sassmith.analysis.comparison import KernelChange, compare
from sassmith.analysis.finding import CostFinding
from sassmith.analysis.footprint import Footprints, KnownLaunch
from sassmith.analysis.profile import Profile, read_profiles
from sassmith.analysis.rules import find_waste
from sassmith.analysis.sources import Folders, SourceFiles
from sassmith.analysis.study import Study
from sassmith.analysis.summary import KernelAnalysis, summarise
from sassmith.api.left_out import compare_rest
from sassmith.api.module import Module, about
from sassmith.checks.equivalence.interface import differing_data
from sassmith.diagnostics import SassmithError, Severity
from sassmith.machine.model import load_machine
from sassmith.machine.simulator import Level
from sassmith.program.kernel import Kernel
from sassmith.report import data, terminal
from sassmith.targets import load_target
from sassmith.targets.tableless import TABLELESS


@dataclass(frozen=True, slots=True, repr=False)
class Analysis:
    """Where the cycles of a module's kernels go."""

    filename: str
    target: str
    findings: tuple[CostFinding, ...]
    """The findings, with the costliest first."""
    kernels: tuple[KernelAnalysis, ...]
    """There are none for Fermi and sm_30, whose timing is not modelled."""
    _files: SourceFiles = field(compare=False)
    notes: tuple[str, ...] = ()
    """What the input did not show, so that the figures rest on something that stands in for it."""

    def to_json(self) -> dict[str, Any]:
        return data.analysis_json(self.target, self.findings, self.kernels) | _notes_json(self.notes)

    def to_text(self, *, listing: bool = False, color: bool = False) -> str:
        """The report as text. With `listing`, every instruction follows under its source line."""
        files = self._files if listing else None
        text = terminal.analysis_text(self.target, self.findings, self.kernels, files, terminal.Pen(color))
        return text + "".join(f"{note}\n" for note in self.notes)

    def to_html(self) -> str:
        """The report as one self-contained page. It holds the source lines near those that made code."""
        from sassmith.report.page import analysis_page

        if self.target in TABLELESS:
            raise SassmithError(f"the page shows cycles, and {self.target} has no model; use text or JSON")
        return analysis_page(self.filename, self.to_json(), self.kernels, self._files)

    def to_sarif(self) -> dict[str, Any]:
        """The findings in SARIF 2.1.0, for CI."""
        from sassmith.report.sarif import sarif_document

        return sarif_document(self.filename, self.findings)

    def _repr_html_(self) -> str | None:
        from sassmith.report.notebook import framed

        return None if self.target in TABLELESS else framed(self.to_html())

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<Analysis of {len(self.kernels)} kernels with {len(self.findings)} findings>"


@dataclass(frozen=True, slots=True)
class Diff:
    """What changed from one build to another."""

    kernels: tuple[KernelChange, ...] = field(repr=False)
    differing: tuple[str, ...] = ()
    """What differs besides the kernels: constants, variables, and other parts of the two files."""
    left_out: tuple[str, ...] = ()
    """The parts of the two files that were not compared."""
    notes: tuple[str, ...] = ()
    """What either input did not show, as in `Analysis.notes`."""

    @property
    def regressions(self) -> list[str]:
        return [
            f"{change.name}: {regression}" for change in self.kernels for regression in change.regressions
        ]

    def to_json(self) -> dict[str, Any]:
        rest = {"differing": list(self.differing), "left_out": list(self.left_out)}
        return data.diff_json(self.kernels, self.regressions) | rest | _notes_json(self.notes)

    def to_text(self, *, listing: bool = True, color: bool = False) -> str:
        from sassmith.report.changes import diff_text

        rest = [f"also differs: {what}\n" for what in self.differing]
        rest += [f"not compared: {what}\n" for what in self.left_out]
        rest += [f"{note}\n" for note in self.notes]
        return diff_text(self.kernels, terminal.Pen(color), listing=listing) + "".join(rest)

    def __str__(self) -> str:
        return self.to_text()


def analyze(
    module: Module,
    *,
    threads: int | Sequence[int] | None = None,
    shared_memory: int | None = None,
    blocks_per_sm: int | None = None,
    memory: str = "L2",
    profile: str | os.PathLike[str] | None = None,
    source_dirs: Folders = (),
) -> Analysis:
    """Predict every kernel's cycles, and find what wastes them. It needs no GPU.

    A launch has `threads` in a block, as a number or as its sides. Each block has `shared_memory` bytes of
    dynamic shared memory, and the grid gives a multiprocessor at most `blocks_per_sm`. Global loads are
    served by `memory`: L1, L2 or DRAM. `profile` names an Nsight Compute report, which gives the launch and
    what really ran.

    A source file is shown if it lies in the working directory or in one of `source_dirs`, or has the size
    and time that the line table records.
    """
    files = module._source_files(source_dirs)
    launch, block = _launch_of(threads, shared_memory, blocks_per_sm)
    if module.tableless and profile is None:
        return _without_timing(module, launch, memory, files)
    studies = _Studies(module, launch, memory, block)
    entries = [kernel for kernel in studies.kernels.values() if kernel.entry]
    profiles = (
        {} if profile is None else read_profiles(Path(profile), entries, load_target(module.target).codec)
    )
    findings: list[CostFinding] = []
    summaries = []
    with about(module.filename):
        for kernel in studies.kernels.values():
            study = studies.of(kernel, profiles.get(kernel.name))
            findings += find_waste(study, files)
            summaries.append(summarise(study))
    findings.sort(key=lambda finding: _rank(finding, profiles), reverse=True)
    return Analysis(
        module.filename, module.target, tuple(findings), tuple(summaries), files, module.note_lines
    )


def _without_timing(module: Module, launch: KnownLaunch, memory: str, files: SourceFiles) -> Analysis:
    """The findings of a listing for Fermi or sm_30. Cycles would be another GPU's, so it has none."""
    target = TABLELESS[module.tableless]
    studies = _Studies(replace(module, tableless=""), launch, memory)
    with about(module.filename):
        findings = [
            replace(
                each,
                offset=target.own_address(each.offset),
                offsets=tuple(map(target.own_address, each.offsets)),
            )
            for kernel in studies.kernels.values()
            for each in find_waste(studies.of(kernel), files, is_timed=False)
        ]
    findings.sort(key=lambda finding: _rank(finding, {}), reverse=True)
    return Analysis(module.filename, module.target, tuple(findings), (), files, module.note_lines)


def diff(
    before: Module,
    after: Module,
    *,
    threads: int | Sequence[int] | None = None,
    shared_memory: int | None = None,
    blocks_per_sm: int | None = None,
    memory: str = "L2",
    tolerance: float = 0.02,
) -> Diff:
    """Compare the kernels of one name, or the only two. `tolerance` is the part by which cycles may grow."""
    if not tolerance >= 0:
        raise SassmithError("the tolerance cannot be negative")
    launch, block = _launch_of(threads, shared_memory, blocks_per_sm)
    old, new = _Studies(before, launch, memory, block), _Studies(after, launch, memory, block)
    names = [(name, name) for name in old.kernels | new.kernels]
    if len(old.kernels) == len(new.kernels) == 1:
        names = list(zip(old.kernels, new.kernels, strict=True))
    changes = []
    for old_name, new_name in names:
        with about(before.filename):
            a = old.of(old.kernels[old_name]) if old_name in old.kernels else None
        with about(after.filename):
            b = new.of(new.kernels[new_name], like=a) if new_name in new.kernels else None
        if a and b:
            first = summarise(a)
            second = first if b is a else summarise(b)
            changes.append(compare(first, second, align(a.function, b.function), tolerance))
        else:
            changes.append(KernelChange(summarise(a) if a else None, summarise(b) if b else None))
    rest = compare_rest(before, after)
    differing = (*differing_data(before.program, after.program), *rest.differing)
    return Diff(tuple(changes), differing, rest.not_compared, before.note_lines + after.note_lines)


def _notes_json(notes: Sequence[str]) -> dict[str, list[str]]:
    return {"notes": list(notes)} if notes else {}


def _launch_of(
    threads: int | Sequence[int] | None, shared_memory: int | None, blocks_per_sm: int | None
) -> tuple[KnownLaunch, tuple[int, ...]]:
    """The launch, and the sides of its blocks if they are given."""
    if not isinstance(threads, Sequence):
        return KnownLaunch(threads, shared_memory, blocks_per_sm), ()
    if not 1 <= len(threads) <= 3 or min(threads) < 1:
        raise SassmithError(f"a block has one to three sides of at least 1, not {threads}")
    return KnownLaunch(prod(threads), shared_memory, blocks_per_sm), tuple(threads)


class _Studies:
    def __init__(self, module: Module, launch: KnownLaunch, memory: str, block: Sequence[int] = ()) -> None:
        if memory.upper() not in Level.__members__:
            raise SassmithError(f"there is no memory {memory}; the levels are {', '.join(Level)}")
        program = module.completed().program
        self.kernels = {kernel.name: kernel for kernel in program.kernels if kernel.instructions}
        self._launch, self._level, self._block = launch, Level[memory.upper()], block
        self._machine, self._footprints = load_machine(program.target), Footprints(program)

    def of(self, kernel: Kernel, profile: Profile | None = None, *, like: Study | None = None) -> Study:
        """The kernel's study, which is `like` if that is of the same code in the same launch."""
        launch = self._launch.over(profile.launch) if profile else self._launch
        footprint = self._footprints.of(kernel, launch)
        if like and (like.code.machine, like.footprint, like.kernel) == (self._machine, footprint, kernel):
            return like
        return Study(kernel, self._machine, footprint, self._level, profile, self._block)


def _rank(finding: CostFinding, profiles: Mapping[str, Profile]) -> tuple[float, bool, float]:
    """A finding's rank: its measured seconds if there are any, then its severity, and then its share."""
    profile = profiles.get(finding.kernel)
    return (
        finding.share * profile.seconds if profile else 0,
        finding.severity is Severity.WARNING,
        finding.share,
    )
