"""The evaluating half of an opcode's entry, and the registry of all evaluations."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sassmith.semantics.opcodes import OPCODES
from sassmith.semantics.pre_volta.opcodes import AS_ON_VOLTA, PRE_VOLTA_OPCODES
from sassmith.semantics.signatures import OperandRole, roles_in
from sassmith.semantics.values import TYPES, U32, ValueType

if TYPE_CHECKING:
    from sassmith.semantics.binding import Bound

Evaluate = Callable[..., Any]
"""Computes an instruction's results, in the order of its signature: one value, a tuple, or None.

Its parameters are named after the sources that it reads, and an optional operand that is absent is None. A
parameter named `warps` gets the machine's `Warps`. With no such parameter it works lane by lane.
"""
Specialize = Callable[["Bound"], Evaluate]
"""Reads one instruction's modifiers, once, and returns its evaluation."""


@dataclass(frozen=True, eq=False)
class Entry:
    """How the instructions of some opcodes are evaluated. `define` makes one."""

    mnemonics: tuple[str, ...]
    specialize: Specialize
    type: ValueType
    declared: tuple[str, ...]
    """The signatures, as `opcodes` writes them."""

    @property
    def description(self) -> str:
        """What the instruction computes, in terms of its operands' names."""
        return inspect.getdoc(self.specialize) or ""

    @cached_property
    def operand_names(self) -> frozenset[str]:
        return frozenset(role.name for signature in self.signatures for role in signature)

    @cached_property
    def signatures(self) -> tuple[tuple[OperandRole, ...], ...]:
        """The lists of operands that the opcode takes. An instruction gets the first that fits."""
        return tuple(map(roles_in, self.declared))

    def type_of(self, role: OperandRole) -> ValueType:
        return TYPES[role.type_name] if role.type_name else self.type


_ENTRIES: dict[bool, dict[str, Entry]] = {False: {}, True: {}}
"""By whether they are for the targets before Volta."""


def define(
    mnemonics: str, type: ValueType = U32, *, is_pre_volta: bool = False
) -> Callable[[Specialize], Specialize]:
    """Makes the decorated function the evaluation of these opcodes, and its docstring their description.

    `opcodes` declares their operands. One that has no type of its own there has `type`.
    """

    def register(specialize: Specialize) -> Specialize:
        names, known = tuple(mnemonics.split()), _ENTRIES[is_pre_volta]
        declared = {(PRE_VOLTA_OPCODES if is_pre_volta else OPCODES)[name].signatures for name in names}
        assert len(declared) == 1, f"{mnemonics} differ in their operands"
        assert not known.keys() & names, f"{mnemonics} has two entries"
        known.update(dict.fromkeys(names, Entry(names, specialize, type, declared.pop())))
        return specialize

    return register


define_pre_volta = partial(define, is_pre_volta=True)


def entry_of(mnemonic: str, *, is_pre_volta: bool = False) -> Entry | None:
    """The entry of an opcode. Files of entries are imported only until it is found, to start quickly."""
    is_own = is_pre_volta and mnemonic not in AS_ON_VOLTA
    for module in _modules(is_own):
        if mnemonic in _ENTRIES[is_own]:
            break
        import_module(module)
    return _ENTRIES[is_own].get(mnemonic)


@cache
def entries(*, is_pre_volta: bool = False) -> Mapping[str, Entry]:
    """Every entry for the targets from Volta on, or for those before, by mnemonic."""
    for module in _modules(is_pre_volta):
        import_module(module)
    shared = {name: entries()[name] for name in AS_ON_VOLTA} if is_pre_volta else {}
    return shared | _ENTRIES[is_pre_volta]


@cache
def _modules(is_pre_volta: bool) -> list[str]:
    found = pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}.")
    names = (module.name for module in found if (".pre_volta" in module.name) == is_pre_volta)
    return sorted(names, key=lambda name: name.count("."))
