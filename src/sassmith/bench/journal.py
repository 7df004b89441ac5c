"""Runs a survey, and keeps each finished step on disk so that an interrupted one goes on where it stopped."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sassmith.bench.harness import machine_to_measure
from sassmith.bench.measured_file import as_text, model_from
from sassmith.bench.survey import SurveyStep, plan
from sassmith.diagnostics import Diagnostic, Location, SassmithError

Progress = Callable[[int, int, str], None]
"""This is told before each step how many are done, how many there are, and what comes next."""


def measure_target(journal: Path, *, target: str | None = None, progress: Progress | None = None) -> str:
    """The text of the current GPU's `.measured.json`. Delete the journal to measure afresh."""
    from sassmith import gpu

    device = gpu.current_device()
    machine = machine_to_measure(target or device.target)
    origin = {"card": device.name, "target": device.target, "highest clock in MHz": device.clock_mhz}
    return as_text(model_from(run_steps(plan(machine), journal, origin, progress), origin))


def run_steps(
    steps: Mapping[SurveyStep, Callable[[], Any]],
    journal: Path,
    origin: Mapping[str, Any],
    progress: Progress | None,
) -> dict[SurveyStep, Any]:
    """Runs the steps that the journal lacks. It has a line of JSON for the origin, and one for each step."""
    try:
        kept = journal.read_bytes() if journal.exists() else b""
        whole = kept[: kept.rfind(b"\n") + 1]  # an interruption may have cut the last line short
        done = _read(whole or kept, journal, origin)
        with journal.open("a", buffering=1, encoding="utf-8") as stream:
            stream.truncate(len(whole))
            if not whole:
                print(json.dumps(origin), file=stream)
            for number, (step, run) in enumerate(steps.items()):
                if step not in done:
                    if progress:
                        progress(number, len(steps), ": ".join(step))
                    done[step] = run()
                    print(json.dumps([*step, done[step]]), file=stream)
    except OSError as error:
        problem = f"cannot keep the survey's progress here: {error.strerror}"
        raise SassmithError(Diagnostic(problem, Location(str(journal)))) from error
    return {step: done[step] for step in steps}


def _read(data: bytes, journal: Path, origin: Mapping[str, Any]) -> dict[SurveyStep, Any]:
    if not data:
        return {}
    try:
        first, *rest = map(json.loads, data.splitlines())
        if first == origin:
            return {(section, name): result for section, name, result in rest}
    except (ValueError, TypeError):
        pass
    problem = "this is not the progress of a survey of this card"
    raise SassmithError(Diagnostic(problem, Location(str(journal)), "delete it to start afresh"))
