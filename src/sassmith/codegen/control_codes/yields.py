"""Decides after which instructions a warp lets another one issue."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from sassmith.isa.control import kepler_control
from sassmith.isa.operands import Register
from sassmith.isa.operation import Operation
from sassmith.machine.code import Code
from sassmith.semantics import WgmmaStep
from sassmith.targets.units import Pipe

_YIELD_FROM = 4
"""Another warp may as well issue during a stall this long, which is also about where ptxas yields."""
_BURST = 16
_TEXTURE_WAITS = kepler_control(0xA2), kepler_control(0xC2)
_CONTROL = Pipe.CONTROL  # an enum's members are slow to look up


def wished_yields(code: Code) -> dict[int, bool]:
    """The yields, by position, that are settled before the reuse flags, which must fit in with them."""
    wishes = {position: True for burst in _bursts_beside_wgmma(code) for position in burst[::2]}
    for position, instruction in enumerate(code.kernel.instructions):
        if instruction.intent and instruction.intent.yields is not None:
            wishes[position] = instruction.intent.yields
    return wishes


def waits_for_result(code: Code, position: int) -> bool:
    """Whether the stall is long, and not just the pipe's interval. Yielding then gains more than reuse."""
    stall = code.controls[position].stall
    return stall >= _YIELD_FROM and stall > code.machine.interval(code.traits[position].unit)


def _bursts_beside_wgmma(code: Code) -> Iterator[list[int]]:
    """A warp that never yields keeps its scheduler, and then no other warpgroup can feed the tensor cores."""
    products = set(code.positions_where(lambda each: each.wgmma is WgmmaStep.MULTIPLIES))
    for block in code.flow.reachable_blocks if products else ():
        if not products.isdisjoint(block):
            for is_busy, burst in groupby(block, lambda position: _never_pauses(code, position)):
                if is_busy and len(positions := list(burst)) >= _BURST:
                    yield positions


def _never_pauses(code: Code, position: int) -> bool:
    return code.traits[position].unit.pipe is Pipe.FMA and code.controls[position].stall == 1


def assign_yields(
    code: Code, automatic: Sequence[bool], operations: Sequence[Operation], wishes: Mapping[int, bool]
) -> None:
    """Sets the yield flags. A yield empties the reuse cache, and the first of a pair cannot have one."""
    controls = code.controls
    long = [at for at, control in enumerate(controls) if control.stall >= _YIELD_FROM]
    for position in (
        () if code.machine.core.is_interlocked else filter(automatic.__getitem__, {*long, *wishes})
    ):
        control, traits = controls[position], code.traits[position]
        wanted = wishes.get(position)
        if wanted is None:
            wanted = not traits.timing.scoreboarded and traits.unit.pipe is not _CONTROL
        if wanted and control.stall and not _has_reuse_flag(operations[position]):
            controls[position] = control.with_pause(control.stall, True)


def use_special_pauses(code: Code, automatic: Sequence[bool]) -> None:
    """Before Volta, instructions that hold the warp get the codes that ptxas gives them."""
    controls = code.controls
    stalls = {cycles: stall for stall, cycles in code.machine.core.long_pauses.items()}
    holding = code.positions_where(lambda each: each.transfer or each.barrier) if stalls else ()
    for position in filter(automatic.__getitem__, holding):
        if stall := stalls.get(code.machine.cycles(controls[position])):
            controls[position] = controls[position].with_pause(stall, False)
    for position in filter(automatic.__getitem__, code.positions_where(lambda each: each.waits_for_textures)):
        enough = (each for each in _TEXTURE_WAITS if code.machine.cycles(each) >= controls[position].stall)
        controls[position] = next(enough, controls[position])


def _has_reuse_flag(operation: Operation) -> bool:
    return any(type(each) is Register and each.style.reuse for each in operation.operands)
