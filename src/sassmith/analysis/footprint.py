"""Finds what a kernel takes of a multiprocessor in a launch, and how many of its blocks then fit."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from math import prod

from sassmith.cubin.calls import reachable, recorded_callees
from sassmith.diagnostics import SassmithError
from sassmith.program.kernel import Kernel, Program
from sassmith.program.usage import UsageMeter, settle
from sassmith.targets import load_target
from sassmith.targets.occupancy import (
    MOST_THREADS,
    Occupancy,
    occupancy,
    register_limit,
    warps_on_a_scheduler,
)

USUAL_THREADS = 256


@dataclass(frozen=True, slots=True)
class KnownLaunch:
    """What is known of a launch. The kernel's attributes, or else a usual value, stand in for the rest."""

    threads: int | None = None
    shared_memory: int | None = None
    """The bytes of dynamic shared memory."""
    blocks_per_sm: int | None = None
    """The most blocks that the grid gives a multiprocessor."""

    def __post_init__(self) -> None:
        if self.threads is not None and not 1 <= self.threads <= MOST_THREADS:
            raise SassmithError(f"a block has 1 to {MOST_THREADS} threads, not {self.threads}")
        if self.shared_memory is not None and self.shared_memory < 0:
            raise SassmithError(f"a block cannot have {self.shared_memory} bytes of shared memory")
        if self.blocks_per_sm is not None and self.blocks_per_sm < 1:
            raise SassmithError(f"a multiprocessor runs at least 1 block, not {self.blocks_per_sm}")

    def over(self, other: KnownLaunch) -> KnownLaunch:
        """This launch, with the other's values where this one has none."""
        return KnownLaunch(
            *(b if a is None else a for a, b in zip(astuple(self), astuple(other), strict=True))
        )


@dataclass(frozen=True, slots=True)
class Footprint:
    registers: int
    """The registers that the kernel, or a function that it calls, declares."""
    free_registers: int
    """How many more registers the kernel could declare with as many blocks resident."""
    shared: int
    """The bytes of static and dynamic shared memory."""
    stack: int
    threads: int
    threads_assumed: bool
    most_threads: int | None
    """The most threads that the kernel's launch bounds allow."""
    occupancy: Occupancy
    """The blocks that fit, however small the grid."""
    blocks: int
    """The blocks that are resident on a multiprocessor in this launch."""
    grid_known: bool
    """Whether the grid is known. If not, it is taken to be large enough to fill the GPU."""

    warps_per_scheduler: int
    """The warps of those blocks on the busiest scheduler."""


class Footprints:
    def __init__(self, program: Program) -> None:
        self._target = load_target(program.target)
        self._callees = recorded_callees(program.container) if program.container else {}
        self._kernels = {kernel.name: kernel for kernel in program.kernels}
        self._meter = UsageMeter(self._target)

    def of(self, kernel: Kernel, launch: KnownLaunch) -> Footprint:
        called = reachable([kernel.name], self._callees) & self._kernels.keys()
        needs = [self._needs(self._kernels[name]) for name in called]
        registers, barriers = (max(counts) for counts in zip(*needs, strict=True))
        declared = kernel.attribute("required_threads") or kernel.attribute("max_threads")
        bound = min(prod(map(int, declared)), MOST_THREADS) if declared else None
        threads = launch.threads or bound or USUAL_THREADS
        shared = kernel.shared + (launch.shared_memory or 0)
        fitting = occupancy(
            self._target, registers=registers, threads=threads, shared=shared, barriers=barriers
        )
        blocks = min(fitting.blocks, launch.blocks_per_sm or fitting.blocks)
        limit = register_limit(self._target, threads=threads, blocks=blocks) if blocks else registers
        return Footprint(
            registers=registers,
            free_registers=limit - registers,
            shared=shared,
            stack=kernel.stack,
            threads=threads,
            threads_assumed=not (launch.threads or bound),
            most_threads=bound,
            occupancy=fitting,
            blocks=blocks,
            grid_known=launch.blocks_per_sm is not None,
            warps_per_scheduler=warps_on_a_scheduler(self._target, threads, blocks),
        )

    def _needs(self, kernel: Kernel) -> tuple[int, int]:
        """The registers and the barriers that a kernel needs by itself."""
        usage = self._meter.measure(kernel.instructions)
        registers = settle(kernel.registers, 0 if usage.sets_register_limit else usage.registers)
        return registers, settle(kernel.barriers, usage.barriers)
