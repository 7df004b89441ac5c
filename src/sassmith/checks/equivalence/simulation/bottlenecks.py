"""Follows A round a loop with inner loops, such as a sine's slow path, to the regions that it surely runs.

Ways that meet are merged, with an unknown wherever they differ. An inner loop is taken to end, and starts
with an unknown in all that it writes, so one pass through it stands for its last iteration.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.equivalence.locations import holds_truth
from sassmith.checks.equivalence.simulation.expressions import Expression
from sassmith.checks.equivalence.simulation.following import Follower, Progress
from sassmith.checks.equivalence.simulation.traces import Trace


def bottlenecks(follower: Follower, start: Progress) -> Iterator[tuple[int, Trace]]:
    """The traces on every way on, each with the number of its iteration, until some way leaves the loop."""
    regions, loops = follower.runner.regions, follower.runner.regions.flow.loops
    around = [header for header, body in loops.items() if start.cut in body]
    outer = min(around, key=lambda header: len(loops[header]), default=None)
    if outer is None or outer in regions.innermost:
        return

    def unknown(location: int) -> Expression:
        return start.given.algebra.fresh(location, is_truth=holds_truth(location))

    waiting = {(0, regions.order[start.cut], start.cut): start.state}
    while waiting:
        iteration, order, cut = place = min(waiting)
        written = follower.runner.written_in(cut) if cut != outer and cut in loops else ()
        state = {at: unknown(at) if at in written else value for at, value in waiting.pop(place).items()}
        here = Progress(cut, state, start.given)
        if (trace := follower.trace_from(here)).crosses_lanes:
            return
        if not waiting:
            yield iteration, trace
        for way in follower.advance(here):
            if way.cut != outer and cut in loops.get(way.cut, ()):
                continue
            if way.cut not in loops[outer] or (way.cut != outer and regions.order[way.cut] <= order):
                return
            place = iteration + (way.cut == outer), regions.order[way.cut], way.cut
            other = waiting.get(place, way.state)
            waiting[place] = {
                at: each if each is other[at] else unknown(at) for at, each in way.state.items()
            }
