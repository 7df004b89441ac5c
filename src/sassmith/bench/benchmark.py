"""Measures the latency and throughput of the lines that a user wrote."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sassmith.api.program_hazards import refuse_hazards
from sassmith.bench.harness import FILLED_BYTES, build_harnesses, machine_to_measure
from sassmith.bench.lines import settled, spaced
from sassmith.bench.snippet import read_snippet, repeat
from sassmith.bench.stall_search import shortest_stall_in_chain
from sassmith.bench.stopwatch import Cycles, Stopwatch, stopwatch_for, usual_copies
from sassmith.checks.hazards import HazardError
from sassmith.codegen.assign_control_codes import assign_control_codes
from sassmith.cubin.lower import lower
from sassmith.diagnostics import Diagnostic, Location, SassmithError
from sassmith.isa.control import Control
from sassmith.isa.operation import Operation
from sassmith.machine.model import Machine, load_machine
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel, Program
from sassmith.targets.occupancy import MOST_THREADS, WARP

_MOST_WARPS = MOST_THREADS // WARP
_MOST_INSTRUCTIONS = 1 << 14


@dataclass(frozen=True, slots=True)
class Measurement:
    """All figures are for one copy of the lines, net of the loop around them."""

    lines: tuple[str, ...]
    """The lines as they ran, with their control codes."""
    latency: Cycles
    """The time that a copy takes in a warp that is alone."""
    throughput: Cycles
    """The time for which a copy occupies a scheduler, among `warps` warps on a multiprocessor."""
    warps: int
    unroll: int
    shortest_stall: int | None
    """The least stall that is right, for a lone instruction that reads its own fixed-latency result."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The values that a sweep gave its variables."""


@dataclass(frozen=True, slots=True)
class Benchmark:
    """A benchmark is assembled and ready to run. `prepare` makes one."""

    target: str
    body: tuple[Instruction, ...]
    setup: tuple[Instruction, ...]
    stopwatch: Stopwatch
    lone: Operation | None
    """The body's only instruction, if it was given without a control code."""
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def cubin(self) -> bytes:
        """The kernel `bench(memory, clocks, iterations, rounds)`."""
        return self.stopwatch.cubins[0]

    def run(self, warps: int | None = None, *, samples: int = 5, memory: int = FILLED_BYTES) -> Measurement:
        """Measures, by default with as many warps as fit. `memory` is the global buffer's size in bytes."""
        require_warps(warps)
        if samples < 1 or memory < FILLED_BYTES:
            raise SassmithError(f"a benchmark needs at least one sample and {FILLED_BYTES} bytes of memory")
        warps = warps or self.stopwatch.most_warps()
        body, stopwatch, machine = self.body, self.stopwatch, load_machine(self.target)
        # Timing a fixed latency would only give back the stall that the model chose, so the card is asked.
        stall = shortest_stall_in_chain(self.lone, machine) if self.lone else None
        if self.lone and stall:
            *rest, last = spaced(self.lone, stall)
            # Without a yield some warps starve and then finish alone. It is free from stall 2.
            pause = last.control.stall if last.control else 1
            body = (*rest, replace(last, control=Control(pause, yields=pause > 1)))
            stopwatch = stopwatch_for(body, machine, self.setup, stopwatch.copies)
        latency, throughput = (stopwatch.time(n, samples=samples, memory=memory) for n in (1, warps))
        lines = tuple(f"{each.control} {each.operation}" for each in body)
        return Measurement(lines, latency, throughput, warps, stopwatch.copies, stall, self.variables)


def prepare(
    code: str,
    target: str,
    *,
    setup: str = "",
    unroll: int | None = None,
    check: bool = True,
    filenames: tuple[str, str] = ("<code>", "<setup>"),
) -> Benchmark:
    """Assembles a benchmark, with no GPU. Only a missing control code is added: the cheapest safe one."""
    machine = machine_to_measure(target)
    snippet = _read(code, machine, filenames[0])
    body = snippet.instructions
    if not body:
        raise SassmithError(Diagnostic("there is no instruction to measure", Location(filenames[0])))
    copies = usual_copies(body) if unroll is None else unroll
    if not 1 <= copies * len(body) <= _MOST_INSTRUCTIONS:
        raise SassmithError(
            f"unrolled {copies} times the lines are {copies * len(body)} instructions; "
            f"there is room for 1 to {_MOST_INSTRUCTIONS}"
        )
    preparation = _setup(_read(setup, machine, filenames[1]), machine, check)
    short, long = (
        _completed(replace(harness, listing=snippet.listing), machine, check)
        for harness in build_harnesses(body, copies, preparation, machine)
    )
    # The first and the last copy may differ from the rest, whose neighbours are copies too.
    ran = [each for each in long.instructions if each.line][(copies - (copies > 1)) * len(body) :]
    shown = tuple(replace(each, control=other.control) for each, other in zip(body, ran, strict=False))
    only = body[0].operation if len(body) == 1 and body[0].control is None else None
    lone = only if isinstance(only, Operation) else None
    return Benchmark(target, shown, preparation, Stopwatch.of(short, long, copies, target), lone)


def measure(
    code: str,
    *,
    setup: str = "",
    warps: int | None = None,
    unroll: int | None = None,
    samples: int = 5,
    check: bool = True,
) -> Measurement:
    """Prepares a benchmark for the current GPU, and runs it."""
    from sassmith import gpu

    benchmark = prepare(code, gpu.current_device().target, setup=setup, unroll=unroll, check=check)
    return benchmark.run(warps, samples=samples)


def require_warps(warps: int | None) -> None:
    if warps is not None and not 1 <= warps <= _MOST_WARPS:
        raise SassmithError(f"a benchmark has 1 to {_MOST_WARPS} warps, not {warps}")


def _read(text: str, machine: Machine, filename: str) -> Kernel:
    """Assembles the lines once by themselves, so that a mistake is reported once, at its own place."""
    snippet = read_snippet(text, machine.target, filename)
    filler = settled("NOP")
    once = [replace(each, control=each.control or filler.control) for each in snippet.instructions]
    lower(Program(machine.target.name, (replace(snippet, instructions=(*once, settled("EXIT"))),)))
    return snippet


def _setup(snippet: Kernel, machine: Machine, check: bool) -> tuple[Instruction, ...]:
    alone = replace(snippet, instructions=(*snippet.instructions, settled("EXIT")))
    completed = _completed(alone, machine, check).instructions[:-1]
    return tuple(replace(each, line=0) for each in repeat(completed, 1, "#setup"))


def _completed(kernel: Kernel, machine: Machine, check: bool) -> Kernel:
    """The kernel with control codes, but with only the `.reuse` flags that were written."""
    try:
        assigned = assign_control_codes(kernel, machine).instructions
        pairs = zip(kernel.instructions, assigned, strict=True)
        kernel = replace(
            kernel, instructions=tuple(replace(each, control=other.control) for each, other in pairs)
        )
        if check:
            refuse_hazards(Program(machine.target.name, (kernel,)))
    except HazardError as error:
        # Every copy has the same hazards.
        first = {(each.location, each.rule): each for each in reversed(error.findings)}
        raise HazardError(sorted(first.values(), key=lambda each: each.offset)) from None
    return kernel
