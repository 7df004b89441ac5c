"""A trace as a table, as JSON, as a page with a timeline, and as Perfetto's events."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sassmith.analysis.sources import printable
from sassmith.binary.mangling import demangle
from sassmith.report.page import render_page

if TYPE_CHECKING:
    from sassmith.tracing.timeline import KernelTrace, RegionTimes

_MOST_SPANS = 150_000
"""A timeline shows as many multiprocessors as have so many spans together."""
_WARPS_IN_A_ROW = 8


def trace_document(trace: KernelTrace) -> dict[str, Any]:
    """The trace's figures without its single spans."""
    names = ("kernel", "device", "clock_mhz", "seconds", "traced_seconds", "overhead", "probes", "records")
    document = {name: getattr(trace, name) for name in (*names, "blocks", "grid_blocks", "warps_per_block")}
    return document | {
        "regions": [_figures(trace, each) for each in trace.regions],
        "notes": list(trace.notes),
    }


def _figures(trace: KernelTrace, region: RegionTimes) -> dict[str, Any]:
    spans = len(region.cycles)
    low, median, high = np.percentile(region.cycles, [10, 50, 90]).tolist() if spans else (0, 0, 0)
    return {
        "name": region.name,
        "instructions": region.instructions,
        "offsets": [list(each) for each in region.offsets],
        **({} if region.purity is None else {"purity": region.purity}),
        "spans": spans,
        "spans_per_warp": spans / max(len(np.unique(region.warps)), 1),
        "mean": region.mean,
        "median": median,
        "p10": low,
        "p90": high,
        "share": trace.share(region),
        "by_warp": trace.by_warp(region),
    }


def _cost(trace: KernelTrace) -> str:
    return (
        f"{1e6 * trace.seconds:,.1f} us, and {1e6 * trace.traced_seconds:,.1f} us with {trace.probes} probes "
        f"({trace.overhead:+.1%}); {trace.blocks:,} of {trace.grid_blocks:,} blocks were traced"
    )


def trace_table(trace: KernelTrace) -> str:
    rows = trace_document(trace)["regions"]
    names = [printable(each["name"]) for each in rows]
    width = max(map(len, ("region", *names)))
    lines = [
        f"{printable(demangle(trace.kernel))} on {trace.device}",
        _cost(trace),
        "",
        f"{'region':<{width}}  instructions  spans a warp  mean cycles    10%    90%  of the time",
    ]
    for name, row in zip(names, rows, strict=True):
        lines.append(
            f"{name:<{width}}{row['instructions']:>14,}{row['spans_per_warp']:>14,.1f}{row['mean']:>13,.0f}"
            f" {row['p10']:>6,.0f} {row['p90']:>6,.0f}{row['share']:>13.1%}"
        )
    for first in range(0, trace.warps_per_block, _WARPS_IN_A_ROW):
        warps = range(first, min(first + _WARPS_IN_A_ROW, trace.warps_per_block))
        lines += ["", f"{'cycles':<{width}}" + "".join(f"{f'warp {each}':>9}" for each in warps)]
        for name, row in zip(names, rows, strict=True):
            means = (
                "-" if row["by_warp"][each] is None else f"{row['by_warp'][each]:,.0f}" for each in warps
            )
            lines.append(f"{name:<{width}}" + "".join(f" {each:>8}" for each in means))
    mixed = [
        f"{1 - row['purity']:.0%} of {name} is code of other lines, which the compiler has mixed in"
        for name, row in zip(names, rows, strict=True)
        if row.get("purity", 1) < 0.9
    ]
    return "\n".join([*lines, *(f"note: {each}" for each in (*trace.notes, *mixed))]) + "\n"


def _levels(trace: KernelTrace) -> list[int]:
    """The lane of each region within a warp's row: below every larger region that shares code with it."""
    levels = [0] * len(trace.regions)
    order = sorted(range(len(levels)), key=lambda number: -trace.regions[number].instructions)
    for rank, number in enumerate(order):
        own = trace.regions[number].offsets
        above = [
            levels[other]
            for other in order[:rank]
            if any(a < d and c < b for a, b in own for c, d in trace.regions[other].offsets)
        ]
        levels[number] = max(above, default=-1) + 1
    return levels


def _shown(trace: KernelTrace) -> list[dict[str, Any]]:
    """The multiprocessors of the first blocks, each with its warps and their spans: region, start, cycles."""
    shown: list[dict[str, Any]] = []
    left = _MOST_SPANS
    for number in dict.fromkeys(trace.multiprocessors.tolist()):
        warps = []
        for warp in np.flatnonzero(trace.multiprocessors == number).tolist():
            spans: list[list[int]] = []
            for index, region in enumerate(trace.regions):
                own = slice(*np.searchsorted(region.warps, [warp, warp + 1]))
                pairs = zip(region.starts[own].tolist(), region.cycles[own].tolist(), strict=True)
                spans += ([index, start, cycles] for start, cycles in pairs)
            spans = sorted(spans, key=lambda each: (each[1], -each[2]))[
                : _MOST_SPANS // trace.warps_per_block
            ]
            block, within = divmod(warp, trace.warps_per_block)
            start, end = int(trace.starts[warp]), int(trace.ends[warp])
            warps.append({"block": block, "warp": within, "start": start, "end": end, "spans": spans})
            left -= len(spans) + 1
        if left < 0 and shown:
            break
        shown.append({"number": number, "warps": warps})
    return shown


def trace_page(trace: KernelTrace) -> str:
    document: dict[str, Any] = trace_document(trace) | {
        "cost": _cost(trace),
        "multiprocessors": _shown(trace),
    }
    for region, level in zip(document["regions"], _levels(trace), strict=True):
        region["level"] = level
    return render_page("trace.html", printable(demangle(trace.kernel)), document)


def trace_events(trace: KernelTrace) -> dict[str, Any]:
    """A multiprocessor is a process and a warp a thread. Times are microseconds at the measured clock."""
    events: list[dict[str, Any]] = []
    for multiprocessor in _shown(trace):
        process = {"pid": multiprocessor["number"] + 1}
        events.append(
            {"ph": "M", "name": "process_name", **process, "args": {"name": f"SM {process['pid'] - 1}"}}
        )
        for warp in multiprocessor["warps"]:
            thread = process | {"tid": warp["block"] * trace.warps_per_block + warp["warp"] + 1}
            title = f"block {warp['block']}, warp {warp['warp']}"
            events.append({"ph": "M", "name": "thread_name", **thread, "args": {"name": title}})
            named = [(demangle(trace.kernel), warp["start"], warp["end"] - warp["start"])]
            named += ((trace.regions[index].name, start, cycles) for index, start, cycles in warp["spans"])
            for name, start, cycles in named:
                # Both ends are rounded to nanoseconds, so that spans which touch still nest.
                first, last = (round(1000 * each / trace.clock_mhz) for each in (start, start + cycles))
                times = {"ts": first / 1000, "dur": (last - first) / 1000}
                events.append({"ph": "X", "name": name, **thread, **times, "args": {"cycles": cycles}})
    return {
        "traceEvents": events,
        "displayTimeUnit": "ns",
        "otherData": {"device": trace.device, "cost": _cost(trace)},
    }
