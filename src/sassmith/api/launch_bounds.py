"""From what is known of a kernel's launches to its budget of registers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sassmith.binary.attributes import Attribute
from sassmith.diagnostics import SassmithError
from sassmith.machine.model import Machine
from sassmith.machine.occupancy import MOST_THREADS, SCHEDULERS, WARP, occupancy, register_limit
from sassmith.passes.registers.limits import stated_budget, stated_threads
from sassmith.program.kernel import Declared, Kernel
from sassmith.program.usage import MAX_REGISTERS, UsageMeter, settle

_FEWEST_REGISTERS = 16
_ONE_WARP_EACH = SCHEDULERS * WARP
"""With blocks of this size every step of occupancy counts, so a budget for them costs no other size any."""


@dataclass(frozen=True, slots=True)
class Bounds:
    """What the user says about the launches, beyond what the kernel does."""

    threads: int | None = None
    blocks_per_sm: int | None = None
    max_registers: int | None = None
    shared_memory: int = 0
    """The least dynamic shared memory of any launch."""

    def __post_init__(self) -> None:
        for value, what, lowest, highest in (
            (self.threads, "threads in a block", 1, MOST_THREADS),
            (self.blocks_per_sm, "blocks on a multiprocessor", 1, 32),
            (self.shared_memory, "bytes of shared memory", 0, 1 << 18),
            (self.max_registers, "registers", _FEWEST_REGISTERS, MAX_REGISTERS),
        ):
            if value is not None and not (isinstance(value, int) and lowest <= value <= highest):
                raise SassmithError(f"there can be {lowest} to {highest} {what}, not {value!r}")


@dataclass(frozen=True, slots=True)
class Launch:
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
    usage = UsageMeter(machine.table).measure(kernel.instructions)
    return settle(kernel.registers, 0 if usage.sets_register_limit else usage.registers)


def plan_launch(kernel: Kernel, machine: Machine, bounds: Bounds) -> Launch:
    target, registers, own = machine.target, registers_of(kernel, machine), stated_threads(kernel)
    threads = (
        own
        if own and kernel.attribute("required_threads")
        else min(filter(None, (own, bounds.threads)), default=None)
    )
    if bounds.blocks_per_sm and not threads:
        raise SassmithError(
            f"{kernel.name} has no launch bounds, so the blocks need a size: give the threads too"
        )
    size, shared = threads or _ONE_WARP_EACH, kernel.shared + bounds.shared_memory
    fitting = max(occupancy(target, registers=registers, threads=size, shared=shared).blocks, 1)
    blocks = bounds.blocks_per_sm or fitting
    budget = register_limit(target, threads=size, blocks=blocks)
    if bounds.max_registers:
        # A launch within the bounds must still start.
        room = budget if bounds.blocks_per_sm else register_limit(target, threads=threads or 1, blocks=1)
        budget = min(bounds.max_registers, room)
    elif not bounds.blocks_per_sm:
        budget = max(min(budget, stated_budget(kernel, target)), registers)
    if UsageMeter(machine.table).measure(kernel.instructions).sets_register_limit:
        budget = registers
    blocks = min(blocks, max(occupancy(target, registers=budget, threads=size, shared=shared).blocks, 1))
    recorded = [Attribute.named("max_threads", threads)] if threads and threads != own else []
    if bounds.blocks_per_sm or bounds.max_registers:
        recorded.append(Attribute.named("max_registers", budget))
    return Launch(registers, budget, -(-blocks * -(-size // WARP) // SCHEDULERS), blocks, tuple(recorded))
