"""The registers, barriers and stack that a cubin declares for each kernel."""

from __future__ import annotations

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from sassmith.binary.elf import RELOCATABLE
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.table import load_table
from sassmith.program.calls import direct_callees, pointer_targets, reachable, recorded_callees
from sassmith.program.container import Container
from sassmith.program.encode import Encoded
from sassmith.program.kernel import Kernel
from sassmith.program.usage import Usage, UsageMeter, settle


class Resources(NamedTuple):
    own_registers: int
    """Without the callees', for the code section's header."""
    registers: int
    barriers: int
    stack: int
    """With the deepest chain of calls, where that is known."""
    usage: Usage


def settle_resources(codes: Mapping[str, Encoded], container: Container, target: str) -> dict[str, Resources]:
    """A kernel is launched with what its callees need too. In a relocatable cubin the linker sees to that."""
    meter = UsageMeter(load_table(target))
    own = {name: _own(code.kernel, meter.measure(code.kernel.instructions)) for name, code in codes.items()}
    if container.header.type == RELOCATABLE:
        return own
    callees = _callees(codes, container)
    settled = dict(own)
    for name, code in codes.items():
        kernel = code.kernel
        if kernel.entry and callees[name]:
            functions = reachable([name], callees)
            usage = own[name].usage
            registers = max(own[function].registers for function in functions)
            settled[name] = Resources(
                own[name].registers,
                own[name].registers if usage.sets_register_limit else settle(kernel.registers, registers),
                settle(kernel.barriers, max(own[function].barriers for function in functions)),
                _deepest_stack(name, {function: callees[function] for function in functions}, own),
                usage,
            )
    return settled


def _callees(codes: Mapping[str, Encoded], container: Container) -> dict[str, set[str]]:
    """Those in the compiler's call graph, and the functions that an edit has named since."""
    recorded = recorded_callees(container)
    # Whoever takes the address of one of these need not call it, and the graph says who does.
    pointed_to = pointer_targets(container) if recorded else set()
    functions = {name for name, code in codes.items() if not code.kernel.entry}
    callees = {}
    for name, code in codes.items():
        named = ({each.symbol for each in code.relocations} - pointed_to) | set(direct_callees(code))
        callees[name] = (recorded.get(name, set()) & codes.keys()) | ((named & functions) - {name})
    return callees


def _own(kernel: Kernel, usage: Usage) -> Resources:
    if kernel.registers is None and (usage.has_raw_words or usage.sets_register_limit):
        cause = "has .raw words" if usage.has_raw_words else "changes its register limit with USETMAXREG"
        message = f"{kernel.name} {cause}, so its register count cannot be derived"
        raise SassmithError(Diagnostic(message, kernel.location, "declare the count, as in `.registers 32`"))
    registers = settle(kernel.registers, 0 if usage.sets_register_limit else usage.registers)
    return Resources(registers, registers, settle(kernel.barriers, usage.barriers), kernel.stack, usage)


def _deepest_stack(name: str, callees: Mapping[str, set[str]], own: Mapping[str, Resources]) -> int:
    depths: dict[str, int] = {}
    try:
        for function in TopologicalSorter(callees).static_order():
            depths[function] = own[function].stack + max(
                (depths[each] for each in callees[function]), default=0
            )
    except CycleError:
        return own[name].stack
    return depths[name]
