"""Rules that find what keeps asynchronous matrix products from following each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sassmith.analysis.finding import Waste
from sassmith.analysis.rules.words import count, place
from sassmith.analysis.study import Study
from sassmith.ir import Function
from sassmith.ir.definitions import definitions
from sassmith.isa.operands import RegisterFile
from sassmith.machine.asynchronous import WGMMA_LATENCY
from sassmith.program.registers import WHOLE_FILE, register_set, registers_in
from sassmith.semantics import WgmmaStep
from sassmith.semantics.wgmma_groups import groups_left_by

_GENERAL = WHOLE_FILE[RegisterFile.GENERAL]


@dataclass(frozen=True, slots=True)
class _Drain:
    """A wait for all wgmmas, with those that were started since the last such wait."""

    products: tuple[int, ...]
    wait: int
    user: int | None
    """The first other instruction that then uses their registers, before any further wgmma has ended."""
    registers: int


def _drains(study: Study, path: Sequence[int]) -> Iterator[_Drain]:
    code, products = study.code, list[int]()
    waits = [step for step, position in enumerate(path) if groups_left_by(code.operations[position]) == 0]
    for start, (step, stop) in zip([0, *waits], pairwise([*waits, len(path)]), strict=False):
        products = [at for at in path[start:step] if code.properties[at].wgmma is WgmmaStep.MULTIPLIES]
        sums = sum({code.traits[at].writes & _GENERAL for at in products[-1:]})
        users = (at for at in path[step:stop] if code.touched[at] & sums and not code.properties[at].wgmma)
        if products:
            user = next(users, None)
            yield _Drain(tuple(products), path[step], user, 0 if user is None else code.touched[user] & sums)


def _use(study: Study, drain: _Drain) -> str:
    """Words such as `FMUL at 0x1f0 writes R25`."""
    assert drain.user is not None
    written = study.code.traits[drain.user].writes & drain.registers
    name = next(registers_in(written or drain.registers)).name
    verb = "writes" if written else "reads"
    return f"{study.code.operations[drain.user].mnemonic} at {study.address_of(drain.user):#x} {verb} {name}"


def wgmma_waits(study: Study) -> Iterator[Waste]:
    """Finds waits in the middle of a row of wgmmas. One between two different products is ordinary."""
    operations, traits = study.code.operations, study.code.traits
    for part in study.parts if study.code.positions_where(lambda each: each.wgmma) else ():
        serial: dict[_Drain, None] = {}
        for first, second in pairwise(_drains(study, part.region.path)):
            last, following = first.products[-1], second.products[0]
            is_alone = len(first.products) == len(second.products) == 1
            if is_alone and operations[last].modifiers == operations[following].modifiers:
                serial |= {first: None, second: None}
            elif (
                first.user is not None
                and first.user < following
                and first.registers & traits[following].reads & traits[following].writes
            ):
                yield Waste(
                    "forced-wgmma-wait",
                    f"{_use(study, first)} between two wgmmas that add to it, so the warp waits for the "
                    f"first at {study.address_of(first.wait):#x} and the tensor cores run dry",
                    "use the accumulator only before wgmma.fence or after wgmma.wait_group; where it is used "
                    "in between, ptxas adds a wait and a fence",
                    {first.wait: WGMMA_LATENCY, first.user: 0},
                    position=first.user,
                )
        if serial:
            yield _serialised(study, list(serial))


def _serialised(study: Study, drains: Sequence[_Drain]) -> Waste:
    """The use of the latest product is named, since an earlier one's needs no wait for all of them."""
    forcing = next((each for each in reversed(drains) if each.user is not None), None)
    return Waste(
        "serialised-wgmma",
        f"each of {count(len(drains), 'wgmma instruction')} is waited for before the next one starts"
        + (f"; {_use(study, forcing)}, which needs all of them done" if forcing else ""),
        "issue them all, and then commit and wait once; ptxas serialises them if an accumulator is "
        "touched, spilled or passed to a call before the wait that covers it, and `-Xptxas -v` says which",
        {each.products[0]: WGMMA_LATENCY * (each is not drains[-1]) for each in drains},
        position=forcing.user if forcing else None,
    )


def repeated_descriptors(study: Study) -> Iterator[Waste]:
    """Finds copies in a loop of a descriptor that stays in its own registers all through it."""
    function, code = study.function, study.code
    for loop in study.loops:
        path = loop.region.path
        written = 0
        for position in loop.region.positions:
            written |= code.traits[position].writes
        copies: dict[tuple[int, ...], set[int]] = {}
        for node in (function.nodes[at] for at in path if code.properties[at].is_asynchronous):
            for part in node.shape.parts:
                if part.file is RegisterFile.UNIFORM and part.width > 1 and not part.written:
                    found = [_copied_from(function, value) for value in node.values_of(part)]
                    words = tuple(word for _, word in found)
                    is_tuple = words == tuple(range(words[0], words[0] + part.width)) and words[0] >= 0
                    if (
                        is_tuple
                        and not words[0] % part.alignment
                        and not written & register_set(part.file, words[0], part.width)
                    ):
                        copies.setdefault(words, set()).update({at for at, _ in found}.intersection(path))
        for words, positions in copies.items():
            if positions:
                yield Waste(
                    "repeated-descriptor",
                    f"{count(len(positions), 'move')} {place(loop.region)} copy the descriptor in "
                    f"UR{words[0]}-UR{words[-1]}, which does not change",
                    f"let the instructions share UR{words[0]}; in PTX, give them all the same register",
                    dict.fromkeys(sorted(positions), 1.0),
                )


def _copied_from(function: Function, value: int) -> tuple[int, int]:
    """The position of the plain copy that makes a uniform value and the register that it reads, or -1."""
    node, position = definitions(function).nodes[value], definitions(function).positions[value]
    if node and node.shape.move and len(node.sources) == 1 and not node.shape.is_guarded:
        home = function.homes[node.sources[0]]
        if home.file is RegisterFile.UNIFORM and home.word is not None:
            return position, home.word
    return -1, -1
