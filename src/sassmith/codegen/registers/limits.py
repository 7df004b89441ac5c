"""How many registers there are at each point, and what to say if they are too few."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain

from sassmith.codegen.registers.extents import GENERAL, extended_spans
from sassmith.codegen.registers.tuples import LiveRange, shared_ranges
from sassmith.diagnostics import SassmithError
from sassmith.ir import Function, definitions, pressure
from sassmith.ir.function import analysis
from sassmith.isa.operands import Integer, RegisterFile
from sassmith.program.kernel import Kernel
from sassmith.program.spans import Span, count_spans, merged, span_at
from sassmith.program.usage import MAX_REGISTERS
from sassmith.targets import Target
from sassmith.targets.occupancy import MOST_THREADS, register_limit

_MOST_NAMED = 24
_NOUNS = {
    GENERAL: "registers",
    RegisterFile.UNIFORM: "uniform registers",
    RegisterFile.PREDICATE: "predicates",
    RegisterFile.UNIFORM_PREDICATE: "uniform predicates",
    RegisterFile.BARRIER: "convergence barriers",
}


class OverBudgetError(SassmithError):
    """The values do not fit into the registers."""


def stated_threads(kernel: Kernel) -> int | None:
    sides = kernel.attribute("required_threads") or kernel.attribute("max_threads")
    return min(math.prod(map(int, sides)), MOST_THREADS) if sides else None


def stated_budget(kernel: Kernel, target: Target) -> int:
    """The most registers that the kernel may declare, by its own directives."""
    bound = kernel.attribute("max_registers")
    exact = kernel.registers.count if kernel.registers and kernel.registers.exact else MAX_REGISTERS
    launchable = register_limit(target, threads=stated_threads(kernel) or 1, blocks=1)
    return min(int(bound[0]) if bound else MAX_REGISTERS, exact, launchable)


@analysis
def usable_registers(function: Function, budget: int) -> list[int]:
    """The general registers that each position may use.

    With USETMAXREG that is the least of the limits that a thread can arrive with.
    """
    nodes, spare = function.nodes, function.machine.target.spare_registers
    changes = {
        position: count.value
        for position, node in enumerate(nodes)
        if node.shape.properties.sets_register_limit
        and isinstance(count := node.shape.template.operands[-1], Integer)
    }
    if not changes:
        return [budget - spare] * len(nodes)

    def after(position: int, limit: int) -> int:
        if position not in changes or limit > MAX_REGISTERS + 1:
            return limit
        return min(changes[position], limit if nodes[position].shape.is_guarded else MAX_REGISTERS)

    declared = function.kernel.registers
    initial = [declared.count if declared else budget] + [MAX_REGISTERS + 2] * (len(nodes) - 1)
    return [min(limit, MAX_REGISTERS) - spare for limit in function.steps.solve(initial, after, min)]


@analysis
def registers_in_use(function: Function) -> list[int]:
    """The general registers that are taken at each point. A wgmma in flight also keeps dead values'."""
    if not any(node.shape.properties.wgmma for node in function.nodes):
        return pressure(function, GENERAL)
    shared, spans = shared_ranges(function), extended_spans(function)
    by_register: dict[object, list[Span]] = {}
    for value, home in enumerate(function.homes):
        if home.file is GENERAL and spans[value]:
            by_register.setdefault(shared.get(value, value), []).extend(spans[value])
    return count_spans(chain.from_iterable(map(merged, by_register.values())), 2 * len(function.nodes))


def limits_of(function: Function, file: RegisterFile, budget: int) -> list[int]:
    """The registers of any file that each position may use."""
    if file is GENERAL:
        return usable_registers(function, budget)
    return [function.machine.target.registers[file]] * len(function.nodes)


def over_budget(
    function: Function, file: RegisterFile, budget: int, ranges: Sequence[LiveRange]
) -> OverBudgetError:
    """The error that names the worst point and the file's `ranges` that are live there."""
    counts = count_spans((span for each in ranges for span in each.spans), 2 * len(function.nodes))
    usable = limits_of(function, file, budget)
    worst = max(range(len(counts)), key=lambda point: counts[point] - usable[point // 2])
    room, noun = usable[worst // 2], _NOUNS[file]
    declared = room + function.machine.target.spare_registers
    limit = f"a budget of {declared} leaves {room}" if file is GENERAL else f"there are {room}"
    spans = extended_spans(function)
    live = [
        next(value for value in each.values if span_at(spans[value], worst))
        for each in ranges
        if span_at(each.spans, worst)
    ]
    message = f"{counts[worst]} {noun} are live here, and {limit}: {_listed(function, live)}"
    help = "nothing is spilled for you: shorten a value's life, or keep it in memory"
    if counts[worst] <= room:
        message = f"vectors, pins and banks leave no way to place the {noun}; {message}"
        help = "drop a pin, or leave a few registers to spare"
    if unset := [value for value in live if definitions(function).blocks[value] == 0]:
        help += ". These are live from the start, since they may be read before they are written: "
        help += _listed(function, unset)
    return OverBudgetError(function.error(worst // 2, message, help).diagnostics)


def _listed(function: Function, values: list[int]) -> str:
    """Names each variable once, with the number of its words that are among the values."""
    words: dict[str, list[int]] = {}
    for value in sorted(values, key=lambda value: function.homes[value].word or 0):
        file, word = function.homes[value][:2]
        variable = function.variables.covering(file, word or 0)
        words.setdefault(variable.name if variable else function.name_of(value), []).append(value)
    names = [
        function.name_of(some[0]) if len(some) == 1 else f"{name} ({len(some)})"
        for name, some in sorted(words.items(), key=lambda item: -len(item[1]))
    ]
    return ", ".join(names[:_MOST_NAMED]) + (
        f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    )
