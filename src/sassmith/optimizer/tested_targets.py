"""Which targets' code may be changed without asking, and this machine's record of `selftest`."""

from __future__ import annotations

import platform
from collections.abc import Iterable
from pathlib import Path

from sassmith.binary.writing import make_directory, reporting_writes, write_files
from sassmith.diagnostics import SassmithError
from sassmith.optimizer.cache import cache_folder
from sassmith.targets import TARGETS, load_target
from sassmith.targets.names import gpu_of


def has_run_on_hardware(target: str) -> bool:
    record = _record(target)
    return load_target(target).timing.is_measured or bool(record and record.exists())


def note_on(targets: Iterable[str]) -> str:
    """What to tell a user whose code for these targets was given to the optimiser, if anything."""
    untried = sorted({each for each in targets if each in TARGETS and not has_run_on_hardware(each)})
    return (
        f"the model of {', '.join(untried)} never ran on hardware; `sassmith selftest` tries it on your card"
        if untried
        else ""
    )


def why_untested(target: str, option: str = "--untested") -> str:
    """Why code for this target is left alone unless the user insists, or nothing if it may change."""
    if target not in TARGETS or has_run_on_hardware(target):
        return ""
    if not (TARGETS[target].cubin.second_description or TARGETS[target].is_pre_volta):
        return ""
    return (
        f"changed code for {target} never ran on hardware; "
        f"pass `sassmith selftest` on such a card in this machine, or give {option}"
    )


def record_selftest(target: str, *, passed: bool) -> None:
    record = _record(target)
    if record is None:
        raise SassmithError("there is no home folder in which to record the result; set SASSMITH_CACHE_DIR")
    if passed:
        make_directory(record.parent)
        write_files({record: b""}, inputs=())
    else:
        with reporting_writes(record):
            record.unlink(missing_ok=True)


def _record(target: str) -> Path | None:
    """It has the machine's name, since machines with other drivers may share a home folder."""
    folder = cache_folder()
    return folder and folder / "selftest" / f"{gpu_of(target)}.{platform.node()}"
