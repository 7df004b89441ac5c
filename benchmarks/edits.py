"""Edits of a `.sass` text that must not change what its kernels compute."""

from __future__ import annotations

import re
from collections.abc import Callable

import sassmith
from benchmarks import suite
from sassmith.api.optimization import with_variant
from sassmith.bench.selftest import grown
from sassmith.codegen.registers.limits import stated_threads
from sassmith.machine.model import load_machine
from sassmith.optimizer.launch_bounds import registers_of
from sassmith.optimizer.winners import Variant

_CONTROL = re.compile(r"^( *)\[B[-\d]{6}:R.:W.:.:S\d\d\] *", re.MULTILINE)


def with_nops(cubin: bytes) -> bytes:
    """A NOP, with a written control code, before every instruction."""
    return grown(sassmith.load(cubin)).to_cubin()


def with_computed_codes(cubin: bytes) -> bytes:
    """Every control code and reuse flag stripped, and computed again."""
    text = sassmith.load(cubin).to_text()
    return sassmith.parse(_CONTROL.sub(r"\1", text).replace(".reuse", "")).to_cubin()


def with_names(cubin: bytes) -> bytes:
    """Through `dis --named`, and so with registers and control codes of our own."""
    named = sassmith.load(cubin).named()
    assert not named.notes, named.note_lines
    return sassmith.parse(named.to_text()).to_cubin()


def shuffled(cubin: bytes) -> bytes:
    """Every kernel in a seeded random order and random registers, with its pipes balanced."""
    module = sassmith.load(cubin)
    for kernel in module.kernels:
        registers = registers_of(kernel, load_machine(module.target))
        variant = Variant(
            stated_threads(kernel) or 256, min(registers + 24, 255), balances=True, seed=len(cubin)
        )
        module = with_variant(module, kernel.name, variant)
    return module.to_cubin()


def changed_by(edit: Callable[[bytes], bytes], part: slice = slice(None)) -> list[str]:
    """The workloads whose results the edit changes, on the GPU."""
    edited = {workload: edit(workload.cubin) for workload in suite.workloads()[part]}
    assert all(cubin != workload.cubin for workload, cubin in edited.items()), "the edit did nothing"
    return [each.name for each, cubin in edited.items() if each.compare(cubin, rounds=0)[1].differences]
