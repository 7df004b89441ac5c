"""Rules that find time which is lost to the order of the instructions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

from sassmith.analysis.dataflow import is_register_copy
from sassmith.analysis.finding import Waste
from sassmith.analysis.locality import is_global_load
from sassmith.analysis.rules.launches import StarvedLaunch, starved_launches
from sassmith.analysis.study import RegionStudy, Study
from sassmith.semantics import Scope
from sassmith.targets.units import Pipe

_SERIAL = 2
"""Chains run one after another if one warp takes this many times as long as it would in the best order."""
_VERY_SERIAL = 3
"""This is the same factor for a launch that is only supposed."""
_WORTH_INTERLEAVING = 0.2
_BUNCH = 3
_NOTABLE_BUNCH = 0.1


def debug_build(study: Study) -> Iterator[Waste]:
    if study.is_unoptimised and study.kernel.entry:
        nodes = study.function.nodes
        yield Waste(
            "debug-build",
            "this is an unoptimised build: every instruction waits for the one before to finish",
            "build without -G and -Xptxas -O0 before judging speed; -lineinfo keeps the source lines",
            {n: study.cycles[n] - (not is_register_copy(nodes[n])) for n in study.code.reachable},
            position=0,
        )


def serial_chains(study: Study) -> Iterator[Waste]:
    """Finds loops whose independent chains run one after another, in a launch that cannot hide that."""
    return filter(None, (serial_chains_in(study, loop) for loop in study.loops))


def serial_chains_in(study: Study, loop: RegionStudy) -> Waste | None:
    """The waste in one loop, if interleaving the chains of one iteration would save much."""
    prediction = loop.prediction
    for launch in starved_launches(study, loop):
        factor, warps = _VERY_SERIAL if launch.is_supposed else _SERIAL, launch.warps
        if prediction.alone - prediction.memory_wait >= factor * prediction.best_order:
            now = study.predictor.simulate(loop.region.path, warps).cycles / warps
            saving = 1 - max(prediction.best_order / warps, prediction.floor) / now
            if saving >= _WORTH_INTERLEAVING:
                return _serial_chains(study, loop, saving, launch)
    return None


def _serial_chains(study: Study, loop: RegionStudy, saving: float, launch: StarvedLaunch) -> Waste:
    prediction, footprint = loop.prediction, study.footprint
    message = (
        f"independent chains run one after another while {launch.idle_registers} registers are idle: "
        f"a warp takes {prediction.alone:,.0f} cycles an iteration, and interleaved it could take "
        f"{prediction.best_order:,.0f}"
    )
    scale = saving * prediction.cycles / sum(prediction.lost_alone.values())
    return Waste(
        "serial-chains",
        message + launch.condition,
        f"`sassmith opt --threads {footprint.threads} --blocks-per-sm {launch.blocks}` interleaves them; "
        f"or let ptxas use the registers, with `__launch_bounds__({footprint.threads}, {launch.blocks})`",
        {position: cycles * scale for position, cycles in prediction.lost_alone.items()},
        least_share=0.02,
        is_conditional=launch.is_supposed,
    )


def bunched_loads(study: Study) -> Iterator[Waste]:
    """Finds loads that issue together, though matrix instructions that need none could run between them."""
    for loop in study.loops if not study.is_unoptimised else ():
        path = loop.region.path
        bunches = _bunches(study, path) if any(_is_matrix(study, position) for position in path) else []
        for bunch, free in zip(bunches, _matrix_steps_without(study, path, bunches), strict=True):
            held = {path[step]: float(study.predictor.cost(path[step]).interval) for step in bunch[1:]}
            cycles, floor = sum(held.values()), loop.prediction.floor
            if free >= len(bunch) and cycles >= _NOTABLE_BUNCH * floor:
                # Other warps fill most of the gap, so it costs no more than the loop has to gain.
                scale = min((loop.prediction.cycles - floor) / cycles, 1)
                yield Waste(
                    "bunched-loads",
                    f"{len(bunch)} global loads issue together, and the {free} matrix instructions that do "
                    "not need them wait their turn",
                    "put matrix instructions between the loads; if the source does, "
                    "`sassmith compile --keep-order` keeps its order",
                    {path[step]: held.get(path[step], 0) * scale for step in bunch},
                    position=path[bunch[0]],
                )


def _bunches(study: Study, path: Sequence[int]) -> list[list[int]]:
    """The steps of global loads that have no matrix instruction between them."""
    bunches: list[list[int]] = [[]]
    for step, position in enumerate(path):
        if _is_matrix(study, position):
            bunches.append([])
        elif is_global_load(study.code.properties[position]):
            bunches[-1].append(step)
    return [bunch for bunch in bunches if len(bunch) >= _BUNCH]


def _is_matrix(study: Study, position: int) -> bool:
    unit = study.code.traits[position].unit
    return unit.pipe is Pipe.TENSOR and unit.by_word


def _matrix_steps_without(study: Study, path: Sequence[int], bunches: list[list[int]]) -> list[int]:
    """For each bunch, how many matrix instructions between the same two barriers need none of its loads."""
    needed = [0] * len(path)  # the set of bunches that each step needs
    for number, bunch in enumerate(bunches):
        for step in bunch:
            needed[step] = 1 << number
    stretches: list[Counter[int]] = [Counter()]
    stretch_of = []
    for step, inputs in enumerate(study.predictor.dependences(path).inputs if bunches else ()):
        needed[step] = reduce(or_, map(needed.__getitem__, inputs), needed[step])
        if study.code.properties[path[step]].barrier is Scope.BLOCK:
            stretches.append(Counter())
        stretches[-1][needed[step]] += _is_matrix(study, path[step])
        stretch_of.append(stretches[-1])
    return [
        sum(count for needs, count in stretch_of[bunch[0]].items() if not needs >> number & 1)
        for number, bunch in enumerate(bunches)
    ]
