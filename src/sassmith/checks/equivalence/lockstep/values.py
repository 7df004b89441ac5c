"""Symbolic values, and the simplifications that need a whole kernel's worth of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto

from sassmith.checks.equivalence.lockstep.identities import (
    MODULUS,
    SumOfReads,
    extremum_of,
    other_extremum,
    sum_of,
)
from sassmith.checks.equivalence.steps import ResolvedStep

_DEEPEST = 3


class ValueKind(Enum):
    CONSTANT = auto()  # one object for both kernels
    UNDEFINED = auto()
    INSTRUCTION = auto()  # also its result, if it has just one
    PART = auto()  # one of an instruction's results
    CHOICE = auto()  # by a predicate: the value where it is true, and where it is false
    MERGE = auto()  # the values that arrive from each of a block's predecessors
    LINK = auto()  # what comes into or out of a call, or of a write that only some lanes ask for


class SymbolicValue:
    """A value stands for the bits that were made when its instruction or its block last ran."""

    __slots__ = (
        "arguments",
        "block",
        "guard",
        "kind",
        "label",
        "outline",
        "place",
        "position",
        "same",
        "step",
    )

    def __init__(
        self,
        kind: ValueKind,
        label: Hashable,
        arguments: list[SymbolicValue],
        block: int = -1,
        position: int | None = None,
    ) -> None:
        self.kind = kind
        self.label = label
        self.arguments = arguments
        self.block = block
        self.position = position
        self.place: Hashable = None
        """This says where an instruction stands among those that it may not be moved past."""
        self.step: ResolvedStep | None = None
        self.guard: SymbolicValue | None = None
        """Outside this predicate, the instruction's arguments do not matter."""
        self.outline = hash(label) % MODULUS if kind is ValueKind.CONSTANT and not self.is_zero else 0
        """Equal values mostly share this hash. It only suggests which operands to try together."""
        self.same = self
        """After `simplify`, this value stands for the other."""

    @property
    def is_zero(self) -> bool:
        return self.kind is ValueKind.CONSTANT and self.label == ("number", 0)

    @property
    def is_effect(self) -> bool:
        return self.step is not None and not self.step.shape.role.pure

    @property
    def linear(self) -> SumOfReads | None:
        """How the value is a sum of its arguments, if it is. A relocation is an argument that no sum has."""
        step = self.step
        if step is None or not step.shape.role.pure or len(self.arguments) != len(step.reads):
            return None
        return sum_of(step.shape)


def constant_in(constants: dict[Hashable, SymbolicValue], *key: Hashable) -> SymbolicValue:
    """The one value that both kernels have for a constant."""
    return constants.get(key) or constants.setdefault(key, SymbolicValue(ValueKind.CONSTANT, key, []))


def complement_of(extremum: SymbolicValue) -> SymbolicValue:
    """The maximum for a minimum, and the reverse. The two add up to the sum of their arguments."""
    assert extremum.step is not None
    step = other_extremum(extremum.step)
    other = SymbolicValue(
        ValueKind.INSTRUCTION, step.shape.label, extremum.arguments, extremum.block, extremum.position
    )
    other.step, other.place = step, extremum.place
    set_outline(other)
    return other


def simplify(values: list[SymbolicValue], revisions: Sequence[Callable[[SymbolicValue], None]]) -> None:
    """Removes idle merges and what guards hide. In `values`, only merges and links refer forward."""
    _remove_idle_merges([value for value in values if value.kind in (ValueKind.MERGE, ValueKind.CHOICE)])
    for value in values.copy():
        arguments = value.arguments = [argument.same for argument in value.arguments]
        if value.kind is ValueKind.CHOICE:
            arguments[1] = given(arguments[1], arguments[0], True, values)
            arguments[2] = given(arguments[2], arguments[0], False, values)
        elif value.guard is not None and value.step is not None:
            guard, truth = value.guard.same, not value.step.negated
            value.arguments = [given(argument, guard, truth, values) for argument in arguments]
        set_outline(value)
        for revise in revisions:
            revise(value)


def set_outline(value: SymbolicValue) -> None:
    """Sets the value's hash. A sum gets that sum of hashes, whichever instructions add it up."""
    if linear := value.linear:
        outline = sum([factor * hash(constant) for constant, factor in linear.constants])
        for factor, shift, read in linear.addends:
            term = value.arguments[read].outline
            outline += factor * (hash((term, shift)) if shift else term)
    else:
        name = value.step.operation.mnemonic if value.step else value.label
        total = sum([argument.outline for argument in value.arguments])
        outline = hash((name, value.place, total % MODULUS))
        if value.step and (extremum := extremum_of(value.step.shape)) and extremum.is_maximum:
            outline = total - outline
    value.outline = outline % MODULUS


def given(
    value: SymbolicValue,
    predicate: SymbolicValue,
    truth: bool,
    values: list[SymbolicValue],
    depth: int = _DEEPEST,
) -> SymbolicValue:
    """What the value is wherever the predicate has that truth. A choice that is made anew joins `values`."""
    while value.kind is ValueKind.CHOICE and value.arguments[0] is predicate:
        value = value.arguments[1 if truth else 2]
    if value.kind is not ValueKind.CHOICE or not depth:
        return value
    other, *arms = value.arguments
    narrowed = [given(arm, predicate, truth, values, depth - 1) for arm in arms]
    if narrowed == arms:
        return value
    values.append(SymbolicValue(ValueKind.CHOICE, None, [other, *narrowed], value.block, value.position))
    set_outline(values[-1])
    return values[-1]


def _remove_idle_merges(merges: list[SymbolicValue]) -> None:
    """Replaces each merge that receives only one value, besides its own round a loop, with that value."""
    users: dict[SymbolicValue, list[SymbolicValue]] = {merge: [] for merge in merges}
    for merge in merges:
        for arm in merge.arguments:
            if arm in users:
                users[arm].append(merge)
    waiting = merges[::-1]
    while waiting:
        merge = waiting.pop()
        if merge.same is merge:
            arms = {_follow(arm) for arm in merge.arguments[merge.kind is ValueKind.CHOICE :]} - {merge}
            if len(arms) == 1:
                merge.same = arms.pop()
                waiting += users[merge]
                if merge.same in users:
                    users[merge.same] += users[merge]
    for merge in merges:
        merge.same = _follow(merge)


def _follow(value: SymbolicValue) -> SymbolicValue:
    while value.same is not value:
        value = value.same
    return value
