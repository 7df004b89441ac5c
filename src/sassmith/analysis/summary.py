"""The result of studying a kernel, as plain values. Their names are the keys of `analyze --json`."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from sassmith.analysis.addresses import AccessCount
from sassmith.analysis.prediction import Bottleneck, Prediction
from sassmith.analysis.profile import Profile, Traffic
from sassmith.analysis.rules.loops import small_grid_notes
from sassmith.analysis.sources import frames
from sassmith.analysis.study import RegionStudy, Study
from sassmith.isa.operation import Operation
from sassmith.program.instruction import SourceLine
from sassmith.semantics import Copying
from sassmith.targets.occupancy import Occupancy

_DIGITS = 2


@dataclass(frozen=True, slots=True)
class SourcePlace:
    file: str
    line: int


@dataclass(frozen=True, slots=True)
class Measured:
    """What a profile has for one instruction."""

    executed: int
    stalls: Mapping[str, int]
    shared_wavefronts: Traffic | None
    global_sectors: Traffic | None


@dataclass(frozen=True, slots=True)
class InstructionSummary:
    offset: int
    labels: tuple[str, ...]
    control: str
    text: str
    depth: int
    live: int
    lost: Mapping[str, float]
    """The cycles for which the scheduler idles before the instruction, by cause."""
    share: float
    """The instruction's part of the kernel's time."""
    file: str | None
    line: int | None
    """The author's line. `frames` has it too, with the headers inlined into it and the calls around it."""
    frames: tuple[SourcePlace, ...]
    measured: Measured | None
    shared_passes: tuple[float, float] | None
    """For one warp's access, the passes that it takes and those that it would at best."""
    global_sectors: tuple[float, float] | None
    reads: tuple[str, ...] | None
    """For an asynchronous instruction, which names only the first of each, the ranges of its registers."""
    writes: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class TensorCoreUse:
    """How the tensor cores spend a loop's cycles."""

    cycles: float
    share: float
    waits: Mapping[str, float]
    """Their idle cycles, by what the warp that ends the idleness was doing."""


@dataclass(frozen=True, slots=True)
class LoopSummary:
    """A loop without the loops inside it. Cycles are a scheduler's, for one iteration of one warp."""

    offset: int
    depth: int
    """The depth is 0 for the code outside loops."""
    file: str | None
    line: int | None
    instructions: int
    cycles: float
    cycles_alone: float
    dual_issue: float | None
    """The share of the instructions that issue in pairs, or None on a target that has no dual issue."""
    measured_cycles: float | None
    share: float
    bound: Bottleneck
    pipe: str | None
    """The busiest pipe."""
    pipes: Mapping[str, float]
    lost: Mapping[str, float]
    measured_stalls: Mapping[str, float] | None
    chain: tuple[int, ...]
    chain_cycles: int
    spills: int
    warps: int
    """How many of a scheduler's warps run it."""
    tensor_cores: TensorCoreUse | None
    stages: int | None
    """The buffers that its asynchronous copies, or its waits for them, go round."""
    mix: Mapping[str, int]
    path: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class ProfileSummary:
    device: str
    seconds: float
    pipes: Mapping[str, float]
    stalls: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class KernelAnalysis:
    name: str
    entry: bool
    registers: int
    live_registers: int
    free_registers: int
    shared_memory: int
    stack: int
    spills: int
    threads: int
    blocks_per_sm: int
    warps_per_scheduler: int
    occupancy: Occupancy
    bound: Bottleneck
    """What bounds the loop, or the code outside loops, that takes most of the time."""
    notes: tuple[str, ...]
    profile: ProfileSummary | None
    outside_loops: LoopSummary | None
    loops: tuple[LoopSummary, ...]
    instructions: tuple[InstructionSummary, ...]

    @property
    def parts(self) -> list[LoopSummary]:
        return [*filter(None, [self.outside_loops]), *self.loops]

    def at(self, offset: int) -> InstructionSummary:
        return self.instructions[bisect_left(self.instructions, offset, key=lambda each: each.offset)]


def summarise(study: Study) -> KernelAnalysis:
    footprint, profile = study.footprint, study.profile
    spills = set(study.spills)
    parts = [_loop(study, part, spills) for part in study.parts]
    return KernelAnalysis(
        name=study.kernel.name,
        entry=study.kernel.entry,
        registers=footprint.registers,
        live_registers=max(study.live),
        free_registers=footprint.free_registers,
        shared_memory=footprint.shared,
        stack=footprint.stack,
        spills=len(study.spills),
        threads=footprint.threads,
        blocks_per_sm=footprint.blocks,
        warps_per_scheduler=footprint.warps_per_scheduler,
        occupancy=footprint.occupancy,
        bound=study.bound,
        notes=tuple(_notes(study)),
        profile=_profile(profile) if profile else None,
        outside_loops=next((part for part in parts if not part.depth), None),
        loops=tuple(part for part in parts if part.depth),
        instructions=tuple(_instructions(study)),
    )


def _notes(study: Study) -> Iterable[str]:
    footprint, code = study.footprint, study.code
    if footprint.threads_assumed and study.kernel.entry:
        yield f"{footprint.threads} threads a block are assumed; --threads gives the real number"
    if study.is_block_assumed and (study.accesses.passes or study.accesses.sectors):
        yield f"a block of {study.block[0]} by {study.block[1]} is assumed; --threads X,Y gives its shape"
    if footprint.most_threads and footprint.threads > footprint.most_threads:
        yield f"its launch bounds allow only {footprint.most_threads} threads a block"
    if not footprint.blocks:
        yield "not even one such block fits, so it cannot be launched; the cycles are those of a lone warp"
    if not code.machine.target.timing.is_measured:
        yield f"the timing of {code.machine.target} was never checked on hardware"
    if study.profile and not study.is_sampled:
        yield "the profile has no counters for single instructions; `ncu --set full` records them"
    guessed = {
        study.kernel.instructions[n].operation for part in study.loops for n in part.prediction.unmodelled
    }
    if names := sorted({each.mnemonic if isinstance(each, Operation) else ".raw" for each in guessed}):
        yield f"the cost of {', '.join(names)} is a guess"
    yield from small_grid_notes(study)
    if not any(study.lines) and not study.kernel.listing:
        yield "it has no source lines; build with -lineinfo"


def _loop(study: Study, part: RegionStudy, spills: set[int]) -> LoopSummary:
    region, prediction = part.region, part.prediction
    lost: dict[str, float] = {}
    for causes in prediction.lost.values():
        for cause, cycles in causes.items():
            lost[cause] = lost.get(cause, 0) + cycles
    # The branch that closes a loop is on the line of its `for`.
    source = study.lines[region.path[-1 if region.depth else 0]]
    positions = region.positions
    return LoopSummary(
        offset=study.address_of(region.path[0]),
        depth=region.depth,
        file=source.file if source else None,
        line=source.line if source else None,
        instructions=len(region.path),
        cycles=round(prediction.cycles, _DIGITS),
        cycles_alone=round(prediction.alone, _DIGITS),
        dual_issue=prediction.dual_issue and round(prediction.dual_issue, 4),
        measured_cycles=part.measured and round(part.measured, _DIGITS),
        share=round(part.share, 4),
        bound=prediction.bound,
        pipe=prediction.busiest_pipe,
        pipes=_ranked({str(pipe): cycles for pipe, cycles in prediction.pipes.items()}),
        lost=_ranked(lost),
        measured_stalls=_stalls(study.profile, positions) if study.profile and study.is_sampled else None,
        chain=tuple(map(study.address_of, prediction.chain.positions)),
        chain_cycles=prediction.chain.cycles,
        spills=len(spills.intersection(positions)),
        warps=prediction.warps,
        tensor_cores=_tensor_cores(prediction),
        stages=max((study.accesses.buffers.get(n, 0) for n in positions), default=0) * bool(region.depth)
        or None,
        mix=dict(Counter(study.code.operations[position].mnemonic for position in region.path).most_common()),
        path=tuple(map(study.address_of, region.path)),
    )


def _instructions(study: Study) -> Iterable[InstructionSummary]:
    places: dict[SourceLine | None, tuple[SourcePlace, ...]] = {}
    for position, instruction in enumerate(study.kernel.instructions):
        operation, source = instruction.operation, study.lines[position]
        if instruction.source not in places:
            places[instruction.source] = tuple(
                SourcePlace(each.file, each.line) for each in frames(instruction.source)
            )
        yield InstructionSummary(
            offset=study.address_of(position),
            labels=instruction.labels,
            control=str(instruction.control),
            text=str(operation) if isinstance(operation, Operation) else f".raw {operation.word:#034x}",
            depth=study.regions[position].depth if position in study.regions else 0,
            live=study.live[position],
            lost=_ranked({str(cause): cycles for cause, cycles in study.lost.get(position, {}).items()}),
            share=round(study.shares[position], 7),
            file=source.file if source else None,
            line=source.line if source else None,
            frames=places[instruction.source],
            measured=_measured(study.profile, position) if study.profile and study.profile.executed else None,
            shared_passes=_pair(study.accesses.passes.get(position)),
            global_sectors=_pair(study.accesses.sectors.get(position)),
            reads=_ranges(study, position, written=False),
            writes=_ranges(study, position, written=True),
        )


def _tensor_cores(prediction: Prediction) -> TensorCoreUse | None:
    if not (busy := prediction.tensor_cycles):
        return None
    return TensorCoreUse(
        round(busy, _DIGITS), round(busy / prediction.cycles, 4), _ranked(prediction.tensor_waits)
    )


def _pair(count: AccessCount | None) -> tuple[float, float] | None:
    return (round(count.needed, _DIGITS), round(count.ideal, _DIGITS)) if count else None


def _ranges(study: Study, position: int, *, written: bool) -> tuple[str, ...] | None:
    does = study.code.properties[position]
    if not (does.copies is Copying.BULK or does.wgmma or does.uses_tensor_memory):
        return None
    accesses = sorted(study.code.traits[position].accesses, key=lambda each: each.operand or 0)
    names = (
        f"{each.file}{each.index}" + f"-{each.file}{each.index + each.width - 1}" * (each.width > 1)
        for each in accesses
        if each.written == written and each.operand is not None
    )
    return tuple(dict.fromkeys(names)) or None


def _profile(profile: Profile) -> ProfileSummary:
    return ProfileSummary(
        profile.device, profile.seconds, _ranked(profile.pipes, 4), _stalls(profile, profile.stalls)
    )


def _measured(profile: Profile, position: int) -> Measured:
    stalls = dict(Counter(profile.stalls.get(position, {})).most_common())
    return Measured(
        profile.executed[position], stalls, profile.wavefronts.get(position), profile.sectors.get(position)
    )


def _stalls(profile: Profile, positions: Iterable[int]) -> dict[str, float]:
    """The part of the samples at these instructions that each reason has."""
    samples: Counter[str] = Counter()
    for position in positions:
        samples.update(profile.stalls.get(position, {}))
    total = samples.total()
    return _ranked({reason: count / total for reason, count in samples.items()}, 4)


def _ranked(amounts: Mapping[str, float], digits: int = _DIGITS) -> dict[str, float]:
    """The amounts rounded, with the largest first, and without those that round to nothing."""
    ordered = sorted(amounts.items(), key=lambda item: -item[1])
    return {str(name): rounded for name, amount in ordered if (rounded := round(amount, digits))}
