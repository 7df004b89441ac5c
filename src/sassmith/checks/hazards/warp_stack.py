"""Before Volta, finds pushes and pops of the warp's stack that do not match."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.checks.hazards.context import Context
from sassmith.checks.hazards.finding import Finding, finding
from sassmith.diagnostics import Severity
from sassmith.machine.code import Code
from sassmith.semantics import StackEntry, Transfer

_RULE = "unbalanced-stack"
_SPELLINGS = {
    StackEntry.SYNC: "an SSY, and its SYNC or .S",
    StackEntry.BREAK: "a PBK, and its BRK",
    StackEntry.CONTINUE: "a PCNT, and its CONT",
}


def unbalanced_stack(code: Code, context: Context) -> Iterator[Finding]:
    if not code.machine.target.is_pre_volta or not context.complete or code.raw_words:
        return
    for position in code.flow.unknown.intersection(code.transfers(Transfer.POP)):
        kind = code.properties[position].pops
        assert kind
        message = f"on some path {code.operations[position].name} does not find its entry on the warp's stack"
        yield finding(code, _RULE, position, message, f"give each path {_SPELLINGS[kind]}, properly nested")
    for position, grows in code.flow.unpopped.items():
        kind, name = code.properties[position].pushes, code.operations[position].name
        assert kind
        if grows:
            message = f"a loop runs this {name} again with its entry still on the stack, which then overflows"
        else:
            message = (
                f"some path gets to this {name}'s label without popping its entry, so the warp stays split"
            )
        severity = Severity.ERROR if grows else Severity.WARNING
        yield finding(code, _RULE, position, message, f"give each path {_SPELLINGS[kind]}", severity=severity)
