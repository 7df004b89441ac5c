"""The rules, and how what they report becomes findings."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from sassmith.analysis.finding import CostFinding, Waste
from sassmith.analysis.rules import accesses, arithmetic, loops, registers, scheduling, tensor_cores
from sassmith.analysis.sources import SourceFiles, frames
from sassmith.analysis.study import Study
from sassmith.diagnostics import Location, Severity

RULES = {
    "accidental-fp64": "Arithmetic on floats is done in double precision.",
    "bank-conflict": "Register banks bound a loop.",
    "bunched-loads": "Global loads issue together while matrix instructions wait.",
    "debug-build": "The code is not optimised.",
    "exposed-load": "A loop waits for loads whose addresses are known ahead.",
    "forced-wgmma-wait": "An accumulator is used between two wgmmas that add to it.",
    "latency-bound-loop": "A loop would be faster if its iterations overlapped.",
    "redundant-conversion": "A float is widened and narrowed again.",
    "redundant-move": "Values are copied needlessly.",
    "repeated-descriptor": "A loop copies a descriptor that does not change.",
    "repeated-vector": "Moves build a register tuple that is already there.",
    "serial-chains": "Independent chains run one after another.",
    "serialised-wgmma": "Each wgmma is waited for before the next starts.",
    "shared-bank-conflict": "Lanes meet in a bank of shared memory.",
    "short-branches": "Short divergent branches slow a loop.",
    "signed-division": "A signed division takes many instructions.",
    "spill": "Registers spill to the stack.",
    "uncoalesced-access": "A global access touches more sectors than its data fills.",
}
"""What each finding means, by the name of its rule."""
_FINDERS = (
    scheduling.debug_build,
    scheduling.serial_chains,
    scheduling.bunched_loads,
    tensor_cores.wgmma_waits,
    tensor_cores.repeated_descriptors,
    loops.latency_bound_loops,
    loops.exposed_loads,
    loops.short_branches,
    registers.bank_conflicts,
    registers.redundant_moves,
    registers.repeated_vectors,
    registers.spills,
    arithmetic.redundant_conversions,
    arithmetic.accidental_fp64,
    arithmetic.signed_divisions,
    accesses.shared_bank_conflicts,
    accesses.uncoalesced_accesses,
)
_NEEDING_NO_TIMING: tuple[Callable[[Study], Iterator[Waste]], ...] = (
    registers.redundant_moves,
    partial(registers.spills, knows_limits=False),
    arithmetic.redundant_conversions,
    arithmetic.accidental_fp64,
    arithmetic.signed_divisions,
)
_WARNING_SHARE = 0.05
_LIBRARY = ("__cuda_", "__internal_")
"""The compiler's own routines, about which the author can do nothing."""


def find_waste(study: Study, files: SourceFiles, *, is_timed: bool = True) -> Iterator[CostFinding]:
    if study.kernel.name.startswith(_LIBRARY):
        return
    assumed_total = sum(cycles * runs for cycles, runs in zip(study.cycles, study.assumed_runs, strict=True))
    for rule in _FINDERS if is_timed else _NEEDING_NO_TIMING:
        for waste in rule(study):
            share = sum(cycles * study.runs[n] for n, cycles in waste.cycles.items()) / study.total
            # What a profile shows to be cold is ranked last, and not left out: another input may run it.
            assumed = (
                sum(cycles * study.assumed_runs[n] for n, cycles in waste.cycles.items()) / assumed_total
            )
            if max(share, assumed) >= waste.least_share:
                yield _finding(study, waste, min(share, 1), files)


def _finding(study: Study, waste: Waste, share: float, files: SourceFiles) -> CostFinding:
    position = study.main_position(waste.cycles) if waste.position is None else waste.position
    places = [
        Location(frame.file, frame.line, text=files.text(frame.file, frame.line))
        for frame in frames(study.lines[position])
    ]
    return CostFinding(
        Severity.WARNING if share >= _WARNING_SHARE and not waste.is_conditional else Severity.NOTE,
        waste.rule,
        study.kernel.name,
        study.address_of(position),
        waste.message,
        waste.help,
        share,
        places[0] if places else study.kernel.locate(study.kernel.instructions[position]),
        tuple(places[1:]),
        tuple(map(study.address_of, sorted(waste.cycles))),
    )
