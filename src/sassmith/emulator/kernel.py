"""Modules that the emulator has loaded, and their kernels."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sassmith.diagnostics import SassmithError
from sassmith.emulator.code import BoundStep, StepTable
from sassmith.emulator.executable import Executable
from sassmith.emulator.launch import STEP_LIMIT, Launch, Options
from sassmith.emulator.listed_parameters import parameters_for
from sassmith.emulator.run import Run
from sassmith.gpu.geometry import Extent, make_geometry
from sassmith.gpu.kernel import choose_name
from sassmith.gpu.parameters import describe_parameters
from sassmith.isa.operation import Operation
from sassmith.program.garbage import paused_collector
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel as Function
from sassmith.program.kernel import Program
from sassmith.program.references import diagnose, symbol_names, undefined_label, undefined_names
from sassmith.program.usage import UsageMeter, settle
from sassmith.semantics import Transfer, properties_of
from sassmith.targets import load_target
from sassmith.targets.occupancy import MOST_THREADS, WARP, occupancy

_DEFAULT_STACK = 1024
"""What the driver gives every thread, and `alloca` counts on."""
_STACK_FOR_CALLS = 16 << 10
"""What recursion may take beyond the frames, which on a card is a setting of the context."""


class Emulatable(Protocol):
    """The part of `sassmith.Module` that the emulator needs."""

    @property
    def program(self) -> Program: ...

    @property
    def from_listing(self) -> bool: ...

    def completed(self) -> Emulatable: ...


@paused_collector()
def load(module: Emulatable | bytes) -> LoadedModule:
    """Hands a `Module` of any target, or the bytes of a cubin, to the emulator."""
    if isinstance(module, bytes):
        from sassmith.cubin.lift import lift

        program = lift(module)
        return LoadedModule(program, program)
    if not hasattr(module, "completed"):
        raise SassmithError(f"emulator.load takes a Module or a cubin's bytes, not a {type(module).__name__}")
    return LoadedModule(module.program, module.completed().program, from_listing=module.from_listing)


class LoadedModule:
    """Code and variables in the emulator. `load` makes one."""

    def __init__(self, written: Program, completed: Program, *, from_listing: bool = False) -> None:
        self.written = written
        self.from_listing = from_listing
        self.program = completed
        symbols = symbol_names(completed)
        # A listing declares no symbols. A line that names one is refused if a thread runs it.
        for function in () if from_listing else completed.kernels:
            labels = function.label_positions()
            for position, instruction in enumerate(function.instructions):
                for error in undefined_names(instruction, labels, symbols):
                    raise SassmithError(diagnose(function, position, error))
        self.code = StepTable(Executable(completed))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(each.name for each in self.program.kernels if each.entry))

    def kernel(self, pattern: str = "*", *, types: str | None = None) -> Kernel:
        """The one kernel whose name matches a shell-style pattern, or else contains it.

        With `types`, such as "ptr, ptr, i32", it takes plain Python numbers.
        """
        return Kernel(self, choose_name(self.names, pattern), types)

    def variable(self, name: str, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        """A `__device__` or `__constant__` variable, which may be read and written between launches."""
        return self.code.executable.variable(name).view(dtype)


class Kernel:
    """A kernel in the emulator. `LoadedModule.kernel` makes one."""

    def __init__(self, module: LoadedModule, name: str, types: str | None) -> None:
        self.name = name
        self.target = target = module.program.target
        self._module = module
        self.function = function = next(each for each in module.program.kernels if each.name == name)
        if not function.instructions:
            raise SassmithError(f"{name} has no instructions; it needs at least an EXIT")
        self._types = types
        sizes = [each.size for each in function.parameters]
        self.parameters = () if module.from_listing else describe_parameters(name, sizes, types)
        usage = UsageMeter(load_target(target)).measure(function.instructions)
        self.registers = settle(function.registers, 0 if usage.sets_register_limit else usage.registers)
        bounds = (
            function.attribute("max_threads") or function.attribute("required_threads") or (MOST_THREADS,)
        )
        fitting = (
            threads
            for threads in range(MOST_THREADS, 0, -WARP)
            if occupancy(load_target(target), registers=self.registers, threads=threads).blocks
        )
        self.max_threads = min(math.prod(map(int, bounds)), next(fitting, 0))
        self.static_shared_memory = function.shared
        limits = load_target(target).multiprocessor
        self.most_shared_memory = limits.shared_kib * 1024 - limits.reserved_shared

    def bind(
        self,
        *arguments: object,
        grid: Extent,
        block: Extent,
        cluster: Extent | None = None,
        shared_memory: int = 0,
        stream: object = None,
        stop_at: str | None = None,
        step_limit: int = STEP_LIMIT,
        ignore: Iterable[str] = (),
    ) -> Launch:
        """Checks the arguments and the shape, and keeps them for running. A stream has no effect.

        Each thread stops when it comes to the label `stop_at`. `ignore` names faults to go on after.
        """
        geometry = make_geometry(grid, block, cluster, shared_memory)
        kernel = self._taking(arguments) if self._module.from_listing else self
        return Launch(kernel, arguments, geometry, Options(stop_at, step_limit, ignore))

    def _taking(self, arguments: Sequence[object]) -> Kernel:
        """This kernel of a listing, with the parameters that fit the arguments."""
        function = replace(self.function, parameters=parameters_for(self.name, arguments, self._types))
        program = replace(
            self._module.program,
            kernels=tuple(
                function if each is self.function else each for each in self._module.program.kernels
            ),
        )
        module = copy(self._module)
        module.program, module.from_listing = program, False
        module.code = StepTable(module.code.executable.with_function(function))
        return Kernel(module, self.name, self._types)

    def launch(self, *arguments: object, grid: Extent, block: Extent, **options: Any) -> Run:
        """`bind`, then run once."""
        return self.bind(*arguments, grid=grid, block=block, **options).run()

    @cached_property
    def stack(self) -> int:
        """The bytes that a thread's stack may take."""
        function = self.function
        operations = (
            each.operation for each in function.instructions if isinstance(each.operation, Operation)
        )
        does = map(properties_of, operations)
        if not any(each.transfer is Transfer.CALL or each.uses_call_stack for each in does):
            return max(function.stack, _DEFAULT_STACK)
        callees = sum(each.stack for each in self._module.program.kernels if not each.entry)
        return function.stack + callees + _STACK_FOR_CALLS

    def code_for(self, label: str | None) -> tuple[StepTable, BoundStep | None]:
        """The code to run, and the step at a label.

        To stop at a label, a kernel with named registers runs as it was written, where no name has lost its
        register to another.
        """
        code = self._module.code
        if label is None:
            return code, None
        function = next(each for each in self._module.written.kernels if each.name == self.name)
        if function.variables:
            code = StepTable(code.executable.with_function(_with_controls(function, self.function)))
        else:
            function = self.function
        labels = code.executable.labels_of(function)
        step = code.step_at(code.executable.start_of(function) + labels[label]) if label in labels else None
        if step is None:
            raise SassmithError(undefined_label(label, labels).diagnostics)
        return code, step


def _with_controls(written: Function, completed: Function) -> Function:
    """The function as it was written, with the control codes that it got, by which copies are waited for."""

    def origin(instruction: Instruction) -> object:
        return getattr(instruction.operation, "mnemonic", None), instruction.line, instruction.source

    controls = defaultdict(list)
    for instruction in reversed(completed.instructions):
        controls[origin(instruction)].append(instruction.control)
    instructions = (
        replace(each, control=found.pop()) if (found := controls[origin(each)]) else each
        for each in written.instructions
    )
    return replace(written, instructions=tuple(instructions))
