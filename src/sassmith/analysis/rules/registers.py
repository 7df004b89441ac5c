"""Rules that find time which is lost to the choice of registers."""

from __future__ import annotations

from collections.abc import Iterator

from sassmith.analysis.dataflow import is_register_copy
from sassmith.analysis.finding import Waste
from sassmith.analysis.prediction import Bottleneck
from sassmith.analysis.regions import Region
from sassmith.analysis.rules.words import count, place
from sassmith.analysis.study import Study
from sassmith.ir import Function, definitions, live_spans, users
from sassmith.ir.repeated_tuples import repeated_tuples
from sassmith.machine.simulator import Cause
from sassmith.program.spans import span_at
from sassmith.semantics import Transfer
from sassmith.targets.occupancy import MOST_REGISTERS

_FEWEST_HALTS = 4
_FEWEST_MOVES = 4
_PART_OF_REGION = 0.1


def bank_conflicts(study: Study) -> Iterator[Waste]:
    """Finds conflicts that are the bound. A scheduler that has time to spare loses nothing by a halt."""
    for part in study.parts:
        prediction = part.prediction
        if prediction.bound is Bottleneck.BANKS and prediction.lost_to(Cause.BANK) >= _FEWEST_HALTS:
            lost = {n: causes[Cause.BANK] for n, causes in prediction.lost.items() if Cause.BANK in causes}
            yield Waste(
                "bank-conflict",
                f"operands that share a register bank cost {sum(lost.values()):,.0f} of the "
                f"{prediction.cycles:,.0f} cycles {place(part.region)}",
                "`sassmith opt` chooses registers and reuse flags that avoid them",
                lost,
                least_share=0.02,
            )


def redundant_moves(study: Study) -> Iterator[Waste]:
    """Finds copies whose source is not needed again. Each could go, if both values had one register."""
    function = study.function
    arguments = {
        n
        for call in study.code.transfers(Transfer.CALL)
        if call not in study.code.flow.leaves
        for n in function.positions(function.block_at[call])
    }
    for part in study.parts:
        moves = [n for n in part.region.path if _is_redundant(function, n, is_argument=n in arguments)]
        are_many = len(moves) >= max(_FEWEST_MOVES, _PART_OF_REGION * len(part.region.path))
        if are_many or any(_is_onto_itself(function, position) for position in moves):
            rotates = are_many and part.region.depth and not study.is_unoptimised
            yield Waste(
                "redundant-move",
                f"{len(moves):,} of the {len(part.region.path):,} instructions {place(part.region)} only "
                "move a value from one register to another",
                "if buffers trade places in each iteration, unroll the loop by two so that they need not"
                if rotates
                else "`sassmith opt` removes the copies that it can",
                dict.fromkeys(moves, 1.0),
                least_share=0.02,
            )


def repeated_vectors(study: Study) -> Iterator[Waste]:
    """Finds copies that only put together a register tuple whose equal is still at hand."""
    function = study.function
    repeats = repeated_tuples(function)
    readers = {each.position for each in repeats}
    needed = {value for each in repeats for value in each.earlier}
    copies = {
        definitions(function).positions[value]
        for position, part, _ in repeats
        for value in function.nodes[position].values_of(part)
        if value not in needed and readers.issuperset(users(function).positions[value])
    }
    for part in study.parts:
        moves = [n for n in part.region.path if function.nodes[n].shape.move]
        if len(wasted := [n for n in moves if n in copies]) >= _FEWEST_MOVES:
            yield Waste(
                "repeated-vector",
                f"{len(wasted):,} of the {len(moves):,} moves {place(part.region)} build a vector that other "
                "registers already hold",
                "`sassmith opt` lets the instructions share one vector",
                dict.fromkeys(wasted, 1.0),
                least_share=0.01,
            )


def _is_redundant(function: Function, position: int, *, is_argument: bool) -> bool:
    node = function.nodes[position]
    if not is_register_copy(node) or node.shape.is_guarded:
        return False
    is_last_use = not span_at(live_spans(function)[node.sources[0]], 2 * position + 1)
    return _is_onto_itself(function, position) or (is_last_use and not is_argument)


def _is_onto_itself(function: Function, position: int) -> bool:
    copy = function.nodes[position]
    return function.homes[copy.results[0]].word == function.homes[copy.sources[0]].word


def spills(study: Study, *, knows_limits: bool = True) -> Iterator[Waste]:
    footprint = study.footprint
    if footprint.registers >= MOST_REGISTERS or not knows_limits:
        help = "keep fewer values alive at once: a smaller tile, or less unrolling"
    else:
        free = f"; {footprint.free_registers} more cost no occupancy" * (footprint.free_registers > 0)
        help = (
            f"allow more than {footprint.registers} registers (see __launch_bounds__, __maxnreg__ and "
            f"-maxrregcount{free}), or keep fewer values alive at once"
        )
    by_region: dict[Region, list[int]] = {}
    for position in study.spills:
        by_region.setdefault(study.regions[position], []).append(position)
    for region, positions in by_region.items():
        stores = sum(study.code.properties[position].is_store for position in positions)
        where = f"at loop depth {region.depth}" if region.depth else place(region)
        yield Waste(
            "spill",
            f"registers spill {where}: {count(stores, 'store')} and {count(len(positions) - stores, 'load')}",
            help,
            study.slot_cycles(positions),
        )
