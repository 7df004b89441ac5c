"""Names what the checker cannot judge, so that no such kernel passes as clean."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter

from sassmith.checks.hazards.finding import Finding, finding
from sassmith.diagnostics import Severity
from sassmith.machine.code import Code


def unchecked(code: Code) -> Iterator[Finding]:
    def note(position: int, reason: str) -> Finding:
        return finding(code, "unchecked", position, f"not fully checked: {reason}", severity=Severity.WARNING)

    raw = code.raw_words
    if raw:
        words = "this .raw word uses" if len(raw) == 1 else f"this .raw word and {len(raw) - 1} more use"
        yield note(raw[0], f"the registers that {words} are not known")
    for position in sorted(code.flow.unknown):
        yield note(position, f"where this {code.operations[position].name} leads is not known")
    first_of_unit = {
        traits.unit: at
        for traits, at in sorted(code.first_positions.items(), key=itemgetter(1), reverse=True)
    }
    firsts = sorted(first_of_unit.values())
    in_tensor_memory = [at for at in firsts if code.properties[at].uses_tensor_memory]
    for position in in_tensor_memory[:1]:
        yield note(
            position,
            "tensor memory's loads and stores (tcgen05) are followed, but not its products and copies",
        )
    for position in firsts:
        if position not in in_tensor_memory and not code.machine.knows(code.traits[position].unit):
            name = code.operations[position].name
            yield note(position, f"the timing of {name} on {code.machine.target} is not known")
