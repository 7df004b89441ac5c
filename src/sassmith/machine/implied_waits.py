"""Before Volta many waits are in no wait mask. For the simulator, this spells them out as scoreboards.

Maxwell's code counts loads with `DEPBAR.LE`. Kepler's hardware waits for each register by itself, and its
code counts texture results with `TEXDEPBAR`. Each operation that is awaited so gets a scoreboard of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from sassmith.isa.operation import Operation
from sassmith.machine.asynchronous import FIRST_IMPLIED
from sassmith.machine.model import Machine
from sassmith.machine.outstanding import counted_wait
from sassmith.machine.textures import is_texture_fetch, results_left_by
from sassmith.machine.warp_scheduler import Issue
from sassmith.program.registers import members
from sassmith.semantics import properties_of


def with_implied_waits(issues: list[Issue], operations: Sequence[Operation], machine: Machine) -> list[Issue]:
    """The issues of a loop, one for each operation. It is gone round twice, for loads that carry over."""
    if machine.core.is_interlocked:
        return _with_interlocks(issues, operations, machine)
    counts = {
        step: wait
        for step, operation in enumerate(operations)
        if properties_of(operation).waits_for_scoreboards and (wait := counted_wait(operation)).most
    }
    counted = {wait.scoreboard for wait in counts.values()}
    raisers: dict[int | None, list[int]] = defaultdict(list)
    found = issues.copy()
    for step, issue in 2 * list(enumerate(issues)) if counts else ():
        waits = [*issue.waits]
        for scoreboard in counted.intersection(issue.waits):
            waits += raisers.pop(scoreboard, ())
        if step in counts:
            held, most = raisers[counts[step].scoreboard], counts[step].most
            waits += held[:-most]
            del held[:-most]
        found[step] = issue._replace(waits=tuple(waits))
        if issue.write in counted:
            raisers[issue.write].append(FIRST_IMPLIED + step)
            found[step] = found[step]._replace(write=FIRST_IMPLIED + step)
    return found


def _with_interlocks(issues: list[Issue], operations: Sequence[Operation], machine: Machine) -> list[Issue]:
    writers: dict[int, int] = {}
    fetches: list[int] = []
    found = issues.copy()
    for step, operation in 2 * list(enumerate(operations)):
        traits = machine.traits(operation)
        waits = {writers.pop(each) for each in members(traits.reads | traits.writes) if each in writers}
        if (left := results_left_by(operation)) < len(fetches):
            waits.update(fetches[: len(fetches) - left])
            del fetches[: len(fetches) - left]
        is_late = traits.timing.scoreboarded and traits.writes
        own = FIRST_IMPLIED + step
        found[step] = issues[step]._replace(waits=tuple(waits), write=own if is_late else None)
        if is_texture_fetch(traits):
            fetches.append(own)
        elif is_late:
            writers.update(dict.fromkeys(members(traits.writes), own))
    return found
