"""Splices probes into a kernel. Its own instructions keep their order, registers and stalls.

A probe reads the clock into a register that is free there, adds its own number, and stores that word in its
warp's ring of records. The three steps stand some instructions apart, so that the kernel's work hides their
latencies. Only the place in the ring lives from one probe to the next, in registers that the kernel leaves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product, takewhile
from operator import or_
from typing import NamedTuple

from sassmith.checks.hazards import find_hazards
from sassmith.codegen.assign_control_codes import assign_control_codes
from sassmith.codegen.control_codes.stalls import assign_stalls
from sassmith.codegen.registers.limits import usable_registers
from sassmith.diagnostics import SassmithError, Severity
from sassmith.gpu.geometry import Geometry
from sassmith.inspection import inspect
from sassmith.ir import build_function
from sassmith.isa.control import MAX_STALL, Control
from sassmith.isa.errors import InstructionError
from sassmith.isa.operands import RegisterFile
from sassmith.isa.syntax import parse_operation
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.machine.outstanding import OutstandingOperations, certain_waits, emptied_by, raised_by
from sassmith.optimizer.launch_bounds import budget_keeping, registers_of
from sassmith.optimizer.rebuilding import LeftAloneError, refuse_unknown_code
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Declared, Kernel
from sassmith.program.loops import within_routine
from sassmith.program.registers import register_set
from sassmith.program.usage import MAX_REGISTERS, SPARE_REGISTERS
from sassmith.semantics import ARITHMETIC, Transfer, collective_positions
from sassmith.semantics.ordering import ACROSS_LANES
from sassmith.targets.occupancy import WARP
from sassmith.tracing.regions import TracedRegion

UNTOUCHED = 1 << 31
"""The first word of a ring until it wraps round. No record is equal to it, since probes count from 1."""
HEADER_WORDS = 3
"""That word, the multiprocessor's number, and the clock when the warp started."""
SHARED_RINGS = 16
"""The blocks that are not traced write over each other in so many blocks' rings."""

_GENERAL, _UNIFORM = RegisterFile.GENERAL, RegisterFile.UNIFORM
_STEPS = (4, 9, 33)
"""After how many of the kernel's instructions a probe tags its clock, stores it, and waits for the store."""
_SHADOW = 6
"""So many cycles after a barrier, a store is sure to be held by it."""
_RECENT = 12
_MOST_ATTEMPTS = 40
_PROLOGUE_REGISTERS, _STACK_POINTER = 8, 1


class Probe(NamedTuple):
    """A clock read before an instruction. The warp is then in `regions` until the next one."""

    position: int
    regions: frozenset[int]


class Rings(NamedTuple):
    """Where the warps of the first `blocks` blocks write, each in a ring of `words` words."""

    address: int
    """This is a multiple of a ring's size."""
    words: int
    blocks: int


@dataclass(frozen=True, slots=True)
class _Cursor:
    """The registers that hold a warp's address in its ring, and its count of bytes."""

    file: RegisterFile
    pair: int
    count: int


def place_probes(code: Code, regions: Sequence[TracedRegion]) -> list[Probe]:
    """A probe stands wherever control passes from one set of regions to another, and before each exit."""
    kernel, flow = code.kernel, code.flow
    zones = [
        frozenset(number for number, region in enumerate(regions) if position in region.positions)
        for position in range(len(kernel.instructions))
    ]
    places = {each.header for each in regions if each.header is not None}
    places.update(code.transfers(Transfer.EXIT), [_start_of(code)] * bool(zones[_start_of(code)]))
    own, waiting = {0}, [0]
    while waiting:  # a subroutine's time belongs to its caller
        position = waiting.pop()
        for after in within_routine(kernel, flow, position):
            places.update([after] * (zones[after] != zones[position]))
            waiting += [after] * (after not in own)
            own.add(after)
    if outside := next((each for each in regions if own.isdisjoint(each.positions)), None):
        raise SassmithError(f"{outside.name} is in a subroutine or never runs; name a region around its call")
    # Threads that meet from several places must find the same code in each.
    fixed = collective_positions(code.operations)
    probes = {}
    for position in sorted(places & own):
        moved = position
        while moved in fixed and moved - 1 in fixed:
            moved += 1
        probes[moved] = Probe(moved, zones[position])
    return list(probes.values())


def tag_bits(probes: Sequence[Probe]) -> int:
    """The low bits of a record, which hold its probe's number. The others hold the clock."""
    return len(probes).bit_length()


def refuse_untraceable(kernel: Kernel, machine: Machine) -> Code:
    """The kernel laid out, unless nothing can be spliced into it."""
    try:
        refuse_unknown_code(kernel, machine)
        code = Code(kernel, machine)
        if code.flow.leaves or code.flow.unknown:
            raise LeftAloneError("it calls code outside itself, which may use any register")
        _store(machine, _Cursor(_GENERAL, 2, 4), 0, 0)
    except LeftAloneError as error:
        raise SassmithError(f"{kernel.name} cannot be traced: {error.reason}") from None
    return code


def splice(code: Code, probes: Sequence[Probe], rings: Rings, geometry: Geometry) -> Kernel:
    """The kernel with the probes. It passes `check`, and has more registers only if none is free."""
    splicer = _Splicer(code, probes, rings, geometry)
    codec = code.machine.target.codec
    for _ in range(_MOST_ATTEMPTS):
        traced, origins = splicer.build()
        errors = [each for each in find_hazards(traced, code.machine) if each.severity is Severity.ERROR]
        if not errors:
            return traced
        for origin in {origins[codec.position_at(each.offset) or 0] for each in errors}:
            splicer.choose_again(origin)
    raise SassmithError(f"{code.kernel.name} cannot be traced there: {errors[0].message}")


def _start_of(code: Code) -> int:
    """Where the probes' own code starts. The load of the stack pointer stays first."""
    is_stack_pointer = code.traits[0].writes == register_set(_GENERAL, _STACK_POINTER)
    return int(is_stack_pointer and not code.flow.predecessors[0])


def _line(text: str, control: Control | None = None) -> Instruction:
    return Instruction(parse_operation(text), control)


def _store(machine: Machine, cursor: _Cursor, offset: int, value: int) -> Instruction:
    """A store at the cursor, in the first spelling that the target has."""
    bases = (
        [f"R{cursor.pair}"] if cursor.file is _GENERAL else [f"UR{cursor.pair}", f"RZ.U32+UR{cursor.pair}"]
    )
    for base, scope in product(bases, ("", ".SYS")):
        operation = parse_operation(f"STG.E{scope} [{base}+{offset:#x}], R{value}")
        try:
            machine.traits(operation), machine.traits(parse_operation(f"CS2R.32 R{value}, SR_CLOCKLO"))
        except InstructionError:
            continue
        return Instruction(operation)
    raise LeftAloneError(f"there are no probes for {machine.target}; they need sm_70 or later")


class _Splicer:
    """Chooses each probe's register and scoreboard. One that `check` objects to gives way to the next."""

    def __init__(self, code: Code, probes: Sequence[Probe], rings: Rings, geometry: Geometry) -> None:
        self._code, self._probes, self._rings, self._geometry = code, probes, rings, geometry
        kernel, machine = code.kernel, code.machine
        self._named = reduce(or_, code.touched) | register_set(_GENERAL, 0, 2)
        self._named |= sum(register_set(each.file, each.index) for each in machine.target.preset)
        self._declared = self._free = self._most = registers_of(kernel, machine)
        if not code.positions_where(lambda each: each.sets_register_limit):
            self._free = budget_keeping(kernel, machine, [geometry.threads], geometry.shared_memory)
            self._most = budget_keeping(kernel, machine, [geometry.threads], blocks=1)
        self._limits = usable_registers(build_function(kernel, machine), self._most)
        self._cursor = self._choose_cursor()
        self._pending, self._busy = _pending_scoreboards(code), _busy_registers(code)
        self._view = inspect(kernel)
        self._starts: list[int] = []
        for probe, following in zip(
            probes, [*(each.position for each in probes[1:]), len(code.traits)], strict=True
        ):
            self._starts.append(self._nearest_free(probe.position, following))
        ends = [*self._starts[1:], len(code.traits)]
        self._stops = list(map(self._last_place, self._starts, ends))
        self._candidates = list(map(self._rank_registers, self._starts, self._stops))
        self._padded: set[int] = set()

    def _nearest_free(self, position: int, following: int) -> int:
        """Where every register is in use, a probe moves past some arithmetic of its block."""
        code, first = self._code, self._starts[-1] + 1 if self._starts else 0
        first = max(first, code.flow.reachable_blocks[code.block_of(position)].start, _start_of(code))

        def is_plain(at: int) -> bool:
            return code.properties[at].effect in (ARITHMETIC, ACROSS_LANES)

        later = (at + 1 for at in takewhile(is_plain, range(position, self._last_place(position, following))))
        earlier = takewhile(is_plain, range(position - 1, max(first - 1, position - _STEPS[-1]), -1))
        places = sorted([position, *later, *earlier], key=lambda at: abs(at - position))
        return next((at for at in places if self._rank_registers(at, at)), position)

    def _usable(self, count: int) -> range:
        return range(count if count >= MAX_REGISTERS else count - SPARE_REGISTERS)

    def _choose_cursor(self) -> _Cursor:
        uniforms = range(self._code.machine.target.registers.get(_UNIFORM, 0))
        for file, indices in (
            (_UNIFORM, uniforms),
            (_GENERAL, self._usable(self._most)[_PROLOGUE_REGISTERS:]),
        ):
            unused = [index for index in indices if not self._named & register_set(file, index)]
            pair = next((index for index in unused if index % 2 == 0 and index + 1 in unused), None)
            if pair is not None and len(unused) >= 3:
                count = next(index for index in unused if index not in (pair, pair + 1))
                self._named |= register_set(file, pair, 2) | register_set(file, count)
                return _Cursor(file, pair, count)
        raise SassmithError(f"{self._code.kernel.name} leaves no three registers free, which the probes need")

    def _last_place(self, position: int, following: int) -> int:
        """The last instruction before which a part of the probe at `position` may stand."""
        code = self._code
        last = min(position + _STEPS[-1], code.block_stops[position] - 1, following - 1)
        does = code.properties
        walls = (
            at
            for at in range(position, last)
            if does[at].sets_register_limit or does[at].opens_collective or does[at].transfer
        )
        return next(walls, last)

    def _rank_registers(self, position: int, stop: int) -> list[int]:
        """The registers that hold nothing at `position`: first those that are left alone for longest."""
        touched = self._code.touched
        recent = reduce(or_, touched[max(position - _RECENT, 0) : position], 0)

        def rank(index: int) -> tuple[bool, bool, bool, int, bool, int]:
            own = register_set(_GENERAL, index)
            return (
                self._free < self._most and index not in self._usable(self._free),
                index == _STACK_POINTER,
                bool(own & recent),
                -self._free_until(index, position, stop),
                bool(own & self._named),
                index,
            )

        cursor = self._cursor
        live = self._view.instructions[position].live_before
        taken = sum(register_set(each.file, each.index) for each in live)
        taken |= self._busy[position]
        taken |= register_set(cursor.file, cursor.pair, 2) | register_set(cursor.file, cursor.count)
        return sorted(
            (each for each in range(self._limits[position]) if not taken & register_set(_GENERAL, each)),
            key=rank,
        )

    def _free_until(self, index: int, position: int, stop: int) -> int:
        own, touched = register_set(_GENERAL, index), self._code.touched
        return next((at for at in range(position, stop) if touched[at] & own), stop)

    def choose_again(self, position: int) -> None:
        """Gives the last probe at or before the position room for a stall, or else another register."""
        number = max((n for n, each in enumerate(self._starts) if each <= position), default=0)
        del self._candidates[number][: number in self._padded]
        self._padded.add(number)

    def _scoreboard(self, store: int, wait: int) -> tuple[int, int]:
        """A scoreboard for the store, an idle one if there is any, and where to wait for it."""
        code = self._code
        counted = {each.scoreboard for each in certain_waits(code).values() if each.most}

        def until(scoreboard: int) -> int:
            raising = (at for at in range(store, wait) if raised_by(code.controls[at]) >> scoreboard & 1)
            return next(raising, wait)

        choices = [each for each in range(code.machine.target.scoreboards) if each not in counted]
        best = max(choices, key=lambda each: (not self._pending[store] >> each & 1, until(each), each))
        return best, until(best)

    def build(self) -> tuple[Kernel, list[int]]:
        """The traced kernel, and for each of its instructions the position of the original's next one."""
        code, cursor = self._code, self._cursor
        machine, kernel = code.machine, code.kernel
        before: dict[int, list[Instruction]] = defaultdict(list)
        bits, prefix = tag_bits(self._probes), "U" * (cursor.file is _UNIFORM)
        pair, count = f"{prefix}R{cursor.pair}", f"{prefix}R{cursor.count}"
        for number, position in enumerate(self._starts):
            if not self._candidates[number]:
                place = machine.target.codec.address_of(position)
                raise SassmithError(
                    f"no register of {kernel.name} is free at {place:#x}; move the region's edge"
                )
            clock = self._candidates[number][0]
            room = self._free_until(clock, position, self._stops[number]) - position
            tag, store = (position + min(step, room * step // (2 * _STEPS[1])) for step in _STEPS[:2])
            scoreboard, wait = self._scoreboard(store, position + room)
            storing = replace(_store(machine, cursor, 0, clock), control=Control(read=scoreboard))
            before[position].append(_line(f"CS2R.32 R{clock}, SR_CLOCKLO"))
            before[position].append(
                _line(f"{prefix}IADD3 {count}, {prefix}PT, {prefix}PT, {count}, 0x4, {prefix}RZ")
            )
            before[tag].append(_line(f"LEA R{clock}, R{clock}, {number + 1:#x}, {bits:#x}"))
            before[store] += [*[_line("NOP")] * _SHADOW * (number in self._padded), storing]
            # The bits of the count that lie within the ring take the place of the address's.
            advance = (
                f"{prefix}LOP3.LUT {pair}, {count}, {4 * self._rings.words - 1:#x}, {pair}, 0xe2, !{prefix}PT"
            )
            before[wait].append(_line(advance, Control(wait=1 << scoreboard)))
        instructions, origins, automatic = [], [], []
        for position, instruction in enumerate(kernel.instructions):
            prologue = list(self._prologue()) if position == _start_of(code) else []
            own = [
                replace(each, control=each.control or Control(), source=instruction.source)
                for each in before[position]
            ]
            if position < _start_of(code) and code.controls[position].write is None:
                # Nothing awaits a stack pointer that nothing uses, but a probe may take its register.
                instruction = replace(instruction, control=replace(code.controls[position], write=0))
            group = [*own, replace(instruction, labels=())]
            group[0] = replace(group[0], labels=instruction.labels)
            instructions += [*prologue, *group]
            origins += [position] * (len(prologue) + len(group))
            automatic += [*[False] * len(prologue), *[True] * len(own), False]
        registers = kernel.registers if self._most == self._declared else Declared(self._declared)
        laid_out = Code(replace(kernel, instructions=tuple(instructions), registers=registers), machine)
        assign_stalls(laid_out, automatic)
        for position in (at for at, is_ours in enumerate(automatic) if is_ours):
            control = laid_out.controls[position]
            yields = not 0 < control.stall < 4
            instructions[position] = replace(
                instructions[position], control=control.with_pause(control.stall, yields)
            )
        return replace(laid_out.kernel, instructions=tuple(instructions)), origins

    def _prologue(self) -> Iterator[Instruction]:
        """Finds the warp's ring and writes its header, in registers that hold nothing yet."""
        rings, geometry, cursor, machine = self._rings, self._geometry, self._cursor, self._code.machine
        lines = []
        for result, name, (x, y, z) in (("R2", "CTAID", geometry.grid), ("R3", "TID", geometry.block)):
            lines.append(f"S2R {result}, SR_{name}.X")
            for spare, axis, extent, step in (("R4", "Y", y, x), ("R5", "Z", z, x * y)):
                lines += [
                    f"S2R {spare}, SR_{name}.{axis}",
                    f"IMAD {result}, {spare}, {step:#x}, {result}",
                ] * (extent > 1)
        lines += [
            "S2R R6, SR_VIRTUALSMID",
            f"ISETP.GE.U32.AND P0, PT, R2, {rings.blocks:#x}, PT",
            f"@P0 LOP3.LUT R2, R2, {SHARED_RINGS - 1:#x}, RZ, 0xc0, !PT",
            f"@P0 IADD3 R2, PT, PT, R2, {rings.blocks:#x}, RZ",
            "SHF.R.U32.HI R3, RZ, 0x5, R3",
            f"IMAD R2, R2, {-(-geometry.threads // WARP):#x}, R3",
            f"MOV R4, {rings.address & 0xFFFFFFFF:#x}",
            f"MOV R5, {rings.address >> 32:#x}",
            f"IMAD.WIDE.U32 R4, R2, {4 * rings.words:#x}, R4",
            f"MOV R2, {UNTOUCHED:#x}",
            "CS2R.32 R3, SR_CLOCKLO",
        ]
        header = [
            _store(machine, _Cursor(_GENERAL, 4, 0), 4 * word, value) for word, value in enumerate((2, 6, 3))
        ]
        copy, move = ("R2UR UR", "UMOV UR") if cursor.file is _UNIFORM else ("MOV R", "MOV R")
        ending = [
            f"IADD3 R4, PT, PT, R4, {4 * HEADER_WORDS:#x}, RZ",
            f"{copy}{cursor.pair}, R4",
            f"{copy}{cursor.pair + 1}, R5",
            f"{move}{cursor.count}, {4 * HEADER_WORDS:#x}",
            # These wait for the copies, on targets where they take a variable time.
            *(f"{move}{each}, {cursor.file}{each}" for each in (cursor.pair, cursor.pair + 1)),
            "CS2R R4, SRZ",
        ]
        bare = Kernel("prologue", (*map(_line, lines), *header, *map(_line, ending), _line("EXIT")))
        yield from assign_control_codes(bare, machine).instructions[:-1]
        yield _line("NOP", Control(MAX_STALL, yields=True, wait=1))


def _pending_scoreboards(code: Code) -> list[int]:
    """The scoreboards that may be raised before each instruction."""
    pending = [0] * len(code.traits)
    waiting = list(reversed(code.reachable))
    while waiting:
        position = waiting.pop()
        control = code.controls[position]
        after = pending[position] & ~emptied_by(code.operations[position], control) | raised_by(control)
        for each in code.flow.successors[position]:
            if after & ~pending[each]:
                pending[each] |= after
                waiting.append(each)
    return pending


def _busy_registers(code: Code) -> list[int]:
    """The registers that an operation of variable latency may still use before each instruction."""
    busy, outstanding = [0] * (len(code.traits) + 1), OutstandingOperations(code)
    for setter in code.setters:
        for start, stop, _ in outstanding.nearby(setter).span:
            for position in range(start, stop + 1):
                busy[position] |= code.touched[setter]
    return busy
