"""The blocks that run at once: their registers, their memories and the loop that runs them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sassmith.emulator.barriers import Barriers
from sassmith.emulator.code import BoundStep, StepTable
from sassmith.emulator.constants import Constants
from sassmith.emulator.convergence import Convergence
from sassmith.emulator.faults import BadAccess, EmulatedFault, make_fault
from sassmith.emulator.lockstep import Lockstep
from sassmith.emulator.memory import GlobalMemory
from sassmith.emulator.run import Run
from sassmith.emulator.scheduler import Scheduler
from sassmith.emulator.scoreboards import Scoreboards
from sassmith.emulator.spaces import Spaces
from sassmith.emulator.special import SpecialRegisters
from sassmith.emulator.unwritten import UnwrittenValues
from sassmith.emulator.warps import WaveWarps
from sassmith.isa.operands import RegisterFile
from sassmith.semantics.state import Fault, Layout, UnitState
from sassmith.semantics.values import IllegalInstruction, Lanes, Unmodelled, lane_mask


@dataclass(frozen=True, slots=True)
class Job:
    """What the waves of one launch have in common."""

    code: StepTable
    start: BoundStep
    constants: Constants
    memory: GlobalMemory
    stack: int
    """The bytes that a thread's stack may take."""
    step_limit: int
    ignored: frozenset[Fault]
    stop: BoundStep | None
    externals: Mapping[str, Callable[[WaveWarps], None]]
    """The functions that the driver provides."""
    run: Run


class Wave:
    def __init__(self, job: Job, layout: Layout, first_cluster: int) -> None:
        self.job = job
        self.layout = layout
        self.address_after = job.code.executable.address_after
        self.constants = job.constants
        self.special = SpecialRegisters(layout, first_cluster, job.stack)
        self.spaces = Spaces(layout, job.memory, job.stack, job.ignored)
        self.registers: dict[RegisterFile, dict[int, Lanes]] = {file: {} for file in RegisterFile}
        self.withheld: dict[tuple[RegisterFile, int], tuple[Lanes, int]] = {}
        """For a register, the warps that may not use it yet, and the instruction that said so."""
        self.units: dict[type[UnitState], UnitState] = {}
        self.unwritten = UnwrittenValues()
        self.scoreboards = Scoreboards(self.address_after)
        self.convergence = Convergence(self)
        self.lockstep = Lockstep(self) if job.code.executable.is_pre_volta else None
        self.scheduler = Scheduler()
        exists = self.special.threads < np.prod(layout.block)
        self.alive = np.resize(lane_mask(exists), layout.warps)
        """A mask for each warp."""
        self.stopped = np.zeros_like(self.alive)
        self.step = job.start
        self.steps = 0
        self.changes = 0
        """It rises whenever something happens that a waiting thread could notice."""
        self.retried: Lanes | None = None
        self._diverted: Lanes | None = None
        self._must_choose = False
        self.scheduler.add(WaveWarps(self, self.alive), job.start)

    @cached_property
    def barriers(self) -> Barriers:
        return Barriers(self)

    def run_round(self) -> None:
        """Runs until every thread has ended, waits, or has let others go first."""
        scheduler = self.scheduler
        scheduler.begin_round()
        while scheduler.ready:
            self._run(*scheduler.take())

    def finish_work(self) -> bool:
        """Lets the asynchronous units catch up. Returns whether any had work."""
        try:
            return sum(unit.on_idle() for unit in list(self.units.values())) > 0
        except BadAccess as access:
            raise self.fault(access.kind, access.message, "", access.related) from None

    def finish(self) -> None:
        """Frees the memory at once. The parts refer back to the wave, so it would wait for the collector."""
        self.finish_work()
        vars(self).clear()

    def _run(self, warps: WaveWarps, step: BoundStep) -> None:
        """Runs the threads until they part, or come to an instruction at which others are ready."""
        job, ready, began = self.job, self.scheduler.ready, self.steps
        running: WaveWarps | None = warps
        self._must_choose = False
        try:
            while step is not job.stop:
                self.step = step
                self.steps += 1
                if step.waits and (self.units or self.scoreboards.outstanding):
                    running = warps
                    for scoreboard in step.waits:
                        warps.wait(scoreboard, 0)
                running = warps
                if guard := step.guard:
                    value = warps.read(guard.file, guard.index)
                    running = warps.guarded(~value if guard.style.sign else value)
                if running is not None:
                    if step.missing_waits and Fault.NOT_WAITED not in job.ignored:
                        self.scoreboards.issue(running, step.missing_waits)
                    bound = step.bound or step.bind()
                    bound.execute(running)
                    if bound.is_approximate:
                        job.run.is_approximate = True
                following = step.following or step.find_following()
                if self._must_choose or following is None or following in ready:
                    self._fall_through(warps, following)
                    break
                step = following
            else:
                self.stopped = self.stopped | warps.masks
                job.run.capture(warps)
                if self.lockstep:
                    self.lockstep.vacate(warps.masks)
                    self.lockstep.choose(None, 0)
        except BadAccess as access:
            (running or warps).blame(access)
        except Unmodelled as error:
            kind = Fault.ILLEGAL if isinstance(error, IllegalInstruction) else Fault.UNMODELLED
            raise self.fault(kind, error.diagnostics[0].message) from None
        job.run.thread_instructions += (self.steps - began) * warps.count
        if self.steps > job.step_limit:
            warps.fault(Fault.STEP_LIMIT, f"the kernel is still running after {job.step_limit:,} steps")

    def _fall_through(self, warps: WaveWarps, following: BoundStep | None) -> None:
        diverted, self._diverted, self.retried = self._diverted, None, None
        onward: WaveWarps | None = warps
        if diverted is not None:
            is_empty = diverted is warps.masks or not (masks := warps.masks & ~diverted).any()
            onward = None if is_empty else WaveWarps(self, masks)
        if onward and following is None:
            onward.fault(Fault.ILLEGAL, "the code ends here without an EXIT")
        if self.lockstep and diverted is not None:
            self.lockstep.choose(onward, following.address if following else 0)
        elif onward and following:
            self.scheduler.add(onward, following)

    def divert(self, masks: Lanes) -> None:
        """Keeps these of the running lanes from falling through."""
        self._must_choose = True
        self._diverted = masks if self._diverted is None else self._diverted | masks

    def resume(self, warps: WaveWarps, address: int) -> None:
        """Makes lanes ready that were waiting."""
        self._must_choose = True
        self.scheduler.add(warps, self._step_at(warps, address))

    def send(self, warps: WaveWarps, address: int) -> None:
        """Makes running lanes jump."""
        job = self.job
        if (name := job.code.executable.external_at(address)) is not None:
            if name not in job.externals:
                raise Unmodelled(f"the function {name} is not in the module, and is not modelled")
            return job.externals[name](warps)
        self.divert(warps.masks)
        return self.lockstep.send(warps, address) if self.lockstep else self.go_on(warps, address)

    def go_on(self, warps: WaveWarps, address: int) -> None:
        """Makes lanes ready at an address, which they come to from the instruction that is running."""
        step = self._step_at(warps, address)
        add = self.scheduler.add_backward if step.priority <= self.step.priority else self.scheduler.add
        add(warps, step)

    def retry(self, warps: WaveWarps) -> None:
        self.divert(warps.masks)
        self.retried = warps.masks if self.retried is None else self.retried | warps.masks
        self.scheduler.postpone(warps, self.step)

    def exit(self, warps: WaveWarps) -> None:
        self.divert(warps.masks)
        self.alive = self.alive & ~warps.masks
        self.changes += 1
        if self.lockstep:
            self.lockstep.vacate(warps.masks)
        self.convergence.settle()
        if "barriers" in self.__dict__:
            self.barriers.settle()

    def fault(self, kind: Fault, message: str, thread: str = "", related: int | None = None) -> EmulatedFault:
        """The error for the instruction that is running."""
        other = None if related is None else self.job.code.executable.place_of(related)
        return make_fault(kind, message, self.step.place, other, thread)

    def _step_at(self, warps: WaveWarps, address: int) -> BoundStep:
        step = self.job.code.step_at(address)
        if step is None:
            warps.fault(
                Fault.ILLEGAL, f"it goes to the address {address:#x}, at which there is no instruction"
            )
        return step
