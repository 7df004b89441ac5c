"""Finds results of Kepler's texture unit that are used with no TEXDEPBAR to wait for them."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.finding import Finding, finding, first_name, named
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.textures import RunningFetches


def missing_texture_waits(code: Code) -> Iterator[Finding]:
    if not code.machine.core.is_interlocked:
        return
    running = RunningFetches(code)
    for fetch in running.fetches:
        for hazard, _, position, registers, *_ in running.conflicts(fetch):
            use = "read" if hazard is Hazard.READ_AFTER_WRITE else "written"
            yield finding(
                code,
                "missing-wait",
                position,
                f"{first_name(registers)} is {use} by {code.operations[position].name} while "
                f"{named(code, fetch)} may not have written it yet",
                "put TEXDEPBAR before this line, with no higher count than the fetches that follow that one",
                registers=registers,
                other=fetch,
            )
