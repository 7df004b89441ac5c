"""Turns a function into a flat kernel with a variable for each tuple, for a user's pass or editor."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from sassmith.codegen.registers.tuples import RegisterTuple, Tuples, multiples
from sassmith.ir import Function
from sassmith.ir.calls import STACK_POINTER
from sassmith.ir.lowering import to_instructions
from sassmith.isa.operands import Keyword, Memory, RegisterFile
from sassmith.program.kernel import Kernel
from sassmith.program.parameters import lay_out_parameters
from sassmith.program.variables import FIRST_VARIABLE, VARIABLE_FILES, WORD_NAMES, Variable

_STACK_POINTER = RegisterFile.GENERAL, STACK_POINTER
_DATA_FILES = RegisterFile.GENERAL, RegisterFile.UNIFORM
_STEMS = {
    RegisterFile.GENERAL: "v",
    RegisterFile.UNIFORM: "u",
    RegisterFile.PREDICATE: "pred",
    RegisterFile.UNIFORM_PREDICATE: "upred",
    RegisterFile.BARRIER: "barrier",
}
_ADDRESS, _LOADED = "address", "loaded"


def with_variables(function: Function) -> Kernel:
    """The function must be coalesced. Pinned values get their physical registers."""

    def declare(group: RegisterTuple, index: int, number: int) -> Variable:
        name = f"{group.file.lower()}{max(group.origin or 0, 0)}_{number}"
        return Variable(name, group.file, index, group.width, origin=group.origin)

    return _declared(Tuples(function), declare)


def with_telling_names(function: Function, keeps: Callable[[int], bool]) -> Kernel:
    """A compiled kernel with variables that are named after their roles, as an author might write it.

    A variable is pinned to its old register if it `keeps` one of its values. The stack pointer, and what an
    instruction uses without naming it, stay physical.
    """
    loose = [
        home._replace(pin=None) if home.file in VARIABLE_FILES and home[:2] != _STACK_POINTER else home
        for home in function.homes
    ]
    roles, counts = _roles(function), Counter[str]()

    def declare(group: RegisterTuple, index: int, _number: int) -> Variable:
        values = sorted(value for each in group.ranges.values() for value in each.values)
        stem = next((roles[value] for value in values if value in roles), _STEMS[group.file])
        counts[stem] += 1
        is_numbered = stem in (*_STEMS.values(), _ADDRESS, _LOADED)
        name = f"{stem}{counts[stem]}" if is_numbered else stem + f"_{counts[stem]}" * (counts[stem] > 1)
        is_vector = group.width in WORD_NAMES and group.residues == multiples(group.width)
        pin = group.origin if any(map(keeps, values)) else None
        return Variable(name, group.file, index, group.width, group.width if is_vector else 1, pin)

    return _declared(Tuples(function.with_homes(loose)), declare)


def _declared(tuples: Tuples, declare: Callable[[RegisterTuple, int, int], Variable]) -> Kernel:
    """`declare` is given each tuple that is not pinned, its first index, and how many came before it."""
    first: dict[RegisterTuple, int] = {}
    variables: list[Variable] = []
    for each in tuples.settled():
        first[each] = 0 if each.is_pinned else variables[-1].next_index if variables else FIRST_VARIABLE
        if not each.is_pinned:
            variables.append(declare(each, first[each], len(variables)))
    instructions = to_instructions(tuples.function, tuples.numbers(first))
    return replace(tuples.function.kernel, instructions=instructions, variables=tuple(variables))


def _roles(function: Function) -> dict[int, str]:
    """What some values hold: a special register, a parameter, the descriptor, an address, or a load."""
    kernel, target = function.kernel, function.machine.target
    layout = lay_out_parameters(kernel, target.name)
    constants = {
        layout.base + at: each.name for each, at in zip(kernel.parameters, layout.offsets, strict=True)
    }
    if target.constants.descriptor is not None:
        constants[target.constants.descriptor] = "descriptor"
    roles: dict[int, str] = {}
    for node in function.nodes:
        shape, operands = node.shape, node.shape.template.operands
        for part in shape.parts:
            operand = None if part.operand is None else operands[part.operand]
            is_base = isinstance(operand, Memory) and part.file is RegisterFile.GENERAL and not part.written
            if is_base and roles.get(value := node.values_of(part)[0], _LOADED) == _LOADED:
                roles[value] = _ADDRESS
        if not node.results or function.homes[node.results[0]].file not in _DATA_FILES:
            continue
        constant = next((each for each in operands if isinstance(each, Memory) and each.selector == 0), None)
        special = next((each for each in operands if isinstance(each, Keyword) and "SR_" in str(each)), None)
        if special:
            roles[node.results[0]] = re.sub(r"\W", "_", str(special).partition("SR_")[2].lower())
        elif (
            constant
            and not node.operands
            and constant.offset in constants
            and (shape.move or shape.properties.loads_constant)
        ):
            roles[node.results[0]] = constants[constant.offset]
        elif shape.properties.only_reads_memory:
            roles[node.results[0]] = _LOADED
    return roles
