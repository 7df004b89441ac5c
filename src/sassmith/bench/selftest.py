"""Finds out whether edits, computed control codes and the optimiser work on this card."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sassmith import gpu, toolkit
from sassmith.api.loading import load, parse
from sassmith.api.module import Module
from sassmith.api.optimization import with_variant
from sassmith.diagnostics import SassmithError
from sassmith.optimizer.tested_targets import record_selftest
from sassmith.optimizer.winners import Variant
from sassmith.passes.release_registers import without_control_codes

SOURCE = Path(__file__).with_name("selftest.cu")
KERNELS = ("floats", "integers", "doubles", "exchanges", "lookups", "branches", "matrices")
_THREADS, _BLOCKS = 128, 64
_OLD, _NEW = 0x1234ABCD, 0x5EED5EED
_TIMEOUT = 60
_CONTROL = re.compile(r"^( *)\[B[-\d]{6}:R.:W.:.:[SX]\w\w\]", re.MULTILINE)
_BRACES = re.compile(r"(?<=\]  )\{|(?<=; )\}")


class Result(NamedTuple):
    what: str
    fault: str
    """What went wrong, or nothing if all was well."""


def selftest() -> Iterator[Result]:
    """Tries the card, each trial in a process of its own, since a crash ends one's work. It needs nvcc.

    Once all have passed, the optimiser may change code for this card's target on this machine.
    """
    target = gpu.run_isolated(gpu.current_device, timeout=_TIMEOUT).target
    passed = True
    for result in _trials(load(toolkit.compile_file(SOURCE, target))):
        if result.fault:
            passed = False
            record_selftest(target, passed=False)  # now, since the caller may ask for no more
        yield result
    record_selftest(target, passed=passed)


def _trials(module: Module) -> Iterator[Result]:
    original = module.to_cubin(check=False)
    yield _trial("an edit takes effect", _writes_new_number, with_new_number(module).to_cubin())
    for what, modules in rebuilt(module).items():
        yield _trial(
            f"{what}: the same bits", _gives_same_bits, original, [each.to_cubin() for each in modules]
        )


def with_new_number(module: Module) -> Module:
    return parse(module.to_text().replace(hex(_OLD), hex(_NEW)))


def grown(module: Module) -> Module:
    """The module with a NOP before every instruction, so that each has moved. Pairs are parted."""
    text = _BRACES.sub("", module.to_text()).replace(":-:S00]", ":-:S01]")
    return parse(_CONTROL.sub(r"\1[B------:R-:W-:-:S01]  NOP ;\n\g<0>", text))


def rebuilt(module: Module) -> dict[str, list[Module]]:
    bare = tuple(without_control_codes(each) for each in module.kernels)
    plain = Variant(_THREADS, 128)

    def each_with(variant: Variant) -> Module:
        result = module
        for name in KERNELS:
            result = with_variant(result, name, variant)
        return result

    return {
        "moved and grown code": [grown(module)],
        "computed control codes": [replace(module, program=replace(module.program, kernels=bare))],
        "the optimiser": [each_with(replace(plain, balances=True, hiding=1))],
        "random orders and registers": [each_with(replace(plain, seed=seed)) for seed in range(3)],
    }


def _trial(what: str, function: Callable[..., str], *arguments: object) -> Result:
    try:
        return Result(what, gpu.run_isolated(function, *arguments, timeout=_TIMEOUT))
    except SassmithError as error:
        return Result(what, error.diagnostics[0].message)


def _writes_new_number(cubin: bytes) -> str:
    out = np.zeros(1, np.uint32)
    gpu.load(cubin).kernel("marker").launch(out, grid=1, block=1)
    return (
        "" if out[0] == _NEW else f"the kernel wrote {out[0]:#x}, so the driver did not run the edited code"
    )


def _gives_same_bits(original: bytes, cubins: list[bytes]) -> str:
    modules = [gpu.load(each) for each in (original, *cubins)]
    data = np.random.default_rng(0).uniform(-1, 1, 8 * _THREADS * _BLOCKS).astype(np.float32)

    def differs(name: str) -> bool:
        kernels = [each.kernel(name) for each in modules]
        outcomes = gpu.compare(kernels, data, grid=_BLOCKS, block=_THREADS, rounds=0)
        return any(each.differences for each in outcomes)

    differing = list(filter(differs, KERNELS))
    return f"other bits from {', '.join(differing)}" if differing else ""
