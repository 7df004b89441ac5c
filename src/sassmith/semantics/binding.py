"""An entry applied to one instruction: its operands by name, its properties and its evaluation."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from sassmith.isa.operands import PLAIN, Integer, Operand, Register, Style
from sassmith.isa.operation import Operation
from sassmith.semantics.entry import Entry, Evaluate, entry_of
from sassmith.semantics.illegal import why_illegal
from sassmith.semantics.operands import immediate_bits, reader, writer
from sassmith.semantics.operations import properties_of
from sassmith.semantics.properties import StackEntry
from sassmith.semantics.signatures import fit
from sassmith.semantics.state import Warps
from sassmith.semantics.values import (
    B32,
    Convert,
    IllegalInstruction,
    Immediate,
    Lanes,
    Unmodelled,
    ValueType,
)
from sassmith.targets import load_target

_T = TypeVar("_T")
_WARPS = "warps"
FLAGS, OLD = "flags", "old"
"""An evaluation may take these, which no signature lists: the condition code, and d's old value."""


def bind(operation: Operation, target: str) -> Bound:
    """The semantics of one instruction. Raises `Unmodelled`, naming the part that has none.

    Every modifier, operand, sign and selector must be used by the entry, so that none is silently ignored.
    """
    entry = entry_of(operation.mnemonic, is_pre_volta=load_target(target).is_pre_volta)
    if entry is None:
        raise Unmodelled(f"{operation.mnemonic} is not modelled")
    if reason := why_illegal(operation, load_target(target)):
        where = "before Volta" if load_target(target).is_pre_volta else "on sm_90"
        raise IllegalInstruction(f"{operation.name} is illegal {where}: {reason}")
    return Bound(entry, operation, target)


def _with_sign(operand: Operand) -> Operand:
    """The operand, with a minus in place of the `.NEG` that an immediate may have before Volta."""
    if isinstance(operand, Immediate) and operand.style.suffix == ".NEG":
        return replace(operand, style=replace(operand.style, sign="-", suffix=""))
    return operand


class Bound:
    """One instruction's semantics. Its guard is left to the caller. With Kepler's `.S`, a SYNC follows."""

    def __init__(self, entry: Entry, operation: Operation, target: str) -> None:
        self.entry = entry
        self.operation = operation
        self.target = load_target(target)
        match = fit(entry.declared, operation.operands)
        if match is None:
            raise Unmodelled(f"{operation.mnemonic} is not modelled with the operands of {operation}")
        self.roles, self.positions = match.roles, dict(match.positions)
        self.operands: dict[str, Operand] = {
            name: _with_sign(operation.operands[n]) for name, n in self.positions.items()
        }
        """The operands that are present. While it is being bound, an entry may put others in their place."""
        self.types = {role.name: entry.type_of(role) for role in self.roles}
        self.properties = properties_of(operation)
        self.is_approximate = False
        """The evaluation is within the documented error of the hardware's result, but may have other bits."""

        self._modifiers = list(operation.modifiers)
        self._taken: set[str] = set()
        self._styles: dict[str, Style] = {}
        self._hidden = operation.hidden
        self._implied_results: list[str] = []
        self._syncs = self.properties.pops is StackEntry.SYNC and self.flag("S")
        self.evaluate: Evaluate = entry.specialize(self)
        code = inspect.unwrap(self.evaluate).__code__
        self._parameters = code.co_varnames[: code.co_argcount]
        self.results = tuple(
            [each.name for each in self.roles if each.is_result and each.name not in self._taken]
            + self._implied_results
        )
        """The names of the values that `evaluate` returns, including those whose operands are absent."""
        self._refuse_leftovers()
        self._decoders: dict[str, Convert | None] = {}
        self._readers = [self._reader(name) for name in self._parameters]
        self._writers = [
            writer(self.operands[name], self.types[name], self._style(name))
            if name in self.operands
            else None
            for name in self.results
        ]

    # What an entry calls while it is being bound.

    def flag(self, *names: str) -> bool:
        """Whether the instruction has any of these modifiers, all of which are then accounted for."""
        found = [each for each in self.operation.modifiers if each in names]
        if found:
            self._modifiers = [each for each in self._modifiers if each not in found]
        return bool(found)

    def choice(self, meanings: Mapping[str, _T]) -> _T:
        """The meaning of the first unused modifier that is among the keys, or else that of the empty key."""
        for name in self._modifiers:
            if name in meanings:
                self._modifiers.remove(name)
                return meanings[name]
        if "" not in meanings:
            raise Unmodelled(f"{self.operation.name} is not modelled")
        return meanings[""]

    def take(self, name: str) -> Operand | None:
        """An operand that the entry deals with itself, or None if it is absent."""
        self._taken.add(name)
        return self.operands.get(name)

    def number(self, name: str, default: int = 0) -> int:
        """The value of an integer immediate."""
        operand = self.take(name)
        if operand is not None and not isinstance(operand, Integer):
            raise Unmodelled(f"{self.operation.mnemonic} is not modelled with {operand} as its {name}")
        return default if operand is None else operand.value

    def style(self, name: str) -> Style:
        """An operand's sign and selector, which the entry then applies itself."""
        style = self._style(name)
        self._styles[name] = PLAIN
        return style

    def retype(self, **types: ValueType) -> None:
        """Gives operands the types that the modifiers call for."""
        self.types.update(types)

    def imply(self, name: str, register: Register, *, is_result: bool = False) -> None:
        """Adds a source, or a last result, that has no position among the instruction's operands."""
        self.operands[name], self.types[name] = register, B32
        self._implied_results += [name] * is_result

    def ignore_hidden_bits(self) -> None:
        """Says that the bits that the text does not show have no bearing on the results."""
        self._hidden = None

    def uses(self, name: str) -> bool:
        """Whether the operand is present and is not RZ or PT, so that a result has to be computed."""
        return name in self.operands and getattr(self.operands[name], "index", 0) >= 0

    # What other code asks.

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the operands whose values `evaluate` reads."""
        return tuple(self._decoders)

    @cached_property
    def is_lanewise(self) -> bool:
        """Whether each lane's results follow from its own sources alone, so that `apply` can compute them."""
        return _WARPS not in self._parameters and not self._syncs

    def apply(self, **bits: Any) -> dict[str, Any]:
        """The bits of a lanewise instruction's results, from those of its sources other than immediates."""
        values = []
        for name in self._parameters:
            value = bits.get(name)
            if name in self.operands:
                if value is None:
                    value = immediate_bits(self.operands[name], self.types[name])
                    assert value is not None, f"the value of {name} is missing"
                decode = self._decoders[name]
                value = decode(value) if decode else value
            values.append(value)
        results = self.evaluate(*values)
        named = zip(self.results, (results,) if len(self.results) == 1 else results or (), strict=True)
        return {name: self.types[name].encode(value) for name, value in named if self.uses(name)}

    def execute(self, warps: Warps) -> None:
        """Reads the sources from a machine, evaluates the instruction and writes its results."""
        results = self.evaluate(*[read(warps) for read in self._readers])
        writers = self._writers
        if writers:
            for write, value in zip(writers, (results,) if len(writers) == 1 else results, strict=True):
                if write:
                    write(warps, value)
        if self._syncs:
            warps.pop(StackEntry.SYNC)

    def _style(self, name: str) -> Style:
        return self._styles.get(name) or getattr(self.operands.get(name), "style", PLAIN)

    def _reader(self, name: str) -> Callable[[Warps], Warps | Lanes | None]:
        if name == _WARPS:
            return lambda warps: warps
        if name not in self.operands:
            assert name in (*self.entry.operand_names, FLAGS, OLD), f"{self.operation} has no operand {name}"
            return lambda warps: None
        read, self._decoders[name] = reader(self.operands[name], self.types[name], self._style(name))
        return read

    def _refuse_leftovers(self) -> None:
        mnemonic = self.operation.mnemonic
        if self._modifiers:
            raise Unmodelled(f"{mnemonic} is not modelled with .{'.'.join(self._modifiers)}")
        # ptxas can set the reuse flag of an operand that is no register, which changes no value.
        if self._hidden and self._hidden.mask & ~self.target.codec.format.reuse_mask:
            raise Unmodelled(f"{mnemonic} is not modelled with {self._hidden}")
        for name in self.operands.keys() - {*self._taken, *self._parameters, *self.results}:
            raise Unmodelled(f"{mnemonic} is not modelled with {self.operands[name]} as its {name}")
