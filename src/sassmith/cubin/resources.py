"""The registers, barriers and stack that a cubin declares for each kernel."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from sassmith.binary.attributes import Attribute, AttributeCode
from sassmith.binary.elf import RELOCATABLE
from sassmith.cubin.calls import direct_callees, pointer_targets, reachable, recorded_callees
from sassmith.cubin.encode import Encoded
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.program.container import Container, Item, SectionRole
from sassmith.program.kernel import Kernel
from sassmith.program.usage import Usage, UsageMeter, settle
from sassmith.targets import load_target


class Resources(NamedTuple):
    own_registers: int
    """The register count without the callees', which the code section's header holds."""
    registers: int
    barriers: int
    stack: int
    """The bytes of stack that the deepest chain of calls takes, where that is known."""
    usage: Usage


def settle_resources(codes: Mapping[str, Encoded], container: Container, target: str) -> dict[str, Resources]:
    """A kernel is launched with what its callees need too. In a relocatable cubin the linker sees to that."""
    meter = UsageMeter(load_target(target))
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
                _deepest_stack(name, callees, {each: own[each].stack for each in functions}),
                usage,
            )
    return settled


def with_understated_stacks(container: Container, kernels: Iterable[Kernel]) -> Container:
    """Adds the stack that the frames need to each least stack size that the compiler put below it.

    ptxas 13.5 does so for kernels that read textures on sm_107. Its figure then stands until the stack grows.
    """
    frames = {kernel.name: kernel.stack for kernel in kernels}
    recorded = {} if container.header.type == RELOCATABLE else recorded_callees(container)
    callees = {name: recorded.get(name, set()) & frames.keys() for name in frames}

    def completed(item: Item) -> Item:
        match item:
            case Attribute(AttributeCode.MIN_STACK_SIZE, _, (str(name), int(size))) if name in frames:
                stack = _deepest_stack(
                    name, callees, {each: frames[each] for each in reachable([name], callees)}
                )
                return replace(item, values=(name, size, stack)) if size < stack else item
        return item

    sections = (
        replace(each, items=tuple(map(completed, each.items)))
        if each.role is SectionRole.ATTRIBUTES
        else each
        for each in container.sections
    )
    return replace(container, sections=tuple(sections))


def _callees(codes: Mapping[str, Encoded], container: Container) -> dict[str, set[str]]:
    """Each function's callees: those in the compiler's call graph, and those that an edit has named since."""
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


def _deepest_stack(name: str, callees: Mapping[str, set[str]], frames: Mapping[str, int]) -> int:
    """The stack of a function's deepest chain of calls, given the frame sizes of all that it reaches."""
    depths: dict[str, int] = {}
    try:
        for function in TopologicalSorter({each: callees[each] for each in frames}).static_order():
            depths[function] = frames[function] + max((depths[each] for each in callees[function]), default=0)
    except CycleError:
        return frames[name]
    return depths[name]
