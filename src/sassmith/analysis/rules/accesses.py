"""Rules that find faults in the pattern of addresses, as a profile or else the code shows it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from sassmith.analysis.access_rules import bypasses_l1
from sassmith.analysis.addresses import AccessCount
from sassmith.analysis.finding import Waste
from sassmith.analysis.study import Study
from sassmith.machine.costs import SECTORS_A_CYCLE
from sassmith.targets.occupancy import SCHEDULERS

_EXCESS = 1.25
_LEAST_SHARE = 0.02
"""An access that no profile has seen must be predicted to cost this much."""
_CONFLICT = Waste(
    "shared-bank-conflict",
    "lanes meet in a bank of shared memory, {:.3g} ways: this access takes so many times its passes",
    "pad each row by the width of one lane's access, or swizzle the column with the row",
    {},
)
_SPLIT_COPY = _CONFLICT._replace(
    message="this asynchronous copy is split, and takes {:.3g} times its passes of shared memory",
    help="copy rows of at least 64 bytes, and swizzle them with XOR in place of padding them",
)


def shared_bank_conflicts(study: Study) -> Iterator[Waste]:
    operations, passes = study.code.operations, study.accesses.passes
    for like in (_CONFLICT, _SPLIT_COPY):
        own = {
            at: count for at, count in passes.items() if bypasses_l1(operations[at]) == (like is _SPLIT_COPY)
        }
        yield from _excesses(study, own, 1, like)


def uncoalesced_accesses(study: Study) -> Iterator[Waste]:
    return _excesses(
        study,
        study.accesses.sectors,
        SECTORS_A_CYCLE,
        Waste(
            "uncoalesced-access",
            "this global access touches {:.1f} times as many 32-byte sectors as its data fills",
            "let neighbouring lanes take neighbouring addresses",
            {},
        ),
    )


def _excesses(study: Study, counts: Mapping[int, AccessCount], rate: int, like: Waste) -> Iterator[Waste]:
    """A multiprocessor serves `rate` of the things that are counted in a cycle."""
    wasteful = [
        [position]
        for position, count in sorted(counts.items())
        if count.ideal and count.needed >= _EXCESS * count.ideal
        if study.runs[position] and position in study.regions
    ]
    for _, positions in study.by_line(wasteful):
        needed, ideal = (
            sum(study.runs[n] * getattr(counts[n], name) for n in positions) for name in ("needed", "ideal")
        )
        is_assumed = all(counts[n].is_assumed for n in positions)
        yield like._replace(
            message=like.message.format(needed / ideal)
            + ", if its sizes are large and all lanes come here" * is_assumed,
            # The four schedulers share the unit, so each of its cycles is one of all four.
            cycles={n: (counts[n].needed - counts[n].ideal) / rate * SCHEDULERS for n in positions},
            least_share=0 if study.has_measured_accesses else _LEAST_SHARE,
            is_conditional=is_assumed,
        )
