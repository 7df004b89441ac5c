"""On Kepler the hardware does not wait for a result of the texture unit, which also serves `LDG`.

Those results come in order, and `TEXDEPBAR n` waits until at most n are missing.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable

from sassmith.isa.operands import Integer
from sassmith.isa.operation import Operation
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.traits import Traits
from sassmith.machine.walks import Conflict, Outcome, Walker
from sassmith.semantics import properties_of

_State = tuple[int, int]
"""How many fetches have surely followed, and the register of the first one's guard until that is written."""


def is_texture_fetch(traits: Traits) -> bool:
    return traits.unit.name == "texture"


def results_left_by(operation: Operation) -> int:
    """How many of the latest fetches may be unfinished after the instruction. Only a wait limits that."""
    count = operation.operands[-1] if properties_of(operation).waits_for_textures else None
    return count.value if isinstance(count, Integer) else sys.maxsize


class RunningFetches(Walker[_State]):
    """Finds the uses of a fetch's result that no TEXDEPBAR covers."""

    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self.fetches = [at for at in code.reachable if is_texture_fetch(code.traits[at])]
        waits = code.positions_where(lambda each: each.waits_for_textures)
        self._left = {at: results_left_by(code.operations[at]) for at in waits}
        self._steps = {*self.fetches, *waits, *code.flow.leaves}
        self._most = max(self._left.values(), default=0)

    def _start(self, first: int, results_only: bool) -> _State | None:
        own = self.code.traits[first]
        return (0, own.guard and own.guard & ~own.writes) if own.writes else None

    def _follow(self, first: int, start: int, stop: int, state: _State) -> Outcome[_State]:
        code, (younger, guard) = self.code, state
        own = code.traits[first]
        for position in range(start, stop):
            if not (code.touched[position] & (own.writes | guard) or position in self._steps):
                continue
            other = code.traits[position]
            runs_too = not other.operation.guard or (other.guard, other.negated) == (guard, own.negated)
            if runs_too and self._left.get(position, sys.maxsize) <= younger:
                return position, None, None
            results = own.writes & ~code.kept_apart(first, position) if guard else own.writes
            if read := results if position in code.flow.leaves else other.reads & results:
                return position, Conflict(Hazard.READ_AFTER_WRITE, first, position, read, 0), None
            if is_texture_fetch(other):
                younger = min(younger + 1, self._most)  # ptxas counts a fetch whatever its guard
            elif written := other.writes & results:
                return position, Conflict(Hazard.WRITE_AFTER_WRITE, first, position, written, 0), None
            guard &= ~other.writes
        return stop, None, (younger, guard)

    def _split(self, first: int, state: _State) -> tuple[Hashable, int]:
        own = self.code.traits[first]
        return (state, own.negated), own.writes

    def _covers(self, state: _State, other: _State) -> bool:
        return state[0] <= other[0] and state[1] in (0, other[1])
