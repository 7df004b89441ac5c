"""From what is known of a kernel's launches to its budget of registers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sassmith.analysis.grid_waits import may_wait_for_other_blocks
from sassmith.binary.attributes import Attribute
from sassmith.codegen.registers.limits import stated_budget, stated_threads
from sassmith.diagnostics import SassmithError
from sassmith.machine.model import Machine
from sassmith.optimizer.settings import Bounds, Observed
from sassmith.program.kernel import Declared, Kernel
from sassmith.program.usage import UsageMeter, settle
from sassmith.targets.gpus import gpus_running
from sassmith.targets.occupancy import (
    MOST_BLOCKS,
    MOST_THREADS,
    SCHEDULERS,
    WARP,
    occupancy,
    register_limit,
    warps_on_a_scheduler,
)

_USUAL_BLOCK = SCHEDULERS * WARP
_SMALLEST_SHARE = 0.75
"""Rematerialisation seldom frees more than a quarter of a kernel's registers."""


@dataclass(frozen=True, slots=True)
class LaunchPlan:
    """A kernel's budget of registers, and the occupancy that it keeps."""

    registers: int
    """What the kernel declares now."""
    budget: int
    warps: int
    """On a scheduler."""
    blocks: int
    recorded: tuple[Attribute, ...]

    def recorded_in(self, kernel: Kernel) -> Kernel:
        """The count does not fall below the old one: a callee may need it, and occupancy stays as it was."""
        new = {each.code: each for each in self.recorded}
        attributes = tuple(new.pop(each.code, each) for each in kernel.attributes)
        return replace(
            kernel,
            registers=Declared(min(self.registers, self.budget)),
            attributes=(*attributes, *new.values()),
        )


def registers_of(kernel: Kernel, machine: Machine) -> int:
    usage = UsageMeter(machine.target).measure(kernel.instructions)
    return settle(kernel.registers, 0 if usage.sets_register_limit else usage.registers)


def block_sizes(kernel: Kernel, most: int | None = None) -> Sequence[int]:
    """One size for each number of warps that the kernel's bounds and `most` allow a block."""
    own = stated_threads(kernel)
    if own and kernel.attribute("required_threads"):
        return [own]
    largest = min(filter(None, (own, most, MOST_THREADS)))
    return [*range(WARP, largest, WARP), largest]


def budget_keeping(
    kernel: Kernel, machine: Machine, sizes: Sequence[int], shared: int = 0, blocks: int = MOST_BLOCKS
) -> int:
    """The most registers with which as many blocks of each size fit as do now, counting up to `blocks`."""
    registers, shared = registers_of(kernel, machine), kernel.shared + shared
    limits = (
        register_limit(target, threads=size, blocks=min(fitting, blocks))
        for target in gpus_running(machine.target)
        for size in sizes
        if (fitting := occupancy(target, registers=registers, threads=size, shared=shared).blocks)
    )
    return min(limits, default=registers)


def plan_launch(kernel: Kernel, machine: Machine, bounds: Bounds) -> LaunchPlan:
    target, registers, own = machine.target, registers_of(kernel, machine), stated_threads(kernel)
    sizes = block_sizes(kernel, bounds.threads)
    threads = sizes[-1] if own or bounds.threads else None
    if bounds.blocks_per_sm and not threads:
        raise SassmithError(
            f"{kernel.name} has no launch bounds, so the blocks need a size: give the threads too"
        )
    if bounds.blocks_per_sm or bounds.max_registers:
        # A launch within the bounds must still start.
        room = register_limit(target, threads=threads or 1, blocks=bounds.blocks_per_sm or 1)
        budget = min(bounds.max_registers or room, room)
    else:
        free = budget_keeping(kernel, machine, sizes, bounds.shared_memory)
        budget = max(min(free, stated_budget(kernel, target)), registers)
    if UsageMeter(machine.target).measure(kernel.instructions).sets_register_limit:
        budget = registers
    size, shared = threads or _USUAL_BLOCK, kernel.shared + bounds.shared_memory
    fitting = max(occupancy(target, registers=budget, threads=size, shared=shared).blocks, 1)
    blocks = min(bounds.blocks_per_sm or fitting, fitting)
    recorded = [Attribute.named("max_threads", threads)] if threads and threads != own else []
    if bounds.blocks_per_sm or bounds.max_registers:
        recorded.append(Attribute.named("max_registers", budget))
    return LaunchPlan(registers, budget, warps_on_a_scheduler(target, size, blocks), blocks, tuple(recorded))


def measured_budgets(kernel: Kernel, machine: Machine, launch: Observed) -> list[int]:
    """The budgets worth timing for a launch. The first costs it no occupancy, and each other some more."""
    sizes = launch.only_sizes or block_sizes(kernel)
    keeps_occupancy = launch.cooperative or may_wait_for_other_blocks(kernel)
    most = budget_keeping(kernel, machine, sizes, blocks=MOST_BLOCKS if keeps_occupancy else 1)
    resident = resident_blocks(kernel, machine, launch)
    counts = resident, resident * 3 // 4, resident // 2
    limits = (register_limit(machine.target, threads=launch.threads, blocks=each) for each in counts if each)
    return list(dict.fromkeys(min(limit, most) for limit in limits))


def budget_of_next_step(kernel: Kernel, machine: Machine, launch: Observed) -> int | None:
    """The largest budget with which more of the launch's blocks run at once, if that is within reach."""
    target, registers = machine.target, registers_of(kernel, machine)
    resident, shared = resident_blocks(kernel, machine, launch), kernel.shared + launch.shared_memory
    step = target.multiprocessor.register_step
    budgets = range((registers - 1) // step * step, round(_SMALLEST_SHARE * registers) - 1, -step)
    if (
        launch.blocks <= resident
        or UsageMeter(machine.target).measure(kernel.instructions).sets_register_limit
    ):
        return None
    fitting = (occupancy(target, registers=each, threads=launch.threads, shared=shared) for each in budgets)
    return next((each for each, fit in zip(budgets, fitting, strict=True) if fit.blocks > resident), None)


def resident_blocks(kernel: Kernel, machine: Machine, launch: Observed) -> int:
    """How many of the launch's blocks run on a multiprocessor at once."""
    registers, shared = registers_of(kernel, machine), kernel.shared + launch.shared_memory
    fitting = occupancy(machine.target, registers=registers, threads=launch.threads, shared=shared).blocks
    return max(min(launch.blocks, fitting), 1)
