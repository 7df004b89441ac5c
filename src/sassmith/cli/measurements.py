"""How `bench` prints what it measured."""

import json
from collections.abc import Sequence

from sassmith.bench import Cycles, Measurement


def to_json_text(card: str, target: str, measurements: Sequence[Measurement]) -> str:
    def figure(cycles: Cycles) -> dict[str, object]:
        return {"cycles": cycles.median, "spread": cycles.spread, "samples": cycles.samples}

    rows = [
        {
            "variables": each.variables,
            "lines": each.lines,
            "unroll": each.unroll,
            "warps": each.warps,
            "latency": figure(each.latency),
            "throughput": figure(each.throughput),
            "shortest_stall": each.shortest_stall,
        }
        for each in measurements
    ]
    return json.dumps({"card": card, "target": target, "measurements": rows}, indent=2)


def to_table(card: str, measurements: Sequence[Measurement]) -> str:
    first = measurements[0]
    stalls = any(each.shortest_stall for each in measurements)
    rows = [[*first.variables, "unroll", "warps", "latency", "throughput", *["shortest stall"] * stalls]]
    for each in measurements:
        figures = (
            each.unroll,
            each.warps,
            each.latency,
            each.throughput,
            *[each.shortest_stall or ""] * stalls,
        )
        rows.append([*each.variables.values(), *map(str, figures)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]
    listing = [*first.lines, ""] if all(each.lines == first.lines for each in measurements) else []
    return "\n".join(
        [*listing, *table, "", f"cycles a copy on an {card}; throughput is that of one scheduler"]
    )
