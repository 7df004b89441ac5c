"""Gathers one kernel's declarations and instructions, in the order in which they are called."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sassmith.api.module import Module
from sassmith.binary.attributes import Attribute
from sassmith.binary.reader import align_up
from sassmith.builder.memory import WORD, Constant
from sassmith.builder.names import Declarations, UniqueNames
from sassmith.builder.operations import Argument, make_operation, values_in
from sassmith.builder.source import Script, calling_line, locate, misuse, placed
from sassmith.builder.values import PREDICATES, Address, Label, Typed, Value, whole_number
from sassmith.diagnostics import Diagnostic, SassmithError
from sassmith.isa.control import Control, parse_control
from sassmith.isa.operands import RegisterFile
from sassmith.isa.operation import Operation
from sassmith.program import container
from sassmith.program.instruction import Instruction, Mark, MarkKind, SourceLine
from sassmith.program.kernel import Declared, Kernel, Parameter, Program
from sassmith.program.launch_values import find_launch_value
from sassmith.program.parameters import lay_out_parameters
from sassmith.program.usage import MAX_REGISTERS
from sassmith.program.uses import UseFinder
from sassmith.program.variables import Variable
from sassmith.targets import Target, load_target

Sides = int | tuple[int, ...]
_CONSTANT_BANK, _BANK_BYTES = 2, 1 << 16


@dataclass(frozen=True, slots=True)
class Struct:
    """The type of a parameter that is passed by value. A tensor map is `Struct(128, align=64)`."""

    size: int
    align: int = 8


class RawBuilder:
    """The part of `Builder` that declares things and adds instructions as they are written."""

    def __init__(
        self,
        name: str,
        target: str,
        *,
        max_registers: int | None = None,
        registers: int | None = None,
        max_threads: Sides | None = None,
        required_threads: Sides | None = None,
        cluster: Sides | None = None,
        stack: int = 0,
    ) -> None:
        """The keywords are the text's directives of the same names."""
        self.target = target
        self._variables = Declarations()
        with placed():
            self._target = load_target(target)
            self._uses = UseFinder(self._target.table, self._variables)
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_$][\w$]*", name, re.ASCII):
            raise misuse(f"{name!r} cannot name a kernel", "use letters, digits and underscores")
        bounds = {"max_threads": max_threads, "required_threads": required_threads, "cluster": cluster}
        attributes = [_bound(bound, sides) for bound, sides in bounds.items() if sides is not None]
        if max_registers is not None:
            budget = _within(max_registers, "max_registers", 1, MAX_REGISTERS)
            attributes.append(Attribute.named("max_registers", budget))
        self._required_sides = () if required_threads is None else _sides(required_threads)
        source = calling_line()
        self._script = Script(source.file, ())
        self._kernel = Kernel(
            name,
            (),
            registers=None
            if registers is None
            else Declared(_within(registers, "registers", 1, MAX_REGISTERS)),
            stack=_within(stack, "stack", 0, 1 << 24),
            attributes=tuple(attributes),
            listing=self._script,
            line=source.line,
        )
        self._label_names, self._register_names = UniqueNames(name), UniqueNames()
        self._instructions: list[Instruction] = []
        self._placed: dict[Label, bool] = {}
        self._first_uses: dict[Label, SourceLine] = {}
        self._pending: tuple[str, ...] = ()
        """Labels that wait for their instruction."""
        self._guard: Value | None = None
        self._shared_is_closed = False
        self._postponed: Callable[[], None] | None = None
        """What has to be added before anything else is: the end of an `if_` that an `else_` may follow."""
        self._start()

    def _start(self) -> None:
        """A subclass sets up its own state here, so that it need not repeat the directives."""

    def parameters(self, /, **types: str | Struct) -> tuple[Constant, ...]:
        """Declare all the parameters, in order: `n, x = k.parameters(n="u32", x="u64")`."""
        if self._kernel.parameters:
            raise misuse(f"{self._kernel.name} has its parameters already", "declare them all in one call")
        with placed():
            declared = tuple(_parameter(name, kind) for name, kind in types.items())
        self._kernel = replace(self._kernel, parameters=declared)
        layout = lay_out_parameters(self._kernel, self.target)
        return tuple(
            Constant(each.name, 0, Address(offset=layout.base + offset), offset, each.size, type=kind)
            for each, offset in zip(declared, layout.offsets, strict=True)
            for kind in [None if isinstance(types[each.name], Struct) else each.type]
        )

    def launch(self, name: str) -> Constant:
        """Where the driver puts "blockDim.x" to "gridDim.z", "stack", "descriptor" or "parameters"."""
        with placed():
            offset, size = find_launch_value(name, self._target)
        return Constant(name, 0, Address(offset=offset), 0, size, type=f"u{8 * size}")

    def reg(
        self,
        name: str,
        *shape: int,
        pin: Value | None = None,
        bank: int | None = None,
        consecutive: bool = False,
    ) -> Value:
        """A general register, or with a shape an array of them: `k.reg("pointer", 2)`, `k.reg("sums", 8, 8)`.

        `pin` is the first one's physical register and `bank` its bank; `consecutive` keeps all together.
        """
        bank = None if bank is None else _within(bank, "a bank", 0, self._target.banks - 1)
        return self._declare(RegisterFile.GENERAL, name, shape, pin, bank, consecutive)

    def ureg(self, name: str, *shape: int, pin: Value | None = None, consecutive: bool = False) -> Value:
        return self._declare(RegisterFile.UNIFORM, name, shape, pin, None, consecutive)

    def pred(self, name: str, *shape: int, pin: Value | None = None) -> Value:
        return self._declare(RegisterFile.PREDICATE, name, shape, pin)

    def upred(self, name: str, *shape: int, pin: Value | None = None) -> Value:
        return self._declare(RegisterFile.UNIFORM_PREDICATE, name, shape, pin)

    def breg(self, name: str, *shape: int, pin: Value | None = None) -> Value:
        """A convergence barrier, for BSSY and BSYNC."""
        return self._declare(RegisterFile.BARRIER, name, shape, pin)

    def shared(self, size: int | None, align: int = 16) -> int:
        """The address of `size` more bytes of static shared memory, or for None, of the dynamic memory."""
        if self._shared_is_closed:
            raise misuse("dynamic shared memory follows all the static", "call k.shared(None) once, and last")
        self._shared_is_closed = size is None
        reserved = self._target.cubin.reserved_shared
        address = align_up(reserved + self._kernel.shared, _alignment(align))
        end = address + (0 if size is None else _within(size, "a size", 1, 1 << 24))
        self._kernel = replace(self._kernel, shared=end - reserved)
        return address

    def constant(self, data: bytes | memoryview | Sequence[Label]) -> Constant:
        """Bytes, such as `array.tobytes()`, or a jump table's labels, in the kernel's own constant bank."""
        items: list[bytes | container.LabelAddress]
        if isinstance(data, bytes | bytearray | memoryview):
            items = [bytes(data)]
        elif isinstance(data, list | tuple):
            items = [container.LabelAddress(self._use(label, calling_line())) for label in data]
        else:
            raise misuse(
                f"constant data is bytes or a list of labels, not {type(data).__name__}", "add .tobytes()"
            )
        used, size = _size_of(self._kernel.constants), _size_of(items)
        offset = align_up(used, 16)
        if not 0 < size <= _BANK_BYTES - offset:
            raise misuse(
                f"constant data has 1 to {_BANK_BYTES} bytes in all, and this adds {size} to {offset}"
            )
        gap = [bytes(offset - used)] if offset > used else []
        self._kernel = replace(self._kernel, constants=(*self._kernel.constants, *gap, *items))
        return Constant("constant", _CONSTANT_BANK, Address(offset=offset), offset, size)

    def label(self, name: str = "label") -> Label:
        """A label that is not yet placed, so that a branch can name it first."""
        label = Label(self._label_names.take(name))
        self._placed[label] = False
        return label

    def place(self, label: Label) -> Label:
        """Put the label before the next instruction."""
        self._use(label, calling_line())
        self._settle()
        if self._placed[label]:
            raise misuse(f"the label {label.name} is placed twice", "make another with k.label()")
        self._placed[label] = True
        self._pending += (label.name,)
        return label

    @contextmanager
    def loop(self, *, while_: Value | Typed) -> Iterator[Label]:
        """The body, then a branch back to its top if the predicate holds. So the body runs at least once."""
        if self._guard is not None:
            raise misuse("a loop cannot be guarded", "branch around it, to a label")
        top = self.place(self.label("loop"))
        yield top
        self.BRA(top, guard=self._predicate(while_))

    @contextmanager
    def guard(self, predicate: Value | Typed) -> Iterator[None]:
        """Guard every instruction of the body."""
        self._guard = self._guard_with(predicate)
        try:
            yield
        finally:
            self._guard = None

    def __getattr__(self, mnemonic: str) -> Mnemonic:
        if not mnemonic[:1].isupper():
            raise AttributeError(
                f"Builder has no attribute {mnemonic}; an instruction is written in capitals"
            )
        return Mnemonic(self, (mnemonic,))

    def __getitem__(self, name: str) -> Mnemonic:
        """An instruction by a name that is computed: `k[f"LDS.{bits}"]`."""
        return Mnemonic(self, ())[name]

    def __repr__(self) -> str:
        return (
            f"<Builder of {self._kernel.name} for {self.target} with {len(self._instructions)} instructions>"
        )

    def _declare(
        self,
        file: RegisterFile,
        name: str,
        shape: tuple[int, ...],
        pin: Value | None,
        bank: int | None = None,
        consecutive: bool = False,
    ) -> Value:
        value = Value(
            file, self._variables.next_index, tuple(_within(side, "a length", 1, 1 << 16) for side in shape)
        )
        pinned = None if pin is None else _first_of_run(value, pin, self._target)
        variable = Variable(
            self._register_names.take(name), file, value.index, value.width, 1, pinned, bank, consecutive
        )
        self._variables.add(variable)
        return replace(value, variable=variable)

    def _add(
        self,
        name: Sequence[str],
        given: Sequence[Argument | Typed],
        guard: Value | Typed | None,
        control: str | None,
        targets: Sequence[Label],
    ) -> None:
        source = calling_line()
        guard = self._guard if guard is None else self._guard_with(guard)
        operands = [each.operand() if isinstance(each, Typed) else each for each in given]
        for position, operand in enumerate(operands):
            if isinstance(operand, Label):
                self._use(operand, source)
            for value in values_in(operand):
                self._require_own(value, position)
        with placed():
            operation = make_operation(name, operands, guard, self._target.table, self._uses)
            code = None if control is None else parse_control(str(control))
        reachable = tuple(self._use(label, source) for label in targets)
        marks = (Mark(MarkKind.TARGETS, reachable),) if reachable else ()
        self._append(operation, source, code, marks)

    def _append(
        self,
        operation: Operation,
        source: SourceLine,
        code: Control | None = None,
        marks: tuple[Mark, ...] = (),
    ) -> None:
        self._settle()
        recorded = self._script.recorded(source)
        self._instructions.append(
            Instruction(operation, code, self._pending, marks, recorded, line=source.line)
        )
        self._pending = ()

    def _settle(self) -> None:
        if postponed := self._postponed:
            self._postponed = None
            postponed()

    def _guard_with(self, predicate: Value | Typed) -> Value:
        if self._guard is not None:
            raise misuse(
                f"an instruction has one guard, and {self._guard} is in force",
                "combine the two predicates first, with PLOP3 or the last operand of ISETP",
            )
        return self._predicate(predicate)

    def _predicate(self, given: Value | Typed) -> Value:
        value = given.operand() if isinstance(given, Typed) else given
        if not isinstance(value, Value) or value.file not in PREDICATES or value.width != 1:
            raise misuse(f"a guard is one predicate, not {given!r}", 'declare one with k.pred("name")')
        self._require_own(value)
        return value

    def _require_own(self, value: Value, operand: int | None = None) -> None:
        if value.variable and self._variables.covering(value.file, value.index) is not value.variable:
            raise misuse(f"{value} is a register of another kernel", "declare it in this one", operand)

    def _use(self, label: Label, source: SourceLine) -> str:
        if not isinstance(label, Label) or label not in self._placed:
            raise misuse(f"{label!r} is not a label of {self._kernel.name}", "make one with k.label()")
        self._first_uses.setdefault(label, source)
        return label.name

    def _finish(self) -> Kernel:
        self._settle()
        if errors := [
            Diagnostic(f"the label {label.name} is never placed", locate(source), "call k.place() with it")
            for label, source in self._first_uses.items()
            if not self._placed[label]
        ]:
            raise SassmithError(errors)
        return replace(
            self._kernel,
            instructions=tuple(self._instructions),
            variables=tuple(self._variables.in_order),
            end_labels=self._pending,
        )


@dataclass(frozen=True, slots=True)
class Mnemonic:
    """An instruction's name so far. `.FTZ` adds a modifier, and `[128]` one that is no Python name."""

    _builder: RawBuilder
    _name: tuple[str, ...]

    def __getattr__(self, modifier: str) -> Mnemonic:
        if modifier.startswith("_"):
            raise AttributeError(modifier)
        return Mnemonic(self._builder, (*self._name, modifier))

    def __getitem__(self, modifiers: int | str) -> Mnemonic:
        return Mnemonic(self._builder, (*self._name, *filter(None, str(modifiers).split("."))))

    def __call__(
        self,
        *operands: Argument | Typed,
        guard: Value | Typed | None = None,
        control: str | None = None,
        targets: Sequence[Label] = (),
    ) -> None:
        """Add the instruction. `control` is written as in the text; `targets` are an indirect branch's."""
        self._builder._add(self._name or ("",), operands, guard, control, targets)


def build(*builders: RawBuilder) -> Module:
    """The kernels as written so far. `to_cubin` then chooses their registers and control codes."""
    if not all(isinstance(builder, RawBuilder) for builder in builders) or not builders:
        raise misuse("build takes one Builder or several", "write build(k), or build(*kernels) for a list")
    targets = sorted({builder.target for builder in builders})
    if len(targets) > 1:
        raise misuse(f"a module has one target, not {' and '.join(targets)}", "build a module for each")
    return Module(Program(targets[0], tuple(builder._finish() for builder in builders)))


def _parameter(name: str, kind: str | Struct) -> Parameter:
    if isinstance(kind, Struct):
        return Parameter(name, "b8", _within(kind.size, "a size", 1, 1 << 16), _alignment(kind.align))
    return Parameter(name, str(kind))


def _first_of_run(value: Value, pin: Value, target: Target) -> int:
    last = target.registers.get(value.file, 0) - value.width
    if not isinstance(pin, Value) or pin.file is not value.file or not 0 <= pin.index <= last:
        advice = f"it can start at {value.file}[0] to {value.file}[{last}]" if last >= 0 else "declare fewer"
        raise misuse(f"a tuple of {value.width} cannot be pinned to {pin!r}", advice)
    return pin.index


def _bound(name: str, sides: Sides) -> Attribute:
    with placed():
        return Attribute.named(name, *(_within(side, f"a side of {name}", 1, 1024) for side in _sides(sides)))


def _sides(sides: Sides) -> tuple[int, ...]:
    return tuple(
        whole_number(side, "a side") for side in (sides if isinstance(sides, tuple | list) else (sides,))
    )


def _within(value: int, what: str, lowest: int, highest: int) -> int:
    number = whole_number(value, what)
    if not lowest <= number <= highest:
        raise misuse(f"{what} is {lowest} to {highest}, not {number}")
    return number


def _alignment(align: int) -> int:
    number = _within(align, "an alignment", 1, 1024)
    if number.bit_count() != 1:
        raise misuse(f"the alignment {number} is not a power of two")
    return number


def _size_of(items: Sequence[bytes | container.LabelAddress]) -> int:
    return sum(len(item) if isinstance(item, bytes) else WORD for item in items)
