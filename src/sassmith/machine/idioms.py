"""Idioms are the ways in which ptxas orders memory with scoreboards: waits that no register explains."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Set
from dataclasses import dataclass

from sassmith.isa.operands import ZERO
from sassmith.machine.code import Code
from sassmith.machine.latencies import Hazard
from sassmith.machine.outstanding import bit_of, emptied_by
from sassmith.machine.walks import SAVINGS, Conflict, Outcome, Walker
from sassmith.semantics import BarrierUse, Copying, Fence, Scope, Space, Transfer
from sassmith.targets.units import Pipe

_BULK_UNIT, _MBARRIER_UNIT = "tensor_copy", "uniform_mbarrier"

_Test = Callable[[Code, int], bool]
"""A question about an instruction, whose answer depends only on its properties and its unit."""


@dataclass(frozen=True, slots=True, eq=False)
class Idiom:
    """Whichever instruction `waits` first on a path from the setter must wait for it."""

    purpose: str
    on_write: bool
    """Whether ptxas uses the setter's write scoreboard, and not its read scoreboard."""
    waits: _Test
    ends: _Test = lambda code, position: False
    """Past such an instruction the idiom is no longer recognisable."""
    certain: bool = True
    """This is False where ptxas also emits the same instructions with no need to wait."""


class Ordering(Walker[int]):
    """Finds the instructions that complete an idiom with no wait for its setter on the way.

    The state of a walk is the set of the setter's scoreboards on which a wait would do.
    """

    def __init__(
        self, code: Code, idiom: Idiom, waiters: Set[int], ends: Set[int], savings: int = SAVINGS
    ) -> None:
        super().__init__(code, savings)
        self.idiom = idiom
        self._waiters = waiters
        self._ends = ends

    def _start(self, first: int, results_only: bool) -> int | None:
        control = self.code.controls[first]
        if self.code.finishes_all(first):
            return None
        return bit_of(control.write) | (0 if self.idiom.on_write else bit_of(control.read))

    def _follow(self, first: int, start: int, stop: int, state: int) -> Outcome[int]:
        code = self.code
        controls, properties = code.controls, code.properties
        for position in range(start, stop):
            control = controls[position]
            if control.wait & state or (
                properties[position].waits_for_scoreboards
                and emptied_by(code.operations[position], control) & state
            ):
                return position, None, None
            if position in self._waiters:
                on_write = self.idiom.on_write
                own = bit_of(controls[first].write if on_write else controls[first].read)
                return position, Conflict(Hazard.READ_AFTER_WRITE, first, position, 0, own, on_write), None
            if position in self._ends or (not control.stall and code.finishes_all(position)):
                return position + 1, None, None
        return stop, None, state

    def _split(self, first: int, state: int) -> tuple[Hashable, int]:
        return state, 1


def accesses_memory(code: Code, position: int) -> bool:
    """Whether the instruction accesses memory, or is a fence or other step that goes the way of accesses."""
    properties, unit = code.properties[position], code.traits[position].unit
    return (
        properties.reads_memory
        or properties.writes_memory
        or properties.reaches_any_frame
        or (unit.pipe is Pipe.MEMORY and properties.orders_memory)
        or unit.name == _BULK_UNIT
    )


def _is_ordered(code: Code, position: int) -> bool:
    properties = code.properties[position]
    return accesses_memory(code, position) or properties.barrier is Scope.BLOCK or _exits(code, position)


def _exits(code: Code, position: int) -> bool:
    return code.properties[position].transfer is Transfer.EXIT


def _invalidates(code: Code, position: int) -> bool:
    return code.properties[position].invalidates_cache


def _is_idle(code: Code, position: int) -> bool:
    return code.properties[position].is_idle


def _is_memory_or_matrix(code: Code, position: int) -> bool:
    """NOPs after a matrix instruction only lengthen its stall, so it ends an idiom as an access does."""
    return accesses_memory(code, position) or code.traits[position].unit.pipe is Pipe.TENSOR


def _crosses_proxies(code: Code, position: int) -> bool:
    properties, unit = code.properties[position], code.traits[position].unit
    return properties.barrier is Scope.BLOCK or bool(properties.mbarrier) or unit.name == _BULK_UNIT


def _ends_an_arm(code: Code, position: int) -> bool:
    """Another arm of the warp may run next, and overwrite the uniform registers that this one has used."""
    return code.properties[position].convergence is BarrierUse.GATHERS


def _counts_copies(code: Code, position: int) -> bool:
    properties = code.properties[position]
    is_wait = properties.waits_for_scoreboards or properties.is_idle
    return is_wait or properties.commits is Copying.BULK or _exits(code, position)


_ACQUIRE = Idiom("acquire", True, _invalidates, ends=accesses_memory)
_SHARED_ACQUIRE = Idiom("acquire", True, _invalidates, ends=accesses_memory, certain=False)
_ACQUIRE_IN_BLOCK = Idiom("acquire", True, _is_idle, ends=_is_memory_or_matrix, certain=False)
_PROXY_FENCE = Idiom("fence", True, _crosses_proxies)
_FINISHED = Idiom("fence", True, _is_ordered, certain=False)
_TAKEN = Idiom("fence", False, _is_ordered, certain=False)
_MBARRIER_SET_UP = Idiom(
    "mbarrier",
    True,
    lambda code, at: _is_ordered(code, at) and code.traits[at].unit.name != _MBARRIER_UNIT,
    certain=False,
)
_COPY_ISSUED = Idiom("copy", False, _counts_copies, certain=False)
_REGISTERS_MOVED = Idiom("register limit", True, lambda code, at: True, certain=False)
_UNIFORMS_READ = Idiom("operands", False, _ends_an_arm, certain=False)
_BY_UNIT = {_MBARRIER_UNIT: (_MBARRIER_SET_UP, _UNIFORMS_READ), _BULK_UNIT: (_COPY_ISSUED, _UNIFORMS_READ)}


def _idioms_started_at(code: Code, position: int) -> tuple[Idiom, ...]:
    properties, guard = code.properties[position], code.operations[position].guard
    if properties.space and properties.reads_memory:
        if properties.is_load and properties.space is Space.SHARED:
            return () if guard and guard.index == ZERO else (_ACQUIRE_IN_BLOCK, _SHARED_ACQUIRE)
        is_strong_load = properties.is_strong and not properties.writes_memory
        if is_strong_load or (properties.is_atomic and not properties.is_reduction):
            return _ACQUIRE, _ACQUIRE_IN_BLOCK
    elif properties.fence is Fence.PROXY:
        return _PROXY_FENCE, _FINISHED
    elif code.machine.target.is_pre_volta:  # there a fence holds the warp, and has no scoreboard
        return ()
    elif properties.fence is Fence.VISIBILITY:  # beyond the block an ERRBAR follows, which waits for it
        is_awaited = (
            position + 1 < len(code.operations)
            and code.properties[position + 1].fence is Fence.COMPLETION
            and code.operations[position + 1].guard in (None, guard)
        )
        return () if is_awaited else (_TAKEN,)
    elif properties.sets_register_limit:
        return (_REGISTERS_MOVED,)
    return _BY_UNIT.get(code.traits[position].unit.name, ())


def find_idioms(code: Code, *, certain_only: bool = False) -> Iterator[tuple[int, Ordering]]:
    """Each instruction that starts an idiom which some instruction of the kernel could complete."""
    orderings: dict[Idiom, Ordering | None] = {}
    groups: dict[object, list[int]] = defaultdict(list)

    def passing(test: _Test) -> set[int]:
        for at in () if groups else code.reachable:
            groups[code.properties[at], code.traits[at].unit.name].append(at)
        return set().union(*(group for group in groups.values() if test(code, group[0])))

    for setter in code.setters if code.machine.target.scoreboards else ():
        for idiom in _idioms_started_at(code, setter):
            if idiom not in orderings:
                waiters = passing(idiom.waits) if idiom.certain or not certain_only else None
                orderings[idiom] = Ordering(code, idiom, waiters, passing(idiom.ends)) if waiters else None
            if ordering := orderings[idiom]:
                yield setter, ordering


def commits_on_write(code: Code, commit: int) -> bool:
    """Whether a commit of asynchronous copies counts its group on its write scoreboard, and not its read."""
    return code.properties[commit].commits is Copying.PER_THREAD


def group_scoreboard(code: Code, commit: int) -> int | None:
    """The scoreboard on which a commit counts its group, and which DEPBAR.LE must name."""
    control = code.controls[commit]
    return control.write if commits_on_write(code, commit) else control.read
