"""The difference between two builds, as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from sassmith.analysis.alignment import AlignedPair, EditKind
from sassmith.analysis.comparison import KernelChange, LoopChange
from sassmith.analysis.summary import KernelAnalysis
from sassmith.binary.mangling import demangle
from sassmith.report.terminal import Pen, amount, bound_of, title_of

_CONTEXT = 2
_COLUMN = 56
_MOST_MNEMONICS = 8
_MARKS = {
    EditKind.SAME: (" ", "dim"),
    EditKind.REWIRED: ("~", "yellow"),
    EditKind.REMOVED: ("-", "red"),
    EditKind.ADDED: ("+", "green"),
}


def diff_text(changes: Sequence[KernelChange], pen: Pen, *, listing: bool) -> str:
    lines: list[str] = []
    differing = 0
    for change in changes:
        before, after = change.before, change.after
        if not (before and after):
            body = [f"  only in the {'first' if before else 'second'} build"]
        else:
            body = [*_figures(before, after), *(line for loop in change.loops for line in _loop(loop, pen))]
            if change.is_renaming and _code(before) != _code(after):
                body.append(
                    "  the same instructions in the same order, with other registers or control codes"
                )
            body += (pen(f"  regression: {regression}", "red") for regression in change.regressions)
            if not change.is_renaming:
                edits = sum(row.edit is not EditKind.SAME for row in change.rows)
                body += (
                    ["", *_listing(before, after, change.rows, pen)]
                    if listing
                    else [f"  {edits:,} lines differ"]
                )
        if body:
            differing += 1
            lines += [pen(demangle(change.name), "bold"), *body, ""]
    regressions = sum(len(change.regressions) for change in changes)
    return "\n".join(
        [*lines, f"kernels: {len(changes)}, changed: {differing}, regressions: {regressions}", ""]
    )


def _code(kernel: KernelAnalysis) -> list[tuple[str, str]]:
    return [(each.control, each.text) for each in kernel.instructions]


def _figures(before: KernelAnalysis, after: KernelAnalysis) -> Iterator[str]:
    def figures(kernel: KernelAnalysis) -> dict[str, int]:
        return {
            "instructions": len(kernel.instructions),
            "registers": kernel.registers,
            "live at the peak": kernel.live_registers,
            "spill instructions": kernel.spills,
            "stack bytes": kernel.stack,
            "shared bytes": kernel.shared_memory,
            "warps that fit": kernel.occupancy.warps if kernel.entry else 0,
        }

    for (name, old), new in zip(figures(before).items(), figures(after).values(), strict=True):
        if old != new:
            yield f"  {name:<19}{old:,} -> {new:,}"


def _loop(change: LoopChange, pen: Pen) -> Iterator[str]:
    old, new = change.before, change.after
    if not (old and new):
        if only := old or new:
            which = "first" if old else "second"
            yield pen(f"  {title_of(only)}: only in the {which} build, {amount(only.cycles)} cycles")
        return
    if old.cycles == new.cycles and old.stages == new.stages and not change.mix:
        return
    cycles = f"{amount(old.cycles)} -> {amount(new.cycles)} cycles"
    if change.unrolling != 1:
        cycles += f" for {change.unrolling:g} times the work"
    if change.slowdown is not None:
        cycles += f" ({change.slowdown:+.0%})"
    bounds = " -> ".join(dict.fromkeys((bound_of(old), bound_of(new))))
    yield pen(f"  {title_of(new)}: {cycles}, bound by {bounds}")
    if change.mix:
        mix = ", ".join(f"{name} {more:+}" for name, more in islice(change.mix.items(), _MOST_MNEMONICS))
        yield f"    {old.instructions:,} -> {new.instructions:,} instructions: {mix}"
    if old.stages != new.stages:
        yield f"    {old.stages or 'no'} -> {new.stages or 'no'} stages"
    if old.tensor_cores and new.tensor_cores:
        yield f"    the tensor cores are busy {old.tensor_cores.share:.0%} -> {new.tensor_cores.share:.0%}"
    if old.spills != new.spills:
        yield f"    {old.spills:,} -> {new.spills:,} spill instructions"


def _listing(
    before: KernelAnalysis, after: KernelAnalysis, rows: Sequence[AlignedPair], pen: Pen
) -> Iterator[str]:
    def side(kernel: KernelAnalysis, position: int | None) -> str:
        instruction = None if position is None else kernel.instructions[position]
        return f"{instruction.offset:04x} {instruction.text}" if instruction else ""

    changed = [number for number, row in enumerate(rows) if row.edit is not EditKind.SAME]
    shown = {number + step for number in changed for step in range(-_CONTEXT, _CONTEXT + 1)}
    for number, row in enumerate(rows):
        if number in shown:
            mark, style = _MARKS[row.edit]
            yield pen(
                f"{mark} {side(before, row.before):<{_COLUMN}} {side(after, row.after)}".rstrip(), style
            )
        elif number - 1 in shown or not number:
            yield pen("  ...", "dim")
