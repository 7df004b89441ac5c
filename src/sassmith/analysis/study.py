"""Works out all that is known about one kernel, for the rules and the reports to read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from sassmith.analysis.addresses import block_of, count_accesses
from sassmith.analysis.dataflow import live_registers
from sassmith.analysis.footprint import Footprint
from sassmith.analysis.prediction import Bottleneck, Prediction, Predictor
from sassmith.analysis.profile import Profile
from sassmith.analysis.regions import Nest, Region
from sassmith.analysis.sources import own_line
from sassmith.ir import build_function
from sassmith.isa.control import MAX_STALL
from sassmith.isa.memo import Memo
from sassmith.machine.code import Code
from sassmith.machine.model import Machine
from sassmith.machine.simulator import Cause, Level
from sassmith.program.instruction import MarkKind, SourceLine
from sassmith.program.kernel import Kernel
from sassmith.semantics import Space, address_of

_STACK_POINTER = 1
_MOSTLY = 0.75
_MEASURABLE = 0.01
"""A smaller part of the samples is mostly those that fell just outside a neighbouring loop."""


@dataclass(frozen=True, slots=True)
class RegionStudy:
    """A region, with the prediction for its usual path."""

    region: Region
    prediction: Prediction
    share: float
    """The region's part of the kernel's time."""
    measured: float | None
    """What the profile has for `prediction.cycles`."""


class Study:
    """One kernel in one launch: its SSA form, its regions with their predictions, and any profile."""

    def __init__(
        self,
        kernel: Kernel,
        machine: Machine,
        footprint: Footprint,
        level: Level,
        profile: Profile | None,
        block: Sequence[int] = (),
    ) -> None:
        """`block` has the sides of a block, if they are known."""
        self.kernel, self.footprint, self.profile = kernel, footprint, profile
        self.code = Code(kernel, machine)
        self.address_of = machine.target.codec.address_of
        self.function = build_function(kernel, machine, self.code.flow)
        self.block, self.is_block_assumed = block_of(self.code, footprint.threads, block, profile)
        self.accesses = count_accesses(self.function, self.code, self.block)
        self.has_measured_accesses = bool(profile and (profile.wavefronts or profile.sectors))
        if profile and self.has_measured_accesses:
            self.accesses = self.accesses.as_measured(profile)
        self.predictor = Predictor(
            self.code, footprint.warps_per_scheduler, footprint.blocks, level, self.accesses
        )
        executed = profile.executed if profile and any(profile.executed) else None
        self._nest = Nest(self.function, executed)
        self.assumed_runs = self._nest.assumed_runs()
        self.runs: list[float] = list(executed or self.assumed_runs)
        """How often each instruction is run: by the profile, or else as assumed."""
        self.lost: dict[int, Mapping[Cause, float]] = {}
        """The cycles for which the scheduler idles before an instruction, each time that it is run."""
        regions = [region for region in self._nest.regions if region.path]
        predictions = [self.predictor.predict(region) for region in regions]
        for prediction in predictions:
            self.lost |= prediction.lost
        for region in self._nest.regions:
            if region.aside:
                self.lost |= self.predictor.lost_aside(region)
        self.cycles = [1 + sum(self.lost.get(n, {}).values()) for n in range(len(self.runs))]
        """Each instruction's lost cycles, and the one in which it issues."""
        self.total = sum(cycles * runs for cycles, runs in zip(self.cycles, self.runs, strict=True))
        """The cycles of all the runs together."""
        self.shares = [
            cycles * runs / self.total for cycles, runs in zip(self.cycles, self.runs, strict=True)
        ]
        self.is_sampled = bool(profile and executed and profile.stalls and profile.scheduler_cycles)
        if profile and self.is_sampled:
            self.total, self.shares = profile.scheduler_cycles, profile.time_shares()
        self.parts = list(map(self._part, regions, predictions))

    def _part(self, region: Region, prediction: Prediction) -> RegionStudy:
        share, passes = sum(self.shares[n] for n in region.positions), self.runs[region.path[0]]
        is_measured = self.is_sampled and passes and share >= _MEASURABLE
        return RegionStudy(region, prediction, share, share * self.total / passes if is_measured else None)

    @property
    def loops(self) -> list[RegionStudy]:
        return [part for part in self.parts if part.region.depth]

    @property
    def hottest(self) -> RegionStudy:
        return max(self.parts, key=lambda part: part.share)

    @property
    def bound(self) -> Bottleneck:
        return self.hottest.prediction.bound

    @cached_property
    def regions(self) -> dict[int, Region]:
        """The region of each position that a thread can reach."""
        return {position: region for region in self._nest.regions for position in region.positions}

    @cached_property
    def live(self) -> list[int]:
        """For each instruction, the registers that are live as it reads or once it has written, if more."""
        return live_registers(self.function)

    @cached_property
    def lines(self) -> list[SourceLine | None]:
        """The author's source line of each instruction."""
        return Memo(own_line).of_each(instruction.source for instruction in self.kernel.instructions)

    def main_position(self, weighed: Mapping[int, float]) -> int:
        """The weightiest instruction of the source line that has the most weight."""
        by_line: defaultdict[object, float] = defaultdict(float)
        for position, weight in weighed.items():
            by_line[self._line_key(position)] += weight
        return max(weighed, key=lambda position: (by_line[self._line_key(position)], weighed[position]))

    def by_line(self, groups: Iterable[list[int]]) -> list[tuple[int, list[int]]]:
        """Merges the groups that start on one source line in one loop: how many there were, and the union."""
        merged: dict[object, list[list[int]]] = {}
        for group in groups:
            merged.setdefault((self._line_key(group[0]), self.regions[group[0]]), []).append(group)
        return [(len(some), list(dict.fromkeys(chain.from_iterable(some)))) for some in merged.values()]

    def slot_cycles(self, positions: Iterable[int]) -> dict[int, float]:
        """What instructions cost by being there: their issue, or their pipe if it is slower."""
        return {position: max(self.predictor.cost(position).interval, 1) for position in positions}

    def _line_key(self, position: int) -> tuple[str, int] | None:
        line = self.lines[position]
        return (line.file, line.line) if line else None

    @cached_property
    def spills(self) -> list[int]:
        """The spills' positions. Where the compiler marks none, any stack slot stored and loaded counts."""
        code, instructions = self.code, self.kernel.instructions
        if marked := [
            n for n in code.reachable if instructions[n].marks and instructions[n].mark(MarkKind.SPILL)
        ]:
            return marked
        slots: dict[object, list[int]] = {}
        for position in code.positions_where(lambda each: each.space is Space.LOCAL):
            address = address_of(code.operations[position])
            if address and address.base and address.base.index == _STACK_POINTER and not address.uniform:
                slots.setdefault(address.offset, []).append(position)
            else:
                return []  # an array that is indexed at run time, whose slots cannot be told from spills
        both_ways = (some for some in slots.values() if len({code.properties[n].is_store for n in some}) == 2)
        return sorted(position for some in both_ways for position in some)

    @cached_property
    def is_unoptimised(self) -> bool:
        """Whether every instruction waits as long as it can, as with -G or -O0."""
        controls = [self.code.controls[position] for position in self.code.reachable]
        slow = sum(control.yields and control.stall in (0, MAX_STALL) for control in controls)
        return slow > 1 and slow >= _MOSTLY * len(controls)
