"""A compiled kernel taken apart into values, and put together again in one of several ways, with a proof."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from random import Random

from sassmith.checks.equivalence import find_difference
from sassmith.checks.hazards import Finding, find_hazards, find_unchecked
from sassmith.codegen.allocate_registers import allocate_registers
from sassmith.codegen.arrange import arrange, shuffle
from sassmith.codegen.assign_control_codes import assign_control_codes
from sassmith.codegen.coalesce import coalesce
from sassmith.codegen.commute_operands import commute_operands
from sassmith.codegen.inline_blocks import changed_block, gather_blocks
from sassmith.codegen.overlap_products import ALLOWANCES, overlap_products
from sassmith.codegen.place_texture_waits import place_texture_waits
from sassmith.codegen.registers.limits import OverBudgetError
from sassmith.codegen.schedule import schedule
from sassmith.codegen.scheduling.wgmma_order import Overlap
from sassmith.codegen.split_ranges import split_ranges
from sassmith.diagnostics import Diagnostic, SassmithError, Severity
from sassmith.ir import Function, build_function
from sassmith.machine.model import Machine
from sassmith.optimizer.launch_bounds import LaunchPlan
from sassmith.optimizer.shaping import Plan, Shaper
from sassmith.optimizer.simplified_kernel import simplified_kernel
from sassmith.optimizer.user_passes import run_passes
from sassmith.passes.intents import Pass
from sassmith.passes.lift_waits import lift_waits
from sassmith.passes.release_registers import release_registers, without_control_codes
from sassmith.passes.remove_counted_waits import remove_counted_waits
from sassmith.passes.rotate_loops import rotate_loops
from sassmith.program.instruction import Raw
from sassmith.program.kernel import Kernel, Program

_MARGINS = (1 / 20, 1 / 6)
"""Of the budget: what the scheduler leaves free, since vectors and banks do not pack tightly."""
_SPARE_FOR_CALLS = (1 / 5, 1)
_FREED = ((0, False), (2, False), (5, False), (2, True), (7, True))
"""The registers to free beyond a budget that is below ptxas's, in turn, and whether to insist on them."""


class LeftAloneError(SassmithError):
    """Why a kernel stays as it is."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class FailsCheckError(LeftAloneError):
    """The kernel had a hazard before anything was done to it."""


def refuse_unknown(kernel: Kernel, machine: Machine, program: Program) -> None:
    refuse_debug_build(program)
    refuse_unknown_code(kernel, machine)


def is_debug_build(program: Program) -> bool:
    return bool(program.container and any(each.name == ".debug_info" for each in program.container.sections))


def refuse_debug_build(program: Program) -> None:
    if is_debug_build(program):
        raise LeftAloneError("it is a debug build, whose variables are recorded by register")


def refuse_unknown_code(kernel: Kernel, machine: Machine, *, is_checked: bool = False) -> None:
    """`is_checked` says that the kernel is known to have no hazard."""
    findings = find_unchecked(kernel, machine) if is_checked else find_hazards(kernel, machine)
    _refuse_errors(findings, "as it is", FailsCheckError)
    if not kernel.entry:
        raise LeftAloneError("it is a function, whose callers decide its registers")
    if any(isinstance(each.operation, Raw) for each in kernel.instructions):
        raise LeftAloneError("it has .raw words")
    if kernel.pinned:
        raise LeftAloneError(kernel.pinned)
    _refuse_unchecked(findings)


def lift(kernel: Kernel, machine: Machine) -> Function:
    """The kernel in SSA form, free of its registers and control codes."""
    try:
        bare = remove_counted_waits(without_control_codes(lift_waits(kernel, machine)), machine)
        return release_registers(build_function(bare, machine))
    except SassmithError as error:
        raise LeftAloneError(error.diagnostics[0].message) from error


def prove(original: Kernel, rebuilt: Kernel, machine: Machine) -> None:
    findings = find_hazards(rebuilt, machine)
    _refuse_errors(findings, "rebuilt", LeftAloneError)
    _refuse_unchecked(findings)
    crowded = _first("copy-too-soon", findings)
    if crowded and not _first(crowded.rule, find_hazards(original, machine)):
        raise LeftAloneError(f"rebuilt, {crowded.message}")
    if changed_block(original, rebuilt) is not None:
        raise LeftAloneError("a block of inline SASS would not stay as it was written")
    between = partial(simplified_kernel, original, machine)
    if difference := find_difference(original, rebuilt, machine.target.name, between=between):
        raise LeftAloneError(f"not proved equal: {difference.diagnose(original, rebuilt).message}")


class Rebuilder:
    """Plans share their first steps, and two that come to the same code give the same object."""

    def __init__(
        self, kernel: Kernel, machine: Machine, launch: LaunchPlan, passes: Sequence[Pass] = ()
    ) -> None:
        self._machine = machine
        self._launch = launch
        self.shaper = Shaper(
            arrange(run_passes(lift(kernel, machine), passes, launch.budget), launch.budget), launch.budget
        )
        self._scheduled = cache(self._schedule)
        self._finished: dict[tuple[Function, bool], Kernel | Sequence[Diagnostic]] = {}
        """What became of each function, tidied or not. To find that it does not fit can take seconds."""

    def build(self, plan: Plan) -> Kernel:
        """The kernel is not yet proved. Raises `OverBudgetError` if the values do not fit."""
        if self._machine.target.is_pre_volta:
            # The other steps write Volta's instructions, or change where a warp in lockstep reconverges.
            plan = Plan(tidies=plan.tidies, hiding=plan.hiding, seed=plan.seed)
        if plan.overlap:
            return self._build_overlapped(self.shaper.shape(plan), plan, plan.overlap)
        spare = 0
        # Pairs pack badly around the registers of a subroutine, and shorter rows of slow paths keep fewer.
        for share in _SPARE_FOR_CALLS if plan.flattens else ():
            with suppress(OverBudgetError):
                return self._build(self.shaper.shape(plan, spare), plan)
            spare = round(share * self._launch.budget)
        function = self.shaper.shape(plan, spare)
        for freed in _FREED if self._launch.budget < self._launch.registers else ():
            with suppress(OverBudgetError):
                return self._build(self.shaper.lightened(function, *freed), plan)
        return self._build(function, plan)

    def _build(self, function: Function, plan: Plan) -> Kernel:
        budget = self._launch.budget
        if plan.seed is not None:
            random = Random(plan.seed)
            with suppress(OverBudgetError):
                return self._finish(shuffle(function, budget, random), plan.tidies, random)
            return self._finish(function, plan.tidies, random)
        for margin in _MARGINS if plan.hiding else ():
            with suppress(OverBudgetError):
                scheduled = self._scheduled(function, plan.hiding, round(margin * budget), plan.rotation)
                return self._finish_once(scheduled, plan.tidies, insist=scheduled is function)
        return self._finish_once(function, plan.tidies)

    def _build_overlapped(self, function: Function, plan: Plan, overlap: Overlap) -> Kernel:
        """The scheduler then only polishes the stretches between the steps of the wgmmas."""
        budget = self._launch.budget
        for allowance in ALLOWANCES:
            overlapped = overlap_products(function, budget, overlap, allowance)
            if plan.hiding and not allowance.is_sparing:
                margin = max(allowance.margin, round(_MARGINS[0] * budget))
                overlapped = self._scheduled(overlapped, plan.hiding, margin, 0)
            with suppress(OverBudgetError):
                return self._finish_once(overlapped, plan.tidies, insist=allowance.is_sparing)
        return self._finish_once(overlapped, plan.tidies)

    def _schedule(self, function: Function, hiding: int, margin: int, rotation: float) -> Function:
        if rotation:
            plain = self._scheduled(function, hiding, margin, 0)
            if (rotated := rotate_loops(plain, rotation)) is plain:
                return plain
            function = coalesce(rotated)
        return schedule(function, self._launch.budget, hiding=hiding, margin=margin)

    def _finish_once(self, function: Function, tidies: bool, *, insist: bool = True) -> Kernel:
        if (function, tidies) not in self._finished:
            try:
                self._finished[function, tidies] = self._finish(function, tidies, None, insist=insist)
            except OverBudgetError as error:
                self._finished[function, tidies] = error.diagnostics
        if not isinstance(result := self._finished[function, tidies], Kernel):
            raise OverBudgetError(result)
        return result

    def _finish(
        self, function: Function, tidies: bool, random: Random | None, *, insist: bool = True
    ) -> Kernel:
        function = commute_operands(function)
        placed = allocate_registers(
            gather_blocks(split_ranges(function) if tidies else function),
            self._launch.budget,
            random,
            insist=insist,
        )
        awaiting = place_texture_waits(placed, self._machine)
        return self._launch.recorded_in(assign_control_codes(awaiting, self._machine))


def _refuse_errors(findings: Iterable[Finding], when: str, failure: type[LeftAloneError]) -> None:
    if error := next((each for each in findings if each.severity is Severity.ERROR), None):
        raise failure(f"{when}, it fails `check` at {error.offset:#x}: {error.message}")


def _refuse_unchecked(findings: Iterable[Finding]) -> None:
    if unchecked := _first("unchecked", findings):
        raise LeftAloneError(unchecked.message)


def _first(rule: str, findings: Iterable[Finding]) -> Finding | None:
    return next((each for each in findings if each.rule == rule), None)
