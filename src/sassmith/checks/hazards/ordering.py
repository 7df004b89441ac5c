"""Checks the memory ordering that control codes carry: acquires, fences and groups of asynchronous copies."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.finding import Finding, finding, named, place
from sassmith.diagnostics import Severity
from sassmith.machine.code import Code
from sassmith.machine.idioms import Idiom, commits_on_write, find_idioms, group_scoreboard
from sassmith.machine.outstanding import counted_wait
from sassmith.machine.spacers import BEFORE_A_COPY, SpacerRow, Spacing
from sassmith.machine.walks import Conflict


def missing_order(code: Code) -> Iterator[Finding]:
    for setter, ordering in find_idioms(code, certain_only=True):
        for conflict in ordering.conflicts(setter):
            yield describe_missing_order(code, ordering.idiom, conflict)


def describe_missing_order(code: Code, idiom: Idiom, conflict: Conflict) -> Finding:
    setter, waiter = conflict.first, conflict.second
    scoreboard = code.controls[setter].write
    return finding(
        code,
        "missing-order",
        waiter,
        f"{code.operations[waiter].name} does not wait for {named(code, setter)}, "
        f"so the {idiom.purpose} orders nothing",
        f"set a write scoreboard {place(code, setter)} and wait on it here"
        if scoreboard is None
        else f"wait on scoreboard {scoreboard} here",
        other=setter,
    )


def uncounted_copies(code: Code) -> Iterator[Finding]:
    """Finds commits whose scoreboard no DEPBAR.LE counts, so that nothing waits for their copies."""
    commits = [at for at in code.positions_where(lambda each: each.commits) if not code.finishes_all(at)]
    waits = code.positions_where(lambda each: each.waits_for_scoreboards) if commits else []
    named_waits = {at: n for at in waits if (n := counted_wait(code.operations[at]).scoreboard) is not None}
    if not named_waits:
        return
    raised = {n for at in code.reachable for n in (code.controls[at].write, code.controls[at].read)}
    of_commits, counted = {group_scoreboard(code, at) for at in commits}, set(named_waits.values())
    counting = [at for at, n in named_waits.items() if n in of_commits]
    counting += [at for at, n in named_waits.items() if n not in raised]
    for commit in commits:
        scoreboard = group_scoreboard(code, commit)
        if scoreboard not in counted and (counting or scoreboard is None):
            wait = next(iter(counting or named_waits))
            kind = "W" if commits_on_write(code, commit) else "R"
            yield finding(
                code,
                "uncounted-copy",
                commit,
                f"{named(code, wait)} counts scoreboard {named_waits[wait]}, which this "
                f"{code.operations[commit].name} does not raise, so it does not wait for these copies",
                f"write {kind}{named_waits[wait]} {place(code, commit)}",
                other=wait,
            )


def crowded_copies(code: Code) -> Iterator[Finding]:
    if not code.positions_where(lambda each: each.copies):
        return
    rows = Spacing(code.operations, code.flow.reachable_blocks, code.graph.predecessors).crowded_copies()
    for copy, spacers, access in {row.follower: row for row in sorted(rows, key=_shortage)}.values():
        assert access is not None
        yield finding(
            code,
            "copy-too-soon",
            copy,
            f"{code.operations[copy].name} may overtake {named(code, access)}: "
            f"it has {len(spacers)} of the {BEFORE_A_COPY} spacers that ptxas leaves between them",
            f"put {BEFORE_A_COPY - len(spacers)} more of `@!PT LDS RZ, [RZ]` before it",
            severity=Severity.WARNING,
            other=access,
        )


def _shortage(row: SpacerRow) -> int:
    return BEFORE_A_COPY - len(row.spacers)
