"""Structured control flow. Threads that part in an `if_` or a loop are together again after it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import wraps
from numbers import Integral
from typing import Any

from sassmith.builder.accesses import MemoryBuilder
from sassmith.builder.bodies import Body
from sassmith.builder.numbers import PREDICATE, WIDENED, Number, Pointer, Source, known_type
from sassmith.builder.source import misuse
from sassmith.builder.values import Label, Value
from sassmith.isa.operation import Operation
from sassmith.isa.reference import Reference
from sassmith.program.instruction import Instruction
from sassmith.program.kernel import Kernel
from sassmith.semantics import is_conditional, properties_of


@dataclass(eq=False)
class _Fork(Body):
    """A body in which threads may part."""

    barrier: Value = field(kw_only=True)
    join: Label = field(kw_only=True)
    """Where each thread waits for the others."""
    end: Label = field(kw_only=True)


class ControlBuilder(MemoryBuilder):
    """The part of `Builder` that branches."""

    def _start(self) -> None:
        super()._start()
        self._last_if: _Fork | None = None
        self._subroutines: list[Instruction] = []
        self._own_labels: set[Label] = set()
        """The labels of the structures, which the author cannot name."""

    @contextmanager
    def if_(self, condition: Source) -> Iterator[None]:
        """The threads in which the condition holds run the body."""
        holds = self._source(condition, PREDICATE)
        fork = self._fork("if")
        self.BRA(fork.join, guard=~holds)
        with self._inside(fork):
            yield
        self._last_if, self._postponed = fork, lambda: self._join(fork)

    @contextmanager
    def else_(self) -> Iterator[None]:
        """The other threads of the `if_` just before run the body."""
        if self._postponed is None or self._last_if is None:
            raise misuse("else_ does not follow an if_", "nothing may come between the two")
        self._refuse_guard("k.else_")
        first, self._postponed = self._last_if, None
        second = replace(first, is_open=True, join=self._own_label("end_else"))
        self.BRA(second.join)
        self.place(first.join)
        with self._inside(second):
            yield
        self._join(second)

    @contextmanager
    def while_(self, condition: Callable[[], Source]) -> Iterator[None]:
        """Run the body while the function's predicate holds: `with k.while_(lambda: x > 1):`."""
        if not callable(condition):
            raise misuse(
                "while_ tests its condition anew for each iteration", "write k.while_(lambda: x > 1)"
            )
        with self._looping(condition, condition):
            yield

    @contextmanager
    def range(self, *bounds: Source) -> Iterator[Number]:
        """Run the body for each number of Python's `range`: `with k.range(start, stop, step) as i:`.

        Any bound may differ between threads. A step that is not a Python number must be positive.
        """
        if not 1 <= len(bounds) <= 3:
            raise misuse("range takes a stop, or a start, a stop and perhaps a step")
        start, stop, step = (*(0,) * (len(bounds) == 1), *bounds, 1)[:3]
        is_falling = isinstance(step, Integral) and int(step) < 0
        stride = abs(int(step)) if isinstance(step, Integral) else step
        kind = self._type_of([start, stop, stride])
        if kind not in ("u32", "s32", "u64", "s64") or (isinstance(stride, int) and not stride):
            raise misuse("range takes integers of 32 or 64 bits, and a step other than 0")
        stop, stride = (
            each if isinstance(each, int) else self._fixed(self._of_type(each, kind))
            for each in (stop, stride)
        )
        counter = self.variable(start, kind)

        def is_inside() -> Source:
            if isinstance(start, int) and isinstance(stop, int):
                self._source(stop, kind)
                return start > stop if is_falling else start < stop
            return counter > stop if is_falling else counter < stop

        def advance() -> Number:
            """The distance to the end is compared, since the counter may wrap around after its last value."""
            ends = (counter, stop) if is_falling else (stop, counter)
            distance = self._compute("sub", *ends).view(f"u{kind[1:]}")
            goes_on = distance > (stride if isinstance(stride, int) else stride.view(distance.type))
            self._compute("sub" if is_falling else "add", counter, stride, into=counter)
            return goes_on

        with self._looping(is_inside, advance):
            yield self._number(counter.raw, kind)

    def break_(self, where: Source = True) -> None:
        """The threads in which the predicate holds leave the innermost `range` or `while_`."""
        guard, left = self._access_guard(where), []
        for body in reversed(self._bodies):
            if isinstance(body, _Fork) and not body.repeats:
                left.append(body.barrier)
            elif isinstance(body, _Fork):
                for barrier in left:
                    self._emit("leave.if", barrier, guard=guard)
                self._emit("leave.loop", body.join, guard=guard)
                return
            elif body.repeats:
                break
        raise misuse("break_ is not directly inside a range or a while_")

    def subroutine(self, *types: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """A decorator for a function whose code is added once, and called: `@k.subroutine("f32", "*u32")`."""
        for kind in types:
            known_type(kind.removeprefix("*") if isinstance(kind, str) else kind)

        def define(function: Callable[..., Any]) -> Callable[..., Any]:
            if len(self._bodies) > 1:
                raise misuse("a subroutine is defined outside any loop, if_, guard or other subroutine")
            name = getattr(function, "__name__", "")
            entry = self._own_label(name if name.isascii() and name.isidentifier() else "subroutine")
            back = self.reg("return_address", 2)
            parameters = [self._parameter_of(kind) for kind in types]
            results = self._define(function, entry, back, parameters)

            @wraps(function)
            def call(*arguments: Source | Pointer) -> Any:
                if len(arguments) != len(types):
                    raise misuse(f"{entry.name} takes {len(types)} arguments, not {len(arguments)}")
                self._refuse_guard("a call")
                for parameter, argument in zip(parameters, arguments, strict=True):
                    self.assign(parameter, argument)
                self._emit("enter.subroutine", back, entry)
                self._epoch += 1
                return _each(results, self._result_of)

            return call

        return define

    def _own_label(self, name: str) -> Label:
        label = self.label(name)
        self._own_labels.add(label)
        return label

    def _parameter_of(self, kind: str) -> Number | Pointer:
        is_pointer = kind[0] == "*"
        number = replace(self._new("u64" if is_pointer else kind, "parameter"), is_variable=True)
        return Pointer(self, kind[1:], "global", number) if is_pointer else number

    def _define(self, function: Callable[..., Any], entry: Label, back: Value, parameters: list[Any]) -> Any:
        self._settle()
        interrupted = self._instructions, self._pending
        self._instructions, self._pending = [], ()
        try:
            self.place(entry)
            with self._inside(Body("a subroutine", repeats=True)):
                results = _each(function(*parameters), self._kept)
            self._emit("leave.subroutine", back, Reference(self._kernel.name))
            self._subroutines += self._instructions
        finally:
            self._instructions, self._pending = interrupted
        self._kernel = replace(self._kernel, subroutines=(*self._kernel.subroutines, entry.name))
        return results

    def _kept(self, result: Source) -> Number:
        """A result of the subroutine that is being defined, as its callers find it."""
        number = result if isinstance(result, Number) else self.typed(result)
        number.operand()
        return replace(number, body=self._bodies[0])

    def _result_of(self, kept: Number) -> Number:
        """A copy of a result, which the next call does not change."""
        word = replace(kept, type="u32") if kept.type in WIDENED else kept
        return replace(self._compute("copy", word), type=kept.type, part=kept.part)

    @contextmanager
    def _looping(self, starts: Callable[[], Source], goes_on: Callable[[], Source]) -> Iterator[None]:
        self._refuse_guard("a loop")
        first = starts()
        fork = self._fork("loop")
        if first is not True:
            self._emit("leave.loop", fork.join, guard=~self._source(first, PREDICATE))
        top = self.place(self._own_label("loop"))
        with self._inside(fork):
            yield
            self.BRA(top, guard=self._source(goes_on(), PREDICATE))
        self._join(fork)

    def _fork(self, name: str) -> _Fork:
        what = "k.if_" if name == "if" else "a loop"
        self._refuse_guard(what)
        barrier, join, end = self.breg("barrier"), self._own_label(f"end_{name}"), self._own_label("joined")
        self._emit(f"fork.{name}", barrier, end)
        return _Fork(what, repeats=name == "loop", barrier=barrier, join=join, end=end)

    def _join(self, fork: _Fork) -> None:
        self.place(fork.join)
        self._emit("join.loop" if fork.repeats else "join.if", fork.barrier)
        self.place(fork.end)

    def _refuse_guard(self, what: str) -> None:
        if self._guard is not None:
            raise misuse(f"{what} cannot be guarded", "use `with k.if_(p):` in place of k.guard")

    def _finish(self) -> Kernel:
        kernel = super()._finish()
        if not self._subroutines:
            return kernel
        last = kernel.instructions[-1].operation if kernel.instructions else None
        if (
            kernel.end_labels
            or not isinstance(last, Operation)
            or not properties_of(last).transfer
            or is_conditional(last)
        ):
            raise misuse(f"{kernel.name} would run on into its subroutines", "end it with k.EXIT()")
        return replace(kernel, instructions=(*kernel.instructions, *self._subroutines))


def _each(results: Any, function: Callable[[Any], Number]) -> Any:
    """What a subroutine returns, with the function applied to each of its numbers."""
    if isinstance(results, tuple | list):
        return tuple(_each(each, function) for each in results)
    return None if results is None else function(results)
