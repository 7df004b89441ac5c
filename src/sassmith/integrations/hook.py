"""What is done to each cubin of a build."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sassmith.api.cubin_tasks import CubinTask
from sassmith.api.pass_specs import file_of, read_pass
from sassmith.api.places import naming
from sassmith.api.selection import choose_kernels, listed
from sassmith.diagnostics import Diagnostic, Location, SassmithError, Severity
from sassmith.inline.ptxas import as_ptx, compile_ptx
from sassmith.integrations.builds import SeenBuild, identify, plain_name
from sassmith.integrations.edits import apply_edits, dump_text, read_edits, write_dump
from sassmith.integrations.files import read_text
from sassmith.integrations.usage import BuildUsage, SettingUsage
from sassmith.optimizer.cache import key_of
from sassmith.optimizer.settings import TIME_LIMIT, Bounds, Guide, Settings
from sassmith.optimizer.tested_targets import note_on, why_untested
from sassmith.optimizer.winners import read_winners, winners_in
from sassmith.optimizer.workers import Workers
from sassmith.targets import TARGETS

if TYPE_CHECKING:
    from sassmith.passes.intents import Pass
    from sassmith.report.kernel_summary import KernelSummary

PathName = str | os.PathLike[str]


def is_disabled() -> bool:
    return os.environ.get("SASSMITH_DISABLE", "").strip().lower() not in ("", "0", "false", "no", "off")


class Hook:
    """A function from ptxas's cubin to the one that is to run.

    The first that applies decides: an edit in the directory `edits`, a winner in the file `tuned`, or the
    optimiser with the `passes`, on the kernels that match `kernel`. A pass is a function, or a string as for
    `sassmith opt --passes`. The result is written as text into the directory `dump`. The edits and the
    winners are read once, when the hook is made. `untested` and `time_limit` are as for `optimize`.
    """

    def __init__(
        self,
        *,
        optimize: bool = True,
        passes: Sequence[Pass | str] = (),
        kernel: str | None = None,
        dump: PathName | None = None,
        edits: PathName | None = None,
        tuned: PathName | None = None,
        untested: bool = False,
        time_limit: float = TIME_LIMIT,
        verbose: bool = False,
    ) -> None:
        if is_disabled():
            # The switch is also the way round a broken edit or pass, so none is read.
            passes, edits, tuned = (), None, None
        if isinstance(passes, str) or not all(isinstance(each, str) or callable(each) for each in passes):
            raise SassmithError(f"passes is a list of functions and strings, not {passes!r}")
        if passes and not optimize:
            raise SassmithError("passes run inside the optimiser, so it cannot be off; leave one of them out")
        if dump is not None and edits is not None and Path(dump).resolve() == Path(edits).resolve():
            raise SassmithError("a dump would overwrite the edits; give each a directory of its own")
        self._optimizes, self._pattern, self._verbose = optimize, kernel, verbose
        self._passes = [
            os.path.abspath(each) if isinstance(each, str) and file_of(each) else each for each in passes
        ]
        self._dump = None if dump is None else Path(dump).absolute()
        self._edit_directory = None if edits is None else Path(edits).absolute()
        self._edits = read_edits(self._edit_directory) if self._edit_directory else ()
        self._tuned = None if tuned is None else Path(tuned).absolute()
        self._winners = {} if tuned is None else read_winners(Path(tuned))
        self._untested, self._settings = untested, Settings(time_limit=time_limit)
        files = (file_of(each) for each in self._passes if isinstance(each, str))
        self._pass_texts = {path: read_text(path) for path in files if path}
        self._sources: list[Path] = []
        """The files that the build reads, if known. A dump is no more readable than they are."""
        self._usage = SettingUsage()
        self._read_passes()  # so that a wrong one is refused now

    def __call__(
        self, cubin: bytes | str, name: str = "cubin", *, shared_memory: int = 0, options: Sequence[str] = ()
    ) -> bytes:
        """`name` says which source it came from, in messages and in the names of dumps.

        `shared_memory` is the dynamic shared memory that its kernels are launched with, where that is known.
        PTX, which may have inline SASS, is first compiled for its `.target`; the `options` go to ptxas.
        """
        if ptx := as_ptx(cubin):
            cubin = compile_ptx(ptx, options, name, sys.stderr)
        elif isinstance(cubin, str) or options:
            raise SassmithError(f"{name} is not PTX, and only PTX can be given as text or with options")
        if is_disabled():
            return cubin
        cubin = bytes(cubin)
        with naming(name):
            build = identify(cubin, name)
            if not build.kernels:
                return cubin
            chosen = self._choose(build.name, build.kernels)
            edited = apply_edits(self._edits, build, cubin, self._usage)
            final = edited.cubin
            if edited.whole:
                self._note(build, f"replaced by {edited.whole.path}")
            else:
                for kernel, path in edited.kernels.items():
                    self._note(build, f"{kernel}: replaced by {path}")
                others = [each for each in chosen if each not in edited.kernels]
                final = self._improve(final, build, others, shared_memory)
            if self._dump:
                try:
                    text = dump_text(build, cubin, edited, final)
                except SassmithError as error:
                    _warn(build, f"it is not dumped: {error.diagnostics[0].message}")
                else:
                    write_dump(text, build, self._dump, self._sources)
        return final

    @cached_property
    def _key(self) -> str:
        """A key for a compiler's cache, which differs wherever the results may."""
        # What a function does cannot be told from outside, and a dump has to be written every time.
        once = os.urandom(16) if self._dump or not self._travels else b""
        settings = (self._optimizes, self._pattern, self._passes, self._pass_texts, self._winners)
        edits = [edit.text for edit in self._edits]
        allowed = self._untested or [each for each in TARGETS if not why_untested(each)]
        return key_of(once, settings, self._settings, edits, allowed)[:32]

    @property
    def _travels(self) -> bool:
        """Whether it can be pickled for another process."""
        return all(isinstance(each, str) for each in self._passes)

    @property
    def _inputs(self) -> list[Path]:
        """A build is out of date when one of these changes."""
        return [
            *filter(None, [self._edit_directory, self._tuned]),
            *(edit.path for edit in self._edits),
            *self._pass_texts,
        ]

    @contextmanager
    def _whole_build(self) -> Iterator[None]:
        """Holds back the warnings of what did not apply until the end, since a later cubin may need it."""
        with tempfile.TemporaryDirectory(prefix="sassmith-") as directory:
            self._usage = usage = BuildUsage(Path(directory))
            try:
                yield
            finally:
                self._usage = SettingUsage()
                usage.report()

    def _expect(self, name: str, kernel: str) -> None:
        """Records what applies to a source of one kernel, since a cache may answer in the hook's place."""
        self._choose(name, [kernel])
        for edit in self._edits:
            if edit.name == plain_name(name):
                self._usage.applied(str(edit.path))

    def _choose(self, name: str, kernels: Sequence[str]) -> Sequence[str]:
        """The kernels that match the pattern, which may be for another part of the build."""
        if not self._pattern:
            return kernels
        try:
            chosen = choose_kernels(kernels, self._pattern)
        except SassmithError:
            problem = f"no kernel matches {self._pattern}; {name} has {listed(kernels, 3)}"
            warning = Diagnostic(problem, severity=Severity.WARNING, rule="unused-pattern")
            self._usage.missed(self._pattern, warning)
            return ()
        self._usage.applied(self._pattern)
        return chosen

    def _read_passes(self) -> list[Pass]:
        for path, text in self._pass_texts.items():
            if read_text(path) != text:
                raise SassmithError(
                    Diagnostic("this pass changed while in use; start again", Location(str(path)))
                )
        return [read_pass(each) if isinstance(each, str) else each for each in self._passes]

    def _improve(self, cubin: bytes, build: SeenBuild, chosen: Sequence[str], shared_memory: int) -> bytes:
        winners = winners_in(cubin, self._winners)
        recipes: dict[str, Guide] = {name: each.variant for name, each in winners.items() if each.variant}
        others: dict[str, Guide] = {name: None for name in chosen if self._optimizes and name not in winners}
        for name in sorted(winners.keys() - recipes.keys()):
            self._note(build, f"{name}: tuned, unchanged")
        if not recipes and not others:
            return cubin
        if not self._untested and (
            reason := why_untested(build.target, "--sassmith-untested or untested=True")
        ):
            self._usage.say_once(Diagnostic(f"left as it is: {reason}", severity=Severity.WARNING))
            return cubin
        if note := note_on([build.target]):
            self._usage.say_once(Diagnostic(note, severity=Severity.NOTE))
        settings = replace(self._settings, bounds=Bounds(shared_memory=shared_memory))
        passes = tuple(self._read_passes()) if others else ()
        # A winner is built as it was timed, with no pass.
        for guides, own in ((recipes, settings), (others, replace(settings, passes=passes))):
            if guides:
                result = CubinTask(cubin, build.target, guides, own).run_by_kernel(Workers(), lambda _: None)
                if result.unreadable:
                    _warn(build, f"left as it is: {result.unreadable[0].message}")
                    break
                for summary in result.summaries:
                    self._report(build, summary, is_tuned=guides is recipes)
                cubin = result.cubin or cubin
        return cubin

    def _report(self, build: SeenBuild, kernel: KernelSummary, *, is_tuned: bool) -> None:
        if kernel.reason and is_tuned:
            _warn(
                build,
                f"the tuned variant of {kernel.name} cannot be built, so tune it again: {kernel.reason}",
            )
        elif kernel.reason and self._passes:
            _warn(build, f"the passes were not applied to {kernel.name}: {kernel.reason}")
        elif kernel.reason:
            self._note(build, f"{kernel.name}: unchanged, {kernel.reason}")
        elif kernel.cycles:
            gain = kernel.cycles[0] / kernel.cycles[1]
            self._note(build, f"{kernel.name}: changed, predicted gain {gain:.2f}")
        else:
            self._note(build, f"{kernel.name}: tuned, {kernel.variant}")

    def _note(self, build: SeenBuild, message: str) -> None:
        if self._verbose:
            _warn(build, message, Severity.NOTE)


def _warn(build: SeenBuild, message: str, severity: Severity = Severity.WARNING) -> None:
    print(Diagnostic(message, Location(f"{build.name}({build.target})"), severity=severity), file=sys.stderr)
