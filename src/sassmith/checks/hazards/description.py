"""From sm_100 on a cubin describes its code a second time, in a form that we carry along but cannot edit."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

from sassmith.binary.attributes import DESCRIBED_CODE
from sassmith.checks.hazards.finding import Finding, finding
from sassmith.diagnostics import Severity
from sassmith.machine.code import Code
from sassmith.program.encode import Encoder


class _AnySymbol:
    """A relocated operand is zero in the code, whichever symbol it names."""

    def __contains__(self, name: object) -> bool:
        return True


def stale_description(code: Code) -> Iterator[Finding]:
    described = code.kernel.attribute(DESCRIBED_CODE)
    if described is None or not code.operations:
        return
    encoded = Encoder(code.machine.target, _AnySymbol()).encode(code.kernel)
    if described != (zlib.crc32(encoded.data),):
        yield finding(
            code,
            "stale-description",
            0,
            f"{code.kernel.name} was edited, so the cubin's second description of it (.nv.capmerc) is stale; "
            "a driver that rebuilds the code from that would drop the edit",
            f"`sassmith selftest` shows whether edits take effect on a card; "
            f"delete the .{DESCRIBED_CODE} line to silence this",
            severity=Severity.WARNING,
        )
